"""Bringing indices and other integers to the chip, which has only floats, where it computes on with them.

An integer that follows from the chip's values becomes a float. That is exact while it is small, so its range is
followed. The tail keeps its integers as they are.
"""

import math
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor, UnsupportedError
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    OPAQUE,
    add,
    cast,
    concat,
    elementwise,
    make,
    move_axis,
    multiply,
    reduce_rows,
    require,
    take,
)
from ipubuild.frontend.passes.picking import counting, picked
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.frontend.passes.sides import is_integer, tail_of
from ipubuild.ir.arithmetic import COMPARISONS
from ipubuild.ir.graph import VIEW_OPS, Op
from ipubuild.ir.host_functions import INDEXING, RANKING
from ipubuild.ir.index_runs import ZERO
from ipubuild.target.precision import Precision

_MOST_RANKED = 16
"""Each place of a ranking takes the chip two passes over the rows."""
_KEEP_RANGE = VIEW_OPS | {Op.CONCAT, "where", "maximum", "minimum", "max", "min", "abs", "sign"}
_CUT_HERE = "make it an output with `outputs`, and do the rest outside the model"


class _Whole(NamedTuple):
    """Floats that are whole numbers."""

    tensor: Tensor
    largest: float
    """No magnitude is above this."""


def without_integers(draft: Draft, precision: Precision) -> Draft:
    return rewritten(draft, _Lowering(tail_of(draft), precision).replacement)


class _Lowering:
    def __init__(self, tail: set[Tensor], precision: Precision) -> None:
        self._tail = tail
        self._exact_below = 2**24 if precision is Precision.F32 else 2**11
        self._known: dict[Tensor, _Whole] = {}

    def replacement(self, tensor: Tensor) -> Tensor | None:
        if tensor.suits_host or is_integer(tensor) or not tensor.size:
            return None
        if tensor in self._tail and not self._tail.isdisjoint(tensor.operands):
            return None
        if tensor.op in INDEXING:
            result = self._picked(
                tensor, cast(tensor.operands[0], FLOAT) if tensor.dtype is BOOL else tensor.operands[0]
            )
            return elementwise("less", 0, result, dtype=BOOL) if tensor.dtype is BOOL else result
        if tensor.op not in (Op.CAST, *COMPARISONS) or not is_integer(tensor.operands[0]):
            return None
        operands = [self._whole(operand).tensor for operand in tensor.operands]
        if tensor.op in COMPARISONS:
            return elementwise(tensor.op, *operands, dtype=BOOL)
        return (
            elementwise("less", 0, elementwise("abs", *operands), dtype=BOOL) if tensor.dtype is BOOL else operands[0]
        )

    def _picked(self, gather: Tensor, x: Tensor) -> Tensor:
        indices = gather.operands[1]
        if indices.suits_host:
            return picked(gather, x, indices)
        self._require_exact(math.prod(x.shape[gather.attributes.axis :][: _index_width(gather)]))
        return picked(gather, x, self._whole(indices).tensor)

    def _whole(self, tensor: Tensor) -> _Whole:
        if tensor not in self._known:
            self._known[tensor] = self._as_floats(tensor)
        return self._known[tensor]

    def _as_floats(self, tensor: Tensor) -> _Whole:
        if tensor.suits_host or not is_integer(tensor):
            return _Whole(tensor if tensor.is_float else cast(tensor, FLOAT), _largest(tensor))
        if tensor.op == OPAQUE:  # It is refused anyway.
            return _Whole(cast(tensor, FLOAT), 0)
        if tensor.op in RANKING:
            (x,) = tensor.operands
            self._require_exact(length := x.shape[tensor.attributes.axis])
            return _Whole(_ranked(tensor, self._whole(x).tensor), length)
        if tensor.op in INDEXING:
            x_floats, largest = self._whole(tensor.operands[0])
            return _Whole(self._picked(tensor, x_floats), largest)
        operands, sizes = zip(*map(self._whole, tensor.operands), strict=True)
        if tensor.op == Op.CAST:
            return _Whole(_truncated(*operands) if tensor.operands[0].is_float else operands[0], *sizes)
        if tensor.op in _KEEP_RANGE:
            return _Whole(_on_floats(tensor, *operands), max(sizes))
        self._require_exact(largest := _largest_result(tensor, sizes))
        return _Whole(_on_floats(tensor, *operands), largest)

    def _require_exact(self, largest: float) -> None:
        if largest > self._exact_below:
            reach = "have no known limit" if math.isinf(largest) else f"reach {largest:,.0f}"
            wider = "use `precision: f32`, or " * (largest <= 2**24)
            raise UnsupportedError(
                f"the chip would compute on with its integers, which {reach}, and holds whole numbers only up to "
                f"{self._exact_below:,}; {wider}{_CUT_HERE}"
            )


