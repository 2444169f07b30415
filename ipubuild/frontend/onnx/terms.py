"""Terms: an ONNX graph in a few primitives, with every shape known. Making a term from constants folds it.

Floating-point terms are all `float32`, since the model's settings and not its file choose the chip's precision.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ipubuild.ir.front import CONSTANT, DTYPES, INPUT
from ipubuild.ir.host_functions import FUNCTIONS, INDEXING, IndexRangeError, evaluate
from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.arrays import Array

FLOAT = "float32"
OPAQUE = "opaque"
"""The result of a node that was refused, or that follows one."""
VIEWS = frozenset({"reshape", "transpose", "broadcast", "slice"})
_LARGEST_FOLD = 2**28
_CHECK_SHAPES = "check that the inputs' shapes are ones that the model takes"


class UnsupportedError(Exception):
    """Says why a node cannot be compiled, but not which."""


class Origin(NamedTuple):
    """The ONNX node, input or initializer that a term comes from."""

    kind: str
    name: str


@dataclass(eq=False, repr=False)
class Term:
    op: str
    operands: tuple["Term", ...]
    shape: Shape
    dtype: str = FLOAT
    arguments: Shape = ()
    number: float = 0.0
    """A LayerNorm's epsilon, or what a sum is multiplied by."""
    value: Array | None = None
    origin: Origin | None = None
    depth: int = field(init=False)
    is_mask: bool = field(init=False)
    """Whether the host can compute it without any of the numbers that the model works on."""
    suits_host: bool = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((it.depth for it in self.operands), default=0)
        source, known = self.op in (INPUT, CONSTANT), self.op in FUNCTIONS and self.number in (0, 1)
        brings_numbers = self.is_float and (
            self.op == INPUT or (self.op in INDEXING and self.operands[0].op == CONSTANT)
        )
        self.is_mask = (source or known) and not brings_numbers and all(it.is_mask for it in self.operands)
        adds_up = self.op in ("sum", "running_sum")
        self.suits_host = (
            source or self.is_mask or (known and not adds_up and all(it.suits_host for it in self.operands))
        )

    @property
    def is_float(self) -> bool:
        return self.dtype == FLOAT

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scalar(self) -> float | None:
        """Its value, if it is a constant of one element."""
        return float(self.value.flat[0]) if self.value is not None and self.value.size == 1 else None

    def __add__(self, other: "Term | float") -> "Term":
        return elementwise("add", self, other)

    def __sub__(self, other: "Term | float") -> "Term":
        return elementwise("subtract", self, other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else elementwise("multiply", self, other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return elementwise("divide", self, other)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def dtype_of(dtype: np.dtype[np.generic]) -> str:
    require(dtype.name in DTYPES, f"{dtype.name} values are not supported")
    return FLOAT if dtype.kind == "f" else dtype.name


def constant(value: Array | float, origin: Origin | None = None) -> Term:
    array = np.asarray(value)
    return Term(CONSTANT, (), array.shape, dtype_of(array.dtype), value=array, origin=origin)


def filled(shape: Shape, number: float) -> Term:
    return constant(np.full(shape, number, np.float32))


def make(
    op: str, operands: Sequence[Term], shape: Iterable[int], dtype: str = "", arguments: Iterable[int] = ()
) -> Term:
    term = Term(op, tuple(operands), tuple(map(int, shape)), dtype or operands[0].dtype, tuple(map(int, arguments)))
    require(op not in INDEXING or "int" in operands[1].dtype, "its indices must be integers")
    values = [it.value for it in operands if it.value is not None]
    if op not in FUNCTIONS or len(values) < len(operands):
        return term
    require_foldable(term.shape, operands)
    try:
        value = evaluate(op, values, term.shape, term.arguments)
    except IndexRangeError as error:
        raise UnsupportedError(f"its index {error}, or {_CHECK_SHAPES}") from None
    # The name of a weight is of more use than that of the node which transposed it.
    keeps = op in VIEWS | INDEXING
    return constant(value if keeps else value.astype(term.dtype), operands[0].origin if keeps else None)


def require_foldable(shape: Shape, operands: Iterable[Term | None]) -> None:
    """A mask for an absurd length would exhaust this machine's memory before it was found not to fit the chip."""
    room = max([_LARGEST_FOLD, *(it.size for it in operands if it)])
    require(math.prod(shape) <= room, f"its {show_shape(shape)} values do not fit the chip; {_CHECK_SHAPES}")


def elementwise(op: str, *operands: Term | float, dtype: str = "") -> Term:
    """Plain numbers take the type of the last term."""
    like = next(it for it in reversed(operands) if isinstance(it, Term))
    terms = [it if isinstance(it, Term) else constant(np.asarray(it, like.dtype)) for it in operands]
    return make(op, terms, common_shape(*(it.shape for it in terms)), dtype or like.dtype)


def where(condition: Term, first: Term | float, second: Term | float, dtype: str = FLOAT) -> Term:
    terms = [it if isinstance(it, Term) else filled((), it) for it in (first, second)]
    return elementwise("where", condition, *terms, dtype=dtype)


def cast(x: Term, dtype: str) -> Term:
    return x if x.dtype == dtype else elementwise("cast", x, dtype=dtype)


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(show_shape, shapes))
        raise UnsupportedError(f"the shapes {listed} do not broadcast; {_CHECK_SHAPES}") from None


def reshape(x: Term, shape: Sequence[int]) -> Term:
    shape = tuple(shape)
    fits = math.prod(shape) == x.size and min(shape, default=0) >= 0
    require(fits, f"{show_shape(x.shape)} cannot take the shape {show_shape(shape)}; {_CHECK_SHAPES}")
    if x.shape == shape:
        return x
    if x.op == "reshape":
        return reshape(x.operands[0], shape)
    # Exporters swap the last two axes between two reshapes that only join the others and part them again.
    if x.op == "transpose" and x.arguments == _last_two_swapped(x.rank) and shape[-2:] == x.shape[-2:]:
        return swap_last_two(reshape(x.operands[0], (*shape[:-2], shape[-1], shape[-2])))
    return make("reshape", [x], shape)


def transpose(x: Term, order: Sequence[int]) -> Term:
    require(sorted(order) == list(range(x.rank)), f"the order {list(order)} does not name each axis once")
    if list(order) == sorted(order):
        return x  # The same term, not an equal one: patterns find their source by identity.
    if x.op == "transpose":
        return transpose(x.operands[0], [x.arguments[axis] for axis in order])
    return make("transpose", [x], (x.shape[it] for it in order), "", order)


def _last_two_swapped(rank: int) -> Shape:
    return (*range(rank - 2), rank - 1, rank - 2)


def swap_last_two(x: Term) -> Term:
    return transpose(x, _last_two_swapped(x.rank))


def move_axis(x: Term, source: int, target: int) -> Term:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return transpose(x, order)


def broadcast(x: Term, shape: Shape) -> Term:
    require(common_shape(x.shape, shape) == shape, f"{show_shape(x.shape)} does not broadcast to {show_shape(shape)}")
    return reshape(x, shape) if x.size == math.prod(shape) else make("broadcast", [x], shape)


def part(x: Term, axis: int, kept: range) -> Term:
    if kept == range(x.shape[axis]):
        return x
    starts = [kept.start * (it == axis and bool(kept)) for it in range(x.rank)]
    steps = [kept.step if it == axis and len(kept) > 1 else 1 for it in range(x.rank)]
    return make("slice", [x], with_length(x.shape, axis, len(kept)), "", starts + steps)


def concat(parts: Sequence[Term], axis: int) -> Term:
    require(len({with_length(it.shape, axis, 0) for it in parts}) == 1, "the shapes differ in more than one axis")
    parts = [it for it in parts if it.shape[axis]] or parts[:1]
    shape = with_length(parts[0].shape, axis, sum(it.shape[axis] for it in parts))
    return parts[0] if len(parts) == 1 else make("concat", parts, shape, "", [axis])


def with_length(shape: Shape, axis: int, *lengths: int) -> Shape:
    """One axis replaced by any number."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def row_sum(x: Term, factor: float = 1.0) -> Term:
    return Term("sum", (x,), (*x.shape[:-1], 1), x.dtype, number=factor)


def matmul(left: Term, right: Term) -> Term:
    shapes = f"{show_shape(left.shape)} and {show_shape(right.shape)}"
    require(min(left.rank, right.rank) > 1 and left.shape[-1] == right.shape[-2], f"{shapes} cannot be multiplied")
    require(left.is_float and right.is_float, "the chip does not multiply matrices of integers")
    shape = (*common_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return make("matmul", [left, right], shape)


def layer_norm(x: Term, scale: Term, bias: Term, epsilon: float) -> Term:
    return Term("layer_norm", (x, scale, bias), x.shape, number=epsilon)


def in_order(roots: Iterable[Term], operands: Callable[[Term], Sequence[Term]]) -> Iterator[Term]:
    """Each term after its operands, of which the deepest comes first. So equal layers come in equal runs.

    Neither names nor the order of the file's nodes play a part.
    """
    pending, seen = [(it, False) for it in reversed(list(roots))], set[Term]()
    while pending:
        term, ready = pending.pop()
        if ready:
            yield term
        elif term not in seen:
            seen.add(term)
            pending.append((term, True))
            deepest_first = sorted(operands(term), key=lambda it: -it.depth)
            pending += [(it, False) for it in reversed(deepest_first)]


def attribute(terms: Iterable[Term], origin: Origin | None) -> None:
    """Give an origin to these terms, and to all behind them, where there is none yet."""
    pending = list(terms)
    while pending:
        if (term := pending.pop()).origin is None:
            term.origin = origin
            pending += term.operands
