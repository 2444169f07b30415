"""The graph: what is computed, with no names and no values, so that neither reaches a planning key."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.views import Motion, Move, Shape, show_shape
from ipubuild.target.precision import Precision


class Op(enum.StrEnum):
    INPUT = "input"
    """A slot, which the host binds at each call."""
    WEIGHT = "weight"
    ARGUMENT = "argument"
    """A value from elsewhere on the chip, when part of a graph is planned on its own."""
    GEMM = "gemm"
    ATTENTION = "attention"
    LAYER_NORM = "layer_norm"
    SOFTMAX = "softmax"
    ADD = "add"
    SUBTRACT = "subtract"
    MULTIPLY = "multiply"
    DIVIDE = "divide"
    GELU = "gelu"
    RELU = "relu"
    TANH = "tanh"
    ERF = "erf"
    SQRT = "sqrt"
    CAST = "cast"
    CACHED = "cached"
    """Its operand as of the first call."""
    CARRY = "carry"
    """Its operand in a loop's first iteration, and then what the iteration before yielded."""
    EACH = "each"
    """One iteration's part of an input or a weight, whose first axis counts the iterations."""
    YIELD = "yield"
    """Hands its second operand to the carry that is its first. After the loop, it is the last such value."""
    RESHAPE = "reshape"
    TRANSPOSE = "transpose"
    SLICE = "slice"
    BROADCAST = "broadcast"
    PAD = "pad"


HOST_OPS = frozenset({Op.INPUT, Op.WEIGHT})
SOURCE_OPS = HOST_OPS | {Op.ARGUMENT}
BINARY_OPS = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE})
UNARY_OPS = frozenset({Op.GELU, Op.RELU, Op.TANH, Op.ERF, Op.SQRT})
POINTWISE_OPS = BINARY_OPS | UNARY_OPS | {Op.CAST}
"""Each must turn zeros into zero, because kernels work on padding too, and padding always holds zeros."""
VIEW_OPS = frozenset(Op(motion.value) for motion in Motion)


class TensorType(NamedTuple):
    shape: Shape
    precision: Precision
    scale: int = 0
    """An FP8 value is its code times two to this power."""

    def __str__(self) -> str:
        scale = f"({self.scale})" if self.precision is Precision.FP8 else ""
        return f"{self.precision}{scale}[{show_shape(self.shape)}]"


class Node(NamedTuple):
    """One operator and the value that it gives. Nodes refer to earlier nodes by index."""

    op: Op
    operands: tuple[int, ...]
    type: TensorType
    arguments: tuple[int, ...] = ()
    epsilon: float = 0.0

    @property
    def move(self) -> Move:
        """What a view operator does."""
        return Move(Motion(self.op.value), self.type.shape, self.arguments)


class Loop(NamedTuple):
    """A Repeat: nodes `first` to `end`, half open. Its carries come first, and their yields last."""

    first: int
    end: int
    iterations: int


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    loops: tuple[Loop, ...] = ()

    def loop_of(self, index: int) -> Loop | None:
        return next((loop for loop in self.loops if loop.first <= index < loop.end), None)

    def yields(self, loop: Loop) -> list[int]:
        return [index for index in range(loop.first, loop.end) if self.nodes[index].op is Op.YIELD]

    def needed_for(self, roots: Iterable[int], stop_at: Op | None = None) -> list[int]:
        """The roots and all that they depend on, in order, without looking behind nodes of kind `stop_at`."""
        needed, ends = set(roots), {loop.end - 1: loop for loop in self.loops}
        for index in reversed(range(len(self.nodes))):
            if index in ends and not needed.isdisjoint(range(*ends[index][:2])):
                needed.update(self.yields(ends[index]))  # Any carried value may feed any other.
            if index in needed and self.nodes[index].op is not stop_at:
                needed.update(self.nodes[index].operands)
        return sorted(needed)


@dataclass(frozen=True)
class Names:
    nodes: tuple[str, ...]
    outputs: tuple[str, ...]