def _index_width(gather: Tensor) -> int:
    return gather.operands[1].shape[-1] if gather.op == "gather_nd" else 1


def _largest(tensor: Tensor) -> float:
    if tensor.value is not None:
        return float(np.abs(tensor.value.astype(float)).max())
    if tensor.op in VIEW_OPS or (tensor.op == Op.CAST and not tensor.operands[0].is_float):
        return _largest(*tensor.operands)
    return 1 if tensor.dtype is BOOL else math.inf


def _largest_result(tensor: Tensor, sizes: tuple[float, ...]) -> float:
    match tensor.op:
        case "add" | "subtract":
            return sum(sizes)
        case "multiply":
            return math.prod(sizes)
        case "divide":
            return sizes[0]
        case "sum":
            return sizes[0] * tensor.operands[0].shape[-1]
        case "running_sum":
            return sizes[0] * tensor.shape[tensor.attributes.axis]
    raise UnsupportedError(f"the chip would need a {tensor.op.replace('_', ' ')} of integers; {_CUT_HERE}")


def _on_floats(tensor: Tensor, *operands: Tensor) -> Tensor:
    if tensor.op == "divide":
        return _quotient(*operands)
    if tensor.op == "running_sum":
        return _running_sum(operands[0], tensor.attributes.axis)
    return make(tensor.op, operands, tensor.shape, FLOAT, tensor.attributes)


def _running_sum(x: Tensor, axis: int) -> Tensor:
    """Each pass adds the elements that lie twice as far back as those of the pass before."""
    distance, places = 1, np.arange(x.shape[axis])
    while distance < len(places):
        x, distance = add(x, take(x, axis, np.where(places < distance, ZERO, places - distance))), 2 * distance
    return x


def _truncated(x: Tensor) -> Tensor:
    return multiply(elementwise("floor", elementwise("abs", x)), elementwise("sign", x))


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    """Rounding may lift a quotient to the next whole number, which the product then shows to be too large."""
    top, bottom = elementwise("abs", x), elementwise("abs", y)
    near = elementwise("round", elementwise("divide", top, bottom))
    excess = cast(elementwise("less", top, multiply(near, bottom), dtype=BOOL), FLOAT)
    return multiply(elementwise("subtract", near, excess), multiply(elementwise("sign", x), elementwise("sign", y)))


def _ranked(ranking: Tensor, x: Tensor) -> Tensor:
    """Round by round, the place of the largest element that has not been chosen yet."""
    axis, from_end = ranking.attributes.axis, bool(ranking.attributes.steps)
    count = ranking.shape[axis]
    require(count <= _MOST_RANKED, f"the chip would rank {count} elements, and can {_MOST_RANKED}; {_CUT_HERE}")
    rows = move_axis(x if ranking.op == "arg_max" else multiply(x, -1), axis, x.rank - 1)
    labels = numbers = counting(rows, rows.shape[-1])
    unchosen, least, places = rows, reduce_rows("min", rows), list[Tensor]()
    for _ in range(count):
        is_top = elementwise("equal", unchosen, reduce_rows("max", unchosen), dtype=BOOL)
        candidates = elementwise("where", is_top, labels, -1 if from_end else rows.shape[-1])
        places.append(reduce_rows("max" if from_end else "min", candidates))
        chosen = elementwise("equal", numbers, places[-1], dtype=BOOL)
        unchosen = elementwise("where", chosen, least, unchosen)
        labels = elementwise("where", chosen, rows.shape[-1], labels)
    return move_axis(concat(places, x.rank - 1), x.rank - 1, axis)
