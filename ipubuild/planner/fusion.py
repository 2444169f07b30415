"""Each operator's signature, with the neighbours that its kernel could take in. Its plan decides whether it does."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ipubuild.ir.expression import Expression, constant, operand
from ipubuild.ir.graph import VIEW_OPS, Graph, Op
from ipubuild.ir.operators import OPERATORS, Family, expression_of
from ipubuild.kernels.prices import has_kernel
from ipubuild.planner.signature import Operand, Signature, family_of, planned_nodes
from ipubuild.target.chip import Target

MAX_JOINED_OPERATORS = 8
"""Expressions are trees, so each operator that is joined can double one."""


class Site(NamedTuple):
    """An operator in its graph. All but the signature are nodes."""

    signature: Signature
    operands: tuple[int, ...]
    members: tuple[int, ...] = ()
    """The elementwise operators that `signature.joined` takes in."""
    joined_operands: tuple[int, ...] = ()
    cast: int | None = None


def sites(graph: Graph, target: Target) -> dict[int, Site]:
    """Each operator that needs a plan, by node."""
    finder = _Finder(graph, target)
    return {index: finder.site(index) for index in planned_nodes(graph)}


class _Finder:
    def __init__(self, graph: Graph, target: Target) -> None:
        self._graph, self._nodes, self._target = graph, graph.nodes, target
        self._operands = _as_operands(graph)
        self._readers: dict[int, set[int]] = defaultdict(set)
        for index in graph.needed_for(graph.results):
            for source in graph.nodes[index].operands:
                self._readers[source].add(index)

    def site(self, index: int) -> Site:
        node, site = self._nodes[index], self._joining(index, ())
        if node.op in (Op.CARRY, Op.CAST) or family_of(node.op) not in (Family.ELEMENTWISE, Family.ROWWISE):
            return site
        signature = site.signature
        for members in self._growing_groups(index):
            joined, operands, *_ = self._joining(index, members)
            if has_kernel(self._target, joined.variant(joined.rows)):
                signature = dataclasses.replace(signature, joined=joined)
                site = site._replace(members=members, joined_operands=operands)
        reader = min(self._readers[index], default=index)
        if self._nodes[reader].op == Op.CAST and self._read_only_by(index, {reader}):
            signature = dataclasses.replace(signature, cast_to=self._nodes[reader].type)
            site = site._replace(cast=reader)
        return site._replace(signature=signature)

    def _growing_groups(self, head: int) -> Iterator[tuple[int, ...]]:
        """Ever more of the elementwise operators before `head` that nothing else reads."""
        first, *others = self._nodes[head].operands
        elementwise = family_of(self._nodes[head].op) is Family.ELEMENTWISE
        shape, members = self._nodes[head if elementwise else first].type.shape, list[int]()
        while len(members) < MAX_JOINED_OPERATORS:
            group = {head, *members}
            sources = {source for index in group for source in self._nodes[index].operands} - group
            joinable = [
                source
                for source in sources - set(() if elementwise else others)
                if self._is_arithmetic(source)
                and self._nodes[source].type.shape == shape
                and self._read_only_by(source, group)
            ]
            if not joinable:
                return
            members.append(max(joinable))
            yield tuple(members)

    def _is_arithmetic(self, index: int) -> bool:
        op = self._nodes[index].op
        return op in OPERATORS and OPERATORS[op].family is Family.ELEMENTWISE and op != Op.CAST

    def _read_only_by(self, index: int, group: set[int]) -> bool:
        together = self._graph.loop_of(index) == self._graph.loop_of(max(group))
        return together and self._readers[index] <= group and index not in self._graph.outputs

    def _joining(self, head: int, members: tuple[int, ...]) -> Site:
        """The operator `head` as one kernel that also computes `members`."""
        inputs: dict[int, Expression] = {}

        def value(index: int) -> Expression:
            node = self._nodes[index]
            if node.op == Op.SCALAR:
                return constant(node.number)
            if index in members or index == head:
                return expression_of(node.op).applied_to([value(source) for source in node.operands])
            return inputs.setdefault(index, operand(len(inputs)))

        node = self._nodes[head]
        first, *others = node.operands
        if node.op != Op.CARRY and family_of(node.op) is Family.ELEMENTWISE:
            first, others = head, []
        expression = value(first)
        operands = (*inputs, *others)
        types = tuple(self._operands[index] for index in operands)
        return Site(Signature(node.op, types, node.type, node.number, expression), operands)


def _as_operands(graph: Graph) -> list[Operand]:
    """Each node as an operator that reads it sees it."""
    operands: list[Operand] = []
    for node in graph.nodes:
        source = operands[node.operands[0]] if node.operands else Operand(node.type, node.op)
        # State is laid out once for all its readers, so each takes it as it would a value from elsewhere on the chip.
        kept_by_host = node.op != Op.STATE and (not node.operands or node.op in VIEW_OPS | {Op.EACH})
        if kept_by_host or (node.op == Op.CACHED and source.origin == Op.WEIGHT):
            operands.append(Operand(node.type, source.origin, source.stepped or node.op == Op.EACH))
        else:
            operands.append(Operand(node.type, Op.ARGUMENT))
    return operands
