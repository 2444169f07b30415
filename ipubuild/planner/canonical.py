"""The graph as the planner sees it: numbered by its structure, so that the order of declaration reaches no key."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import xxhash

from ipubuild.ir.graph import HOST_OPS, Graph, Loop, Numbering


class Canonical(NamedTuple):
    graph: Graph
    numbering: Numbering


def canonical(graph: Graph) -> Canonical:
    """Only the nodes that the outputs need, each just before its first reader. Longer chains come first.

    A store comes as soon as its value is there. The host's nodes are left out, so that an input which they feed is
    like any other.
    """
    graph = replace(
        graph, nodes=tuple(node._replace(operands=()) if node.op in HOST_OPS else node for node in graph.nodes)
    )
    depths, shapes = list[int](), list[int]()
    for node in graph.nodes:
        depths.append(1 + max((depths[source] for source in node.operands), default=0))
        structure = node._replace(operands=tuple(shapes[source] for source in node.operands))
        shapes.append(xxhash.xxh3_64_intdigest(repr(structure).encode()))
    outputs = sorted(range(len(graph.outputs)), key=lambda position: shapes[graph.outputs[position]])
    order = _Order(graph, depths, sorted(graph.stores, key=shapes.__getitem__))
    order.visit((graph.outputs[position] for position in outputs), None)
    order.visit(order.stores, None)
    number = order.number
    nodes = tuple(
        graph.nodes[index]._replace(operands=tuple(number[source] for source in graph.nodes[index].operands))
        for index in number
    )
    renumbered = Graph(nodes, tuple(number[graph.outputs[position]] for position in outputs), tuple(order.loops))
    return Canonical(renumbered, Numbering(tuple(number), tuple(outputs)))


def _nearest(graph: Graph, index: int, among: set[int]) -> set[int]:
    """The nodes of `among` that a node reads, directly or through others that are not."""
    pending, seen = [index], set[int]()
    while pending:
        if (index := pending.pop()) not in seen:
            seen.add(index)
            pending += () if index in among else graph.nodes[index].operands
    return seen & among


class _Order:
    """A depth-first walk in which a loop is one step."""

    def __init__(self, graph: Graph, depths: list[int], stores: list[int]) -> None:
        self._graph, self._depths, self.stores = graph, depths, stores
        for_outputs = set(graph.needed_for(set(graph.outputs).difference(stores)))
        self._awaited = {store: _nearest(graph, store, for_outputs) for store in stores}
        self.number: dict[int, int] = {}
        self.loops: list[Loop] = []

    def visit(self, roots: Iterable[int], within: Loop | None) -> None:
        pending = self._deepest_last(roots)
        while pending:
            index = pending[-1]
            loop = None if within else self._loop_of(index)
            sources = self._taken_by(loop) if loop else self._graph.nodes[index].operands
            if index in self.number:
                pending.pop()
            elif missing := [source for source in sources if source not in self.number]:
                pending += self._deepest_last(missing)
            elif loop:
                self._add_loop(loop)
            else:
                self.number[index] = len(self.number)
                pending += self._stores_ready_after(index, within)

    def _stores_ready_after(self, index: int, within: Loop | None) -> list[int]:
        waiting = (store for store in self.stores if index in self._awaited[store] and self._loop_of(store) == within)
        return [store for store in waiting if self._awaited[store] <= self.number.keys()]

    def _stores_in(self, loop: Loop) -> list[int]:
        return [store for store in self.stores if self._loop_of(store) == loop]

    def _add_loop(self, loop: Loop) -> None:
        first, yields = len(self.number), [self._graph.nodes[index] for index in self._graph.yields(loop)]
        for carry, _ in (node.operands for node in yields):
            self.number[carry] = len(self.number)
        self.visit((successor for _, successor in (node.operands for node in yields)), loop)
        self.visit(self._stores_in(loop), loop)
        for index in self._graph.yields(loop):
            self.number[index] = len(self.number)
        self.loops.append(Loop(first, len(self.number), loop.iterations))

    def _taken_by(self, loop: Loop) -> list[int]:
        """What a loop reads from outside, in the order in which a walk from its results meets it."""
        pending, seen, taken = [*self._stores_in(loop), *self._graph.yields(loop)], set[int](), []
        while pending:
            if (index := pending.pop()) not in seen:
                seen.add(index)
                if self._loop_of(index) == loop:
                    pending += self._graph.nodes[index].operands
                else:
                    taken.append(index)
        return taken

    def _loop_of(self, index: int) -> Loop | None:
        """A tensor that is declared in a loop's body is not part of it."""
        return self._graph.loop_of(index) if self._graph.nodes[index].operands else None

    def _deepest_last(self, nodes: Iterable[int]) -> list[int]:
        return sorted(nodes, key=lambda index: -self._depths[index])[::-1]
