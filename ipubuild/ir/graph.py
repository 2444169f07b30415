"""The graph: what is computed, with no names and no weights' values, so that neither reaches a planning key."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast

from ipubuild.ir.views import Move, Shape, ViewKind, show_shape
from ipubuild.target.precision import Precision


class Op:
    """The names of nodes that code refers to. `ir/operators.py` lists all that compute."""

    INPUT = "input"
    """A slot that is bound at each call: to its operand, which is a node of the host's, or else by the caller."""
    WEIGHT = "weight"
    STATE = "state"
    """A value that lasts between calls, and starts as zeros. Its operands are the host's inputs that can set it: one,
    or one for each part along its first axis."""
    STORE = "store"
    """Its second operand is what its first, a state or one iteration's part of a state, holds in the next call."""
    CONSTANT = "constant"
    """Values that passes may fold. The chip gets what is left of them as weights and scalars."""
    ARGUMENT = "argument"
    """A value from elsewhere on the chip, when part of a graph is planned on its own."""
    SCALAR = "scalar"
    """A number that is part of the program. Only elementwise operators take one."""
    GEMM = "gemm"
    ATTENTION = "attention"
    LAYER_NORM = "layer_norm"
    RMS_NORM = "rms_norm"
    SOFTMAX = "softmax"
    ADD = "add"
    MULTIPLY = "multiply"
    GELU = "gelu"
    CAST = "cast"
    COPY = "copy"
    """Its operand, stored anew in the layout that windows are quickest to read from."""
    CACHED = "cached"
    """Its operand as of the first call."""
    CARRY = "carry"
    """Its operand in a loop's first iteration, and then what the iteration before yielded."""
    EACH = "each"
    """One iteration's part of an input, a weight or a state, whose first axis counts the iterations."""
    YIELD = "yield"
    """Hands its second operand to the carry that is its first. After the loop, it is the last such value."""
    STACK = "stack"
    """An output of a loop: its operand in each iteration, along a new first axis. Only the host reads it."""
    RESHAPE = "reshape"
    TRANSPOSE = "transpose"
    SLICE = "slice"
    BROADCAST = "broadcast"
    PAD = "pad"
    TAKE = "take"
    CONCAT = "concat"
    """A view of all its operands, joined along an axis."""


HOST_OPS = frozenset({Op.INPUT, Op.WEIGHT, Op.STATE})
"""The chip's nodes whose values the host writes."""
SOURCE_OPS = HOST_OPS | {Op.ARGUMENT}
VIEW_OPS = frozenset(kind.value for kind in ViewKind)


class HostType(enum.StrEnum):
    """The types of the host's values, by numpy's names. The chip's values have a `Precision`."""

    BOOL = "bool"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"


DType = Precision | HostType


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType
    scale: int = 0
    """An FP8 value is its code times two to this power."""

    @property
    def precision(self) -> Precision:
        """The type of a value that is on the chip."""
        return cast(Precision, self.dtype)

    def __str__(self) -> str:
        scale = f"({self.scale})" if self.dtype is Precision.FP8 else ""
        return f"{self.dtype}{scale}[{show_shape(self.shape)}]"


class Attributes(NamedTuple):
    """What a node's operands and type leave open. Each operator sets only its own."""

    axis: int = 0
    """Along which a concatenation, a take, a gather or a running sum works."""
    order: Shape = ()
    """A transpose's axes, or a take's runs of indices."""
    starts: Shape = ()
    """Where a slice starts, or how many zeros a pad puts before each axis."""
    steps: Shape = ()
    """A slice's, unless all are 1. Only the host takes others. A ranking that starts from the end has -1."""
    epsilon: float = 0.0
    """A norm's."""
    value: float = 0.0
    """A scalar's."""
    head_width: int = 0
    """Attention divides its scores by the root of this, or of its queries' width if it is 0. Its mask has it too."""


class Node(NamedTuple):
    """One operator and the value that it gives. Nodes refer to earlier nodes by index."""

    op: str
    operands: tuple[int, ...]
    type: TensorType
    attributes: Attributes = Attributes()

    @property
    def on_host(self) -> bool:
        """The type marks the nodes that the host computes."""
        return isinstance(self.type.dtype, HostType)

    @property
    def arguments(self) -> Shape:
        if self.op in (Op.CONCAT, Op.TAKE):
            return self.attributes.axis, *self.attributes.order
        return self.attributes.order or self.attributes.starts

    @property
    def number(self) -> float:
        """A scalar's value, a norm's epsilon, or attention's `head_width`."""
        return self.attributes.value if self.op == Op.SCALAR else self.attributes.epsilon or self.attributes.head_width

    @property
    def move(self) -> Move:
        """What a view operator does."""
        return Move(ViewKind(self.op), self.type.shape, self.arguments)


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
        return [index for index in range(loop.first, loop.end) if self.nodes[index].op == Op.YIELD]

    @property
    def stores(self) -> list[int]:
        """The nodes that put a value away, as state or in a stack."""
        return [index for index, node in enumerate(self.nodes) if node.op in (Op.STORE, Op.STACK)]

    @property
    def results(self) -> list[int]:
        """All that a call is made for."""
        return [*self.outputs, *self.stores]

    def tail(self) -> set[int]:
        """The host's nodes that follow from the chip's results, and so come after the call."""
        found = set[int]()
        for index, node in enumerate(self.nodes):
            if node.on_host and any(operand in found or not self.nodes[operand].on_host for operand in node.operands):
                found.add(index)
        return found

    def needed_for(self, roots: Iterable[int], stop_at: str | None = None) -> list[int]:
        """The roots and all that they depend on, in order, without looking behind inputs or nodes of kind `stop_at`."""
        needed, ends = set(roots), {loop.end - 1: loop for loop in self.loops}
        for index in reversed(range(len(self.nodes))):
            if index in ends and not needed.isdisjoint(range(ends[index].first, ends[index].end)):
                needed.update(self.yields(ends[index]))  # Any carried value may feed any other.
            if index in needed and self.nodes[index].op not in (stop_at, *HOST_OPS):
                needed.update(self.nodes[index].operands)
        return sorted(needed)


@dataclass(frozen=True)
class Names:
    nodes: tuple[str, ...]
    """Those of the chip's nodes all differ."""
    outputs: tuple[str, ...]


class Numbering(NamedTuple):
    """The side table of a graph that was renumbered for planning: what each of its numbers is in the model."""

    nodes: tuple[int, ...]
    outputs: tuple[int, ...]
