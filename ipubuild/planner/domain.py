"""What planning is given: an operator's signature, the search domain, and decisions that are already made."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ipubuild.ir.graph import POINTWISE_OPS, VIEW_OPS, Graph, Node, Op, TensorType
from ipubuild.planner.fusion import fusions
from ipubuild.support.errors import InputError

PLANNED_OPS = POINTWISE_OPS | {Op.GEMM, Op.ATTENTION, Op.SOFTMAX, Op.LAYER_NORM, Op.CARRY}


class IllegalPlanError(InputError):
    """A decision that the user fixed breaks a constraint. Steps know no names, so the caller adds the node's."""

    def __init__(self, reason: str, node: int | None = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True)
class SearchDomain:
    """What every generator may choose from."""

    tile_count: int
    weight_copies: int | None = None
    """The most copies of a weight that may stay on the chip. None means as many as fit."""
    pairing: bool = True
    attention: str = "auto"
    """Or the one method to use."""

    def allows_copies(self, copies: Any) -> Any:
        return copies <= (self.weight_copies or self.tile_count)


Pins = dict[str, Any]
"""Fields of one operator's plan that the search may not change."""


@dataclass(frozen=True)
class Restrictions:
    """Decisions taken away from the search, by diagnostics, a plan file or a baked subgraph."""

    pins: dict[int, Pins] = field(default_factory=dict)
    """By node."""
    strategies: dict[tuple[int, int], str] = field(default_factory=dict)
    """By node and operand. The search keeps as many as the plans that it is free to choose allow."""
    materialize: bool = False
    strict: bool = False
    """Whether a strategy that cannot be kept is an error, when nothing else is left to choose."""


class Operand(NamedTuple):
    type: TensorType
    origin: Op
    """INPUT or WEIGHT if the host writes it, and so can lay it out at no charge; else ARGUMENT."""
    stepped: bool = False
    """Whether each iteration of a Repeat has its own, so that it is stored many times over."""


@dataclass(frozen=True)
class Signature:
    """All that an operator's plans depend on. Equal operators anywhere have equal signatures."""

    op: Op
    operands: tuple[Operand, ...]
    result: TensorType
    epsilon: float = 0.0
    addends: tuple[Operand, ...] = ()
    """The operands of an add that gives the first operand, if this operator's kernel could do that add."""
    cast_to: TensorType | None = None
    """What the result is cast to, if this operator's kernel could give that instead."""

    def alone(self) -> Graph:
        """A graph of just this operator, which is its last node."""
        sources = tuple(Node(operand.origin, (), operand.type) for operand in self.operands)
        return Graph((*sources, Node(self.op, tuple(range(len(sources))), self.result)), (len(sources),))

    def fused(self, *, add: bool, cast: bool) -> "Signature":
        """The operator with its neighbours taken in, as far as it can."""
        operands = (*self.addends, *self.operands[1:]) if add and self.addends else self.operands
        return Signature(self.op, operands, (cast and self.cast_to) or self.result, self.epsilon)


def signatures(graph: Graph) -> dict[int, Signature]:
    """Each operator that needs a plan, by node."""
    operands: list[Operand] = []
    for node in graph.nodes:
        source = operands[node.operands[0]] if node.operands else Operand(node.type, node.op)
        kept_by_host = not node.operands or node.op in VIEW_OPS | {Op.EACH}
        if kept_by_host or (node.op is Op.CACHED and source.origin is Op.WEIGHT):
            operands.append(Operand(node.type, source.origin, source.stepped or node.op is Op.EACH))
        else:
            operands.append(Operand(node.type, Op.ARGUMENT))
    found, fusable = {}, fusions(graph)
    for index in graph.needed_for(graph.outputs):
        if (node := graph.nodes[index]).op in PLANNED_OPS:
            add, cast = fusable.get(index, (None, None))
            addends = () if add is None else tuple(operands[it] for it in graph.nodes[add].operands)
            cast_to = None if cast is None else graph.nodes[cast].type
            found[index] = Signature(
                node.op, tuple(operands[it] for it in node.operands), node.type, node.epsilon, addends, cast_to
            )
    return found
