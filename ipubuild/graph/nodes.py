"""The graph: what is computed, with no names and no values, so that neither reaches a planning key."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.graph.views import Motion, Move, Shape, show_shape
from ipubuild.target.precision import Precision


class Op(enum.StrEnum):
    INPUT = "input"
    """A slot, which the host binds at each call."""
    WEIGHT = "weight"
    ARGUMENT = "argument"
    """A value from elsewhere on the chip, when part of a graph is planned on its own."""
    GEMM = "gemm"
    ADD = "add"
    MULTIPLY = "multiply"
    GELU = "gelu"
    CAST = "cast"
    CACHED = "cached"
    """Its operand as of the first call."""
    RESHAPE = "reshape"
    TRANSPOSE = "transpose"
    SLICE = "slice"
    BROADCAST = "broadcast"


HOST_OPS = frozenset({Op.INPUT, Op.WEIGHT})
SOURCE_OPS = HOST_OPS | {Op.ARGUMENT}
POINTWISE_OPS = frozenset({Op.ADD, Op.MULTIPLY, Op.GELU, Op.CAST})
VIEW_OPS = frozenset(Op(motion.value) for motion in Motion)


class TensorType(NamedTuple):
    shape: Shape
    precision: Precision

    def __str__(self) -> str:
        return f"{self.precision}[{show_shape(self.shape)}]"


class Node(NamedTuple):
    """One operator and the value that it gives. Nodes refer to earlier nodes by index."""

    op: Op
    operands: tuple[int, ...]
    type: TensorType
    arguments: tuple[int, ...] = ()

    @property
    def move(self) -> Move:
        """What a view operator does."""
        return Move(Motion(self.op.value), self.type.shape, self.arguments)


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def needed_for(self, roots: Iterable[int], stop_at: Op | None = None) -> list[int]:
        """The roots and all that they depend on, in order, without looking behind nodes of kind `stop_at`."""
        needed = set(roots)
        for index in reversed(range(len(self.nodes))):
            if index in needed and self.nodes[index].op is not stop_at:
                needed.update(self.nodes[index].operands)
        return sorted(needed)


@dataclass(frozen=True)
class Names:
    nodes: tuple[str, ...]
    outputs: tuple[str, ...]
