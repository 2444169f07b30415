"""Operators that combine the elements along some axes."""

import functools
import math
from collections.abc import Callable, Sequence

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation, axes_of
from ipubuild.frontend.operations import elementwise, make, multiply, reduce_rows, require, reshape, transpose
from ipubuild.ir.graph import Attributes

OPERATORS = Table()


@OPERATORS.add("CumSum")
def _running_sum(site: Site, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    require(not reverse, "it runs in reverse")
    (along,) = axes_of(axis, None, x.rank)
    total = make("running_sum", [x], x.shape, attributes=Attributes(axis=along))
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


OPERATORS |= {
    "ReduceMean": _reduction(mean_of),
    "ReduceSum": _reduction(functools.partial(reduce_rows, "sum")),
    "ReduceMax": _reduction(functools.partial(reduce_rows, "max")),
    "ReduceMin": _reduction(functools.partial(reduce_rows, "min")),
    "ReduceL2": _reduction(lambda rows: elementwise("sqrt", reduce_rows("sum", multiply(rows, rows)))),
}
