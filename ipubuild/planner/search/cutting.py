"""Cutting a graph into regions: at the ends of loops, and where few tensors cross, such as a residual stream.

A loop that is cut into regions carries its values in spread rows. On a few tiles that can cost about 5% more cycles
than a search of the whole would find.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ipubuild.ir.graph import SOURCE_OPS, VIEW_OPS, Graph, Loop, Node, Op
from ipubuild.planner.fusion import Site
from ipubuild.planner.ops.families import GENERATORS
from ipubuild.support.arrays import Array

MIN_SIZE, MAX_SIZE = 3, 7
"""A region's size is its GEMMs and attentions. A graph no larger than the second number is searched whole."""
FOLLOWER_SIZE = 1 / 16
"""What any other operator counts for."""


class Piece(NamedTuple):
    """A region as a graph of its own, which has the same numbers wherever the region stands.

    What it reads of other regions are its arguments. A loop's body runs once, so the count does not reach it.
    """

    graph: Graph
    nodes: tuple[int, ...]
    """What each of its nodes is in the whole graph. Any beyond these stand for the end of an iteration."""
    iterations: int
    last: int
    """The node of the whole graph whose layout it hands on."""


def cut(graph: Graph, sites: Mapping[int, Site]) -> list[Piece]:
    """No pieces if the graph is small enough to be searched whole."""
    sizes = np.zeros(len(graph.nodes))
    for node, site in sites.items():
        sizes[node] = 1 if GENERATORS[site.signature.family].priced_alone else FOLLOWER_SIZE
    if sizes.sum() <= MAX_SIZE:
        return []
    cutter = _Cutter(graph, sites, sizes)
    bodies = [(cutter.body_start(loop), loop.end) for loop in graph.loops]
    edges = [0, *itertools.chain(*bodies), len(graph.nodes)]
    spans = (span for first, end in itertools.pairwise(edges) for span in cutter.spans(first, end))
    return [cutter.piece(first, end) for first, end in spans if sizes[first:end].any()]


class _Cutter:
    def __init__(self, graph: Graph, sites: Mapping[int, Site], sizes: Array) -> None:
        self._graph, self._sites, self._sizes = graph, sites, sizes
        self._hosted: list[bool] = []
        self._last_reader = list(range(len(graph.nodes)))
        for index, node in enumerate(graph.nodes):
            passes_on = node.op in VIEW_OPS | {Op.EACH} and self._hosted[node.operands[0]]
            self._hosted.append(node.op in SOURCE_OPS | {Op.SCALAR} or passes_on)
            for source in node.operands[node.op == Op.YIELD :]:
                self._last_reader[source] = index
        # By position, which is just before the node of that number: the tensors that cross it.
        self._crossing = np.zeros(len(graph.nodes) + 1)
        for index, reader in enumerate(self._last_reader):
            self._crossing[index + 1 : reader + 1] += not self._hosted[index]
        for index, site in sites.items():  # A cut between operators that could fuse would keep them apart.
            self._crossing[min(site.members, default=index) + 1 : (site.cast or index) + 1] += len(graph.nodes)

    def body_start(self, loop: Loop) -> int:
        """The carries belong to the region before the loop, which lays them out."""
        return loop.first + len(self._graph.yields(loop))

    def spans(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Each cut is at the first narrowest place that leaves a region of a good size before it."""
        while True:
            size, rest = np.cumsum(self._sizes[first:end]), self._sizes[first:end].sum()
            places = [
                first + offset + 1
                for offset in np.flatnonzero((size >= MIN_SIZE) & (size <= MAX_SIZE) & (rest - size >= 1)).tolist()
                if first + offset in self._sites and self._graph.nodes[first + offset].op != Op.CARRY
            ]
            if not places or (rest <= MAX_SIZE and self._crossing[places].min() > 1):
                yield first, end
                return
            # Operators that follow their operand stay with it, so of a run of such places the last is taken.
            products = np.cumsum(self._sizes == 1)
            place = min(places, key=lambda position: (self._crossing[position], products[position - 1], -position))
            yield first, place
            first = place

    def piece(self, first: int, end: int) -> Piece:
        nodes, loop = self._graph.nodes, self._graph.loop_of(first)
        loop = loop if loop and first >= self.body_start(loop) else None
        local: dict[int, int] = {}
        copies: list[Node] = []
        originals: list[int] = []

        def append(index: int, node: Node) -> int:
            originals.append(index)
            copies.append(node)
            return len(copies) - 1

        def copy(index: int) -> int:
            if index not in local:
                node = nodes[index]
                if not self._hosted[index] and (index < first or node.op == Op.YIELD):
                    node = Node(Op.ARGUMENT, (), node.type)
                if node.op == Op.EACH:  # It gets a tensor of its own with one part, since others may read the whole.
                    (whole,), one_part = node.operands, node.type._replace(shape=(1, *node.type.shape))
                    operands: tuple[int, ...] = (append(whole, nodes[whole]._replace(type=one_part)),)
                else:
                    operands = tuple(map(copy, node.operands))
                local[index] = append(index, node._replace(operands=operands))
            return local[index]

        own = [index for index in range(first, end) if not self._hosted[index] and nodes[index].op != Op.YIELD]
        for index in own:
            copy(index)
        kept = {*self._graph.outputs, *(index for index in own if nodes[index].op == Op.CARRY)}  # Even if unread.
        kept.difference_update(self._graph.stores)
        handed_on = [index for index in own if self._last_reader[index] >= end or index in kept]
        outputs = [local[index] for index in handed_on]
        yields = self._graph.yields(loop) if loop and end == loop.end else []
        successors = [copy(nodes[index].operands[-1]) for index in yields]
        for successor in successors:  # The next iteration takes it as a carry would.
            outputs.append(len(copies))
            copies.append(Node(Op.CARRY, (successor,), copies[successor].type))
        loops = (Loop(0, len(copies), 1),) if loop else ()
        last, iterations = [*own[-1:], *handed_on, *yields][-1], loop.iterations if loop else 1
        return Piece(Graph(tuple(copies), tuple(outputs), loops), tuple(originals), iterations, last)
