"""What planning is given: an operator's signature, the search domain, and decisions that are already made."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ipubuild.errors import InputError
from ipubuild.graph.nodes import POINTWISE_OPS, VIEW_OPS, Graph, Node, Op, TensorType

PLANNED_OPS = POINTWISE_OPS | {Op.GEMM}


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
    """By node and operand."""
    materialize: bool = False


class Operand(NamedTuple):
    type: TensorType
    origin: Op
    """INPUT or WEIGHT if the host writes it, and so can lay it out at no charge; else ARGUMENT."""


@dataclass(frozen=True)
class Signature:
    """All that an operator's plans depend on. Equal operators anywhere have equal signatures."""

    op: Op
    operands: tuple[Operand, ...]
    result: TensorType

    def alone(self) -> Graph:
        """A graph of just this operator, which is its last node."""
        sources = tuple(Node(operand.origin, (), operand.type) for operand in self.operands)
        return Graph((*sources, Node(self.op, tuple(range(len(sources))), self.result)), (len(sources),))


def signatures(graph: Graph) -> dict[int, Signature]:
    """Each operator that needs a plan, by node."""
    origins: list[Op] = []
    for node in graph.nodes:
        passes_on = node.op in VIEW_OPS or (node.op is Op.CACHED and origins[node.operands[0]] is Op.WEIGHT)
        own = node.op if node.op in (Op.INPUT, Op.WEIGHT) else Op.ARGUMENT
        origins.append(origins[node.operands[0]] if passes_on else own)
    return {
        index: Signature(node.op, tuple(Operand(graph.nodes[i].type, origins[i]) for i in node.operands), node.type)
        for index in graph.needed_for(graph.outputs)
        if (node := graph.nodes[index]).op in PLANNED_OPS
    }
