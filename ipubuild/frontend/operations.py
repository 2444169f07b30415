"""Adding operators to a draft, for the ONNX reader and the passes. Constants fold and views cancel on the way."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ipubuild.frontend.draft import NO_ATTRIBUTES, Tensor, UnsupportedError
from ipubuild.frontend.passes.folding import can_fold, fold
from ipubuild.ir.graph import Attributes, DType, HostType, Op, TensorType
from ipubuild.ir.host_functions import INDEXING
from ipubuild.ir.index_runs import ZERO, runs_of
from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.arrays import Array

FLOAT, BOOL = HostType.FLOAT32, HostType.BOOL
OPAQUE = "opaque"
"""The result of an ONNX node that was refused, or that follows one."""
_LARGEST_FOLD = 2**28
_CHECK_SHAPES = "check that the inputs' shapes are ones that the model takes"


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def require_foldable(shape: Shape, operands: Iterable[Tensor | None]) -> None:
    """A mask for an absurd length would exhaust this machine's memory before it was found not to fit the chip."""
    room = max([_LARGEST_FOLD, *(operand.size for operand in operands if operand)])
    require(math.prod(shape) <= room, f"its {show_shape(shape)} values do not fit the chip; {_CHECK_SHAPES}")


def make(
    op: str,
    operands: Sequence[Tensor],
    shape: Iterable[int],
    dtype: DType | None = None,
    attributes: Attributes = NO_ATTRIBUTES,
) -> Tensor:
    """By default it has its first operand's type of element."""
    first = operands[0]
    result = TensorType(tuple(map(int, shape)), dtype or first.dtype, first.type.scale)
    require(op not in INDEXING or "int" in operands[1].dtype, "its indices must be integers")
    if not can_fold(op, operands):
        return first.draft.add(op, operands, result, attributes)
    require_foldable(result.shape, operands)
    return fold(op, operands, result, attributes)


def elementwise(op: str, *operands: Tensor | Array | float, dtype: DType | None = None) -> Tensor:
    """The result and any plain numbers take the type of the last tensor, or of the last that is on the chip."""
    tensors = [operand for operand in reversed(operands) if isinstance(operand, Tensor)]
    like = min(tensors, key=lambda tensor: tensor.node.on_host)
    plain = np.dtype(FLOAT if like.is_float else like.dtype)
    given = [part if isinstance(part, Tensor) else like.draft.constant(np.asarray(part, plain)) for part in operands]
    return make(op, given, common_shape(*(operand.shape for operand in given)), dtype or like.dtype)


def add(x: Tensor, y: Tensor | float) -> Tensor:
    return elementwise(Op.ADD, x, y)


def multiply(x: Tensor, y: Tensor | float) -> Tensor:
    return x if y == 1 else elementwise(Op.MULTIPLY, x, y)


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else elementwise(Op.CAST, x, dtype=dtype)


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(show_shape, shapes))
        raise UnsupportedError(f"the shapes {listed} do not broadcast; {_CHECK_SHAPES}") from None


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = tuple(shape)
    fits = math.prod(shape) == x.size and min(shape, default=0) >= 0
    require(fits, f"{show_shape(x.shape)} cannot take the shape {show_shape(shape)}; {_CHECK_SHAPES}")
    if x.shape == shape:
        return x
    if x.op == Op.RESHAPE:
        return reshape(x.operands[0], shape)
    # Exporters swap the last two axes between two reshapes that only join the others and part them again.
    if x.op == Op.TRANSPOSE and x.attributes.order == _last_two_swapped(x.rank) and shape[-2:] == x.shape[-2:]:
        return swap_last_two(reshape(x.operands[0], (*shape[:-2], shape[-1], shape[-2])))
    return make(Op.RESHAPE, [x], shape)


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    require(sorted(order) == list(range(x.rank)), f"the order {list(order)} does not name each axis once")
    if list(order) == sorted(order):
        return x  # The same tensor, not an equal one: patterns find their source by identity.
    if x.op == Op.TRANSPOSE:
        return transpose(x.operands[0], [x.attributes.order[axis] for axis in order])
    return make(Op.TRANSPOSE, [x], (x.shape[axis] for axis in order), attributes=Attributes(order=tuple(order)))


def _last_two_swapped(rank: int) -> Shape:
    return (*range(rank - 2), rank - 1, rank - 2)


def swap_last_two(x: Tensor) -> Tensor:
    return transpose(x, _last_two_swapped(x.rank))


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return transpose(x, order)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    require(common_shape(x.shape, shape) == shape, f"{show_shape(x.shape)} does not broadcast to {show_shape(shape)}")
    return reshape(x, shape) if x.size == math.prod(shape) else make(Op.BROADCAST, [x], shape)


def part(x: Tensor, axis: int, kept: range) -> Tensor:
    if kept == range(x.shape[axis]):
        return x
    starts = with_length((0,) * x.rank, axis, kept.start if kept else 0)
    steps = with_length((1,) * x.rank, axis, kept.step) if len(kept) > 1 and kept.step != 1 else ()
    return make(Op.SLICE, [x], with_length(x.shape, axis, len(kept)), attributes=Attributes(starts=starts, steps=steps))


def take(x: Tensor, axis: int, indices: ArrayLike) -> Tensor:
    """A view of the elements at constant indices, whose axes replace `axis`. The index `ZERO` takes a zero."""
    runs, shape = runs_of(np.ravel(indices).tolist()), with_length(x.shape, axis, *np.shape(indices))
    require(runs and x.size, "it is empty, and the chip holds no empty tensors")
    first, step, count = runs[:3]
    if len(runs) == 3 and first != ZERO and (step == 1 or count == 1):
        return reshape(part(x, axis, range(first, first + count)), shape)
    listed = with_length(x.shape, axis, sum(runs[2::3]))
    return reshape(make(Op.TAKE, [x], listed, attributes=Attributes(axis=axis, order=runs)), shape)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(len({with_length(x.shape, axis, 0) for x in parts}) == 1, "the shapes differ in more than one axis")
    first, *rest = parts = [x for x in parts if x.shape[axis]] or parts[:1]
    shape = with_length(first.shape, axis, sum(x.shape[axis] for x in parts))
    return make(Op.CONCAT, parts, shape, attributes=Attributes(axis=axis)) if rest else first


def with_length(shape: Shape, axis: int, *lengths: int) -> Shape:
    """One axis replaced by any number."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def reduce_rows(op: str, x: Tensor, dtype: DType | None = None) -> Tensor:
    return make(op, [x], (*x.shape[:-1], 1), dtype)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    shapes = f"{show_shape(left.shape)} and {show_shape(right.shape)}"
    require(min(left.rank, right.rank) > 1 and left.shape[-1] == right.shape[-2], f"{shapes} cannot be multiplied")
    require(left.is_float and right.is_float, "the chip does not multiply matrices of integers")
    shape = (*common_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return make(Op.GEMM, [left, right], shape)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    return make(Op.LAYER_NORM, [x, scale, bias], x.shape, attributes=Attributes(epsilon=epsilon))


def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    return make(Op.RMS_NORM, [x, scale], x.shape, attributes=Attributes(epsilon=epsilon))
