"""All that the host can compute before a call: look-ups, views, and the arithmetic of masks and positions.

There is no product of matrices, no root and no exponential, so no GEMM, normalization or attention can run here.
Packages name these functions, so their meanings must never change.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.target.precision import F16_LARGEST, MASKED

_ABSORBING = -1e8
"""In F32, a score is lost in a sum with this or less."""


class IndexRangeError(ValueError):
    """Says which index is out of range."""


def evaluate(function: str, operands: Sequence[Array], shape: Shape, arguments: Shape) -> Array:
    with np.errstate(all="ignore"):
        if function in ELEMENTWISE:
            return np.asarray(ELEMENTWISE[function](*operands))
        return np.asarray(_SHAPED[function](shape, arguments, *operands))


def _divide(left: Array, right: Array) -> Any:
    """Integers round towards zero."""
    return left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right


def _slice(shape: Shape, arguments: Shape, x: Array) -> Array:
    """The arguments are each axis's start, then each axis's step."""
    starts, steps = arguments[: x.ndim], arguments[x.ndim :]
    return x[tuple(slice(a, None, b) for a, b in zip(starts, steps, strict=True))][tuple(map(slice, shape))]


def _checked(indices: Array, low: Any, stop: Any) -> Array:
    if (outside := (indices < low) | (indices >= stop)).any():
        at = np.unravel_index(outside.argmax(), outside.shape)
        low, stop = (np.broadcast_to(it, outside.shape)[at] for it in (low, stop))
        raise IndexRangeError(
            f"{list(map(int, at))} is {indices[at]}, which is out of range; keep it from {low} to {stop - 1}"
        )
    return indices.astype(np.int64)


def _look_up(shape: Shape, arguments: Shape, table: Array, ids: Array) -> Array:
    """ONNX would count a negative id from the table's end, which nobody means."""
    return np.take(table, _checked(ids, 0, len(table)), axis=0)


def _gather(shape: Shape, arguments: Shape, x: Array, indices: Array) -> Array:
    length = x.shape[arguments[0]]
    return np.take(x, _checked(indices, -length, length), arguments[0])


def _gather_elements(shape: Shape, arguments: Shape, x: Array, indices: Array) -> Array:
    places, length = list(np.indices(shape, sparse=True)), x.shape[arguments[0]]
    places[arguments[0]] = _checked(indices, -length, length)
    return x[tuple(places)]


def _gather_nd(shape: Shape, arguments: Shape, x: Array, indices: Array) -> Any:
    """The argument is the number of leading axes that the two operands share."""
    shared, lengths = arguments[0], np.array(x.shape[arguments[0] :][: indices.shape[-1]])
    places = np.moveaxis(_checked(indices, -lengths, lengths), -1, 0)
    return x[(*np.indices(indices.shape[:-1], sparse=True)[:shared], *places)]


def _attention_mask(shape: Shape, arguments: Shape, bias: Array) -> Array:
    """What attention over heads of width `arguments[0]` takes, for `bias` to be added to its scaled scores.

    A softmax ignores what a row has in common, so that is taken out, and the rest fits F16. A row whose every
    bias is huge loses its scores in F32, and so it does here.
    """
    top = bias.max(axis=-1, keepdims=True)
    rest = np.where(bias == top, 0, bias - top) * np.float32(math.sqrt(arguments[0]))
    return np.where(rest <= MASKED, -F16_LARGEST, np.where(top <= _ABSORBING, MASKED, rest)).astype(np.float32)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "is_nan": np.isnan,
    "where": np.where,
}

_SHAPED: dict[str, Callable[..., Any]] = {
    "reshape": lambda shape, _, x: x.reshape(shape),
    "transpose": lambda _, order, x: x.transpose(order),
    "broadcast": lambda shape, _, x: np.broadcast_to(x, shape),
    "slice": _slice,
    "concat": lambda _, axis, *parts: np.concatenate(parts, axis[0]),
    "look_up": _look_up,
    "gather": _gather,
    "gather_elements": _gather_elements,
    "gather_nd": _gather_nd,
    "sum": lambda _, __, x: x.sum(axis=-1, keepdims=True),
    "running_sum": lambda _, axis, x: x.cumsum(axis[0]),
    "attention_mask": _attention_mask,
    "visible_rows": lambda _, __, bias: (bias > -np.inf).any(axis=-1, keepdims=True),
    "shift_rows": lambda _, __, x: np.maximum(x - x.max(axis=-1, keepdims=True), MASKED),
}

FUNCTIONS = frozenset({*ELEMENTWISE, *_SHAPED})
INDEXING = frozenset({"look_up", "gather", "gather_elements", "gather_nd"})
"""Their second operand holds indices into their first."""
