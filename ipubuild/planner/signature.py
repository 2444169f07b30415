"""Signatures: all that an operator's plans depend on. Equal operators anywhere have equal signatures."""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.expression import Expression, operand, row
from ipubuild.ir.graph import Graph, Node, Op, TensorType
from ipubuild.ir.kernels import UNCHANGED, Variant
from ipubuild.ir.operators import OPERATORS, Family


class Operand(NamedTuple):
    type: TensorType
    origin: str
    """INPUT or WEIGHT if the host writes it, and so can lay it out at no charge; else ARGUMENT."""
    stepped: bool = False
    """Whether each iteration of a Repeat has its own, so that it is stored many times over."""


@dataclass(frozen=True)
class Signature:
    op: str
    operands: tuple[Operand, ...]
    """The inputs of `expression`, then the operator's other operands."""
    result: TensorType
    number: float = 0.0
    """The node's: a norm's epsilon, or attention's `head_width`."""
    expression: Expression = UNCHANGED
    """What an elementwise operator computes, or what another takes as its first operand."""
    joined: "Signature | None" = None
    """The same with the elementwise operators before it taken in, if one kernel could do them all."""
    cast_to: TensorType | None = None
    """What the result is cast to, if nothing else reads it."""

    @property
    def family(self) -> Family:
        return family_of(self.op)

    def alone(self) -> Graph:
        """A graph of just this operator, which is its last node."""
        sources = tuple(Node(source.origin, (), source.type) for source in self.operands)
        return Graph((*sources, Node(self.op, tuple(range(len(sources))), self.result)), (len(sources),))

    def fused(self, *, inputs: bool, cast: bool) -> "Signature":
        """The operator with its neighbours taken in, as far as it can."""
        result = (cast and self.cast_to) or self.result
        return dataclasses.replace((inputs and self.joined) or self, result=result, joined=None, cast_to=None)

    @property
    def rows(self) -> list[int]:
        """The inputs that are one row, which broadcasts over the several rows of the others."""
        inputs = [source.type.shape for source in self.operands[: len(self.expression.inputs)]]
        shape = self.result.shape if self.family is Family.ELEMENTWISE else max(inputs, key=math.prod)
        if math.prod(shape[:-1]) == 1:
            return []
        return [index for index, own in enumerate(inputs) if math.prod(own) == shape[-1] == math.prod(own[-1:])]

    def variant(self, rows: Collection[int]) -> Variant:
        """The kernel that does all of an elementwise or rowwise operator, and takes these inputs as `rows`."""
        source, count = self.operands[0].type, len(self.expression.inputs)
        expression = self.expression.applied_to([(row if n in rows else operand)(n) for n in range(count)])
        types = source.precision, self.result.precision, source.scale + self.result.scale
        if self.family is Family.ELEMENTWISE:
            return Variant("elementwise_rows" if rows else "elementwise", *types, expression=expression)
        name = "row_reduce" if OPERATORS[self.op].reduces else "rowwise"
        return Variant(name, *types, self.number, expression, self.op, len(self.operands) - count)


def family_of(op: str) -> Family:
    """A carried value is laid out as an elementwise result is."""
    return Family.ELEMENTWISE if op == Op.CARRY else OPERATORS[op].family


def planned_nodes(graph: Graph) -> list[int]:
    """The nodes that need a plan, in order."""
    needed = graph.needed_for(graph.results)
    return [index for index in needed if graph.nodes[index].op in OPERATORS or graph.nodes[index].op == Op.CARRY]
