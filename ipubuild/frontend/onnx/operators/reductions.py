"""Operators that combine the elements along some axes."""

import functools
import math
from collections.abc import Callable, Sequence

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation, axes_of, axis_of
from ipubuild.frontend.operations import (
    BOOL,
    add,
    concat,
    elementwise,
    make,
    move_axis,
    multiply,
    part,
    reduce_rows,
    require,
    reshape,
    transpose,
)
from ipubuild.ir.graph import Attributes

OPERATORS = Table()


@OPERATORS.add("CumSum")
def _running_sum(site: Site, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    (along,) = axes_of(axis, None, x.rank)
    order = range(x.shape[along])[:: -1 if reverse else 1]
    total = part(make("running_sum", [part(x, along, order)], x.shape, attributes=Attributes(axis=along)), along, order)
    return elementwise("subtract", total, x) if exclusive else total


def _reduction(of_rows: Callable[[Tensor], Tensor]) -> Translation:
    def reduce(
        site: Site,
        x: Tensor,
        given: Tensor | None = None,
        *,
        axes: Sequence[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        require(x.size, "its operand is empty")
        reduced = axes_of(given, axes, x.rank) or list(range(0 if noop_with_empty_axes else x.rank))
        kept = [axis for axis in range(x.rank) if axis not in reduced]
        lengths = [x.shape[axis] for axis in kept]
        rows = reshape(transpose(x, kept + reduced), (*lengths, x.size // math.prod(lengths)))
        ones = [n if axis in kept else 1 for axis, n in enumerate(x.shape)]
        return reshape(of_rows(rows), ones if keepdims else lengths)

    return reduce


def mean_of(rows: Tensor) -> Tensor:
    require(rows.is_float, "the chip has no means of integers")
    return reduce_rows("mean", rows)


def _log_of_sum(rows: Tensor) -> Tensor:
    """By way of the mean, which fits wherever the elements do."""
    return add(elementwise("log", mean_of(rows)), math.log(rows.shape[-1]))


def _log_sum_exp(rows: Tensor) -> Tensor:
    top = reduce_rows("max", rows)
    return add(elementwise("log", reduce_rows("sum", elementwise("exp", elementwise("subtract", rows, top)))), top)


def _product(rows: Tensor) -> Tensor:
    """Half by half."""
    axis, length = rows.rank - 1, rows.shape[-1]
    if length == 1:
        return rows
    half = length // 2
    pairs = multiply(part(rows, axis, range(half)), part(rows, axis, range(half, 2 * half)))
    return _product(concat([pairs, part(rows, axis, range(2 * half, length))], axis))


def _sum_of_sizes(rows: Tensor) -> Tensor:
    return reduce_rows("sum", elementwise("abs", rows))


def _sum_of_squares(rows: Tensor) -> Tensor:
    return reduce_rows("sum", multiply(rows, rows))


def _length(rows: Tensor) -> Tensor:
    return elementwise("sqrt", _sum_of_squares(rows))


@OPERATORS.add("LpNormalization")
def _to_unit_length(site: Site, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), f"p is {p}; give 1 or 2")
    rows = move_axis(x, axis := axis_of(axis, x.rank), x.rank - 1)
    length = _length(rows) if p == 2 else _sum_of_sizes(rows)
    divisor = elementwise("where", elementwise("equal", length, 0, dtype=BOOL), 1, length)
    return move_axis(elementwise("divide", rows, divisor), x.rank - 1, axis)


OPERATORS |= {
    "ReduceMean": _reduction(mean_of),
    "ReduceSum": _reduction(functools.partial(reduce_rows, "sum")),
    "ReduceMax": _reduction(functools.partial(reduce_rows, "max")),
    "ReduceMin": _reduction(functools.partial(reduce_rows, "min")),
    "ReduceL2": _reduction(_length),
    "ReduceProd": _reduction(_product),
    "ReduceL1": _reduction(_sum_of_sizes),
    "ReduceSumSquare": _reduction(_sum_of_squares),
    "ReduceLogSum": _reduction(_log_of_sum),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
}
