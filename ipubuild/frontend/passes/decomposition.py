"""Decomposing: operators that the chip lacks, or has a quicker way to, in terms of those that it has."""

import itertools

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor, in_order
from ipubuild.frontend.operations import (
    BOOL,
    broadcast,
    concat,
    elementwise,
    multiply,
    part,
    require,
    reshape,
    with_length,
)
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.ir.graph import Op

_MOST_PARTS = 16
"""Of a gather. Each is a view that the planner must convert."""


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
        case "gather", [x, indices] if indices.value is not None:
            return _gathered(tensor, x, tensor.attributes.axis, indices.value.ravel().tolist())
        case Op.SLICE, [x] if tensor.attributes.steps:
            return _strided(tensor, x)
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


def _never_limits(tensor: Tensor, limit: Tensor) -> bool:
    """As exporters write a limit that is left out."""
    return (limit.scalar or 0) * (1 if tensor.op == "minimum" else -1) >= float(np.finfo(np.float32).max)


def _gathered(tensor: Tensor, x: Tensor, axis: int, indices: list[int]) -> Tensor | None:
    length = x.shape[axis]
    require(all(-length <= index < length for index in indices), f"an index is out of range for an axis of {length}")
    places = [index % length for index in indices]
    cuts = [0, *(at for at in range(1, len(places)) if places[at] != places[at - 1] + 1), len(places)]
    runs = [range(places[first], places[end - 1] + 1) for first, end in itertools.pairwise(cuts)]
    if len(runs) > _MOST_PARTS:
        return None
    return reshape(concat([part(x, axis, run) for run in runs], axis), tensor.shape)


def _strided(tensor: Tensor, x: Tensor) -> Tensor | None:
    """Every nth element is the first of each group of n."""
    axis, step = next((axis, step) for axis, step in enumerate(tensor.attributes.steps) if step != 1)
    start, count = tensor.attributes.starts[axis], tensor.shape[axis]
    first = min(start, x.shape[axis] - count * step)
    if step < 0 or first < 0:
        return _gathered(tensor, x, axis, list(range(start, start + count * step, step)))
    groups = reshape(part(x, axis, range(first, first + count * step)), with_length(x.shape, axis, count, step))
    return reshape(part(groups, axis + 1, range(start - first, start - first + 1)), tensor.shape)
