"""Decomposing: operators that the chip lacks, or has a quicker way to, in terms of those that it has."""

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor, in_order
from ipubuild.frontend.operations import (
    BOOL,
    broadcast,
    elementwise,
    multiply,
    require,
    reshape,
    take,
)
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.ir.graph import Op
from ipubuild.ir.operators import OPERATORS
from ipubuild.target.precision import F16_LARGEST

_MOST_PARTS = 16
"""Of a gather from an input. The host does one with more."""


def decomposed(draft: Draft) -> Draft:
    """What the host makes integers or conditions of is left as it is written, since a rounding could change those."""
    discrete = [tensor for tensor in draft.tensors if tensor.suits_host and not tensor.is_float]
    exact = set(in_order(discrete, lambda tensor: tensor.operands))
    return rewritten(draft, lambda tensor: None if tensor in exact else _simpler(tensor))


def _simpler(tensor: Tensor) -> Tensor | None:
    if not tensor.size or tensor.is_mask:
        return None
    match tensor.op, tensor.operands:
        case "divide", [x, y] if y.scalar and x.is_float:
            return reshape(multiply(x, 1 / y.scalar), tensor.shape)
        case (("maximum" | "minimum"), [x, limit]) if _never_limits(tensor, limit):
            return broadcast(x, tensor.shape)
        case "where", [_, *choices] if any(map(_is_filled, choices)):  # Only a single number may be infinite.
            return broadcast(elementwise("where", *map(_as_number, tensor.operands), dtype=tensor.dtype), tensor.shape)
        case "gather", [x, indices] if indices.value is not None:
            return _gathered(tensor, x, tensor.attributes.axis, indices.value.ravel().tolist())
        case Op.SLICE, [x] if tensor.attributes.steps:
            return _strided(tensor, x)
        case Op.COPY, [x] if _has_whole_pixels(x):
            return x
        # On the chip, true is 1 and false is 0.
        case "not", [x]:
            return elementwise("equal", x, 0)
        case (("and" | "or"), [x, y]):
            return elementwise("minimum" if tensor.op == "and" else "maximum", x, y)
        case "is_nan", [x]:
            return elementwise("equal", elementwise("equal", x, x, dtype=BOOL), 0)
        case Op.CAST, [x] if tensor.dtype is BOOL and x.is_float:
            return elementwise("equal", elementwise("equal", x, 0, dtype=BOOL), 0)
    return None


def _has_whole_pixels(x: Tensor) -> bool:
    """Whether the chip computed it with this last axis, so that a copy would gain nothing."""
    if x.op in (Op.CONCAT, Op.SLICE) or (x.op == Op.RESHAPE and x.shape[-1:] == x.operands[0].shape[-1:]):
        return all(map(_has_whole_pixels, x.operands))
    return x.op in (Op.CARRY, Op.YIELD) or x.op in OPERATORS


def _is_filled(x: Tensor) -> bool:
    """With one number, which F16 cannot hold."""
    if x.value is None or not x.is_float or x.size == 1:
        return False
    return bool(abs(x.value.flat[0]) > F16_LARGEST and (x.value == x.value.flat[0]).all())


def _as_number(x: Tensor) -> Tensor:
    return x.draft.constant(np.asarray(x.value).flat[0], x.origin) if _is_filled(x) else x


def _never_limits(tensor: Tensor, limit: Tensor) -> bool:
    """As exporters write a limit that is left out."""
    return (limit.scalar or 0) * (1 if tensor.op == "minimum" else -1) >= float(np.finfo(np.float32).max)


def _gathered(tensor: Tensor, x: Tensor, axis: int, indices: list[int]) -> Tensor | None:
    length = x.shape[axis]
    require(all(-length <= index < length for index in indices), f"an index is out of range for an axis of {length}")
    places = np.mod(indices, length)
    if tensor.suits_host and np.count_nonzero(np.diff(places) != 1) >= _MOST_PARTS:
        return None
    return reshape(take(x, axis, places), tensor.shape)


def _strided(tensor: Tensor, x: Tensor) -> Tensor:
    for axis, (start, step) in enumerate(zip(tensor.attributes.starts, tensor.attributes.steps, strict=True)):
        x = take(x, axis, start + step * np.arange(tensor.shape[axis]))
    return x
