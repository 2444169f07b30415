"""Softmax and the norms."""

import math
from collections.abc import Callable

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.reductions import mean_of
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation, axis_of
from ipubuild.frontend.operations import (
    add,
    elementwise,
    layer_norm,
    make,
    move_axis,
    multiply,
    reduce_rows,
    reshape,
    rms_norm,
)
from ipubuild.ir.graph import Op

OPERATORS = Table()


def _along_axis(of_rows: Callable[[Tensor], Tensor]) -> Translation:
    """Before opset 13, the axis and all after it count as one."""

    def translate(site: Site, x: Tensor, *, axis: int | None = None) -> Tensor:
        flattens = site.opset < 13
        axis = axis_of((1 if flattens else -1) if axis is None else axis, x.rank)
        if flattens:
            return reshape(of_rows(reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))), x.shape)
        return move_axis(of_rows(move_axis(x, axis, x.rank - 1)), x.rank - 1, axis)

    return translate


def _log_softmax(rows: Tensor) -> Tensor:
    """Not the logarithm of a softmax, which would be infinite wherever that is too small to hold."""
    shifted = elementwise("subtract", rows, reduce_rows("max", rows))
    return elementwise("subtract", shifted, elementwise("log", reduce_rows("sum", elementwise("exp", shifted))))


OPERATORS |= {
    "Softmax": _along_axis(lambda rows: make(Op.SOFTMAX, [rows], rows.shape)),
    "LogSoftmax": _along_axis(_log_softmax),
}


@OPERATORS.add("RMSNormalization")
def _rms_norm(
    site: Site, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    outer, inner = x.shape[: axis_of(axis, x.rank)], x.shape[axis:]
    rows = reshape(x, (*outer, width := math.prod(inner)))
    if scale.shape == inner:
        return reshape(rms_norm(rows, reshape(scale, [width]), epsilon), x.shape)
    return multiply(reshape(rms_norm(rows, x.draft.constant(np.ones(width, np.float32)), epsilon), x.shape), scale)


@OPERATORS.add("LayerNormalization")
def _layer_norm(
    site: Site,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    outer, inner = x.shape[: axis_of(axis, x.rank)], x.shape[axis:]
    rows = reshape(x, (*outer, width := math.prod(inner)))
    ones, zeros = (x.draft.constant(np.full(width, number, np.float32)) for number in (1, 0))
    bias = bias or reshape(zeros, inner)
    if scale.shape == bias.shape == inner:
        y = reshape(layer_norm(rows, reshape(scale, [width]), reshape(bias, [width]), epsilon), x.shape)
    else:
        y = add(multiply(reshape(layer_norm(rows, ones, zeros, epsilon), x.shape), scale), bias)
    centred = elementwise("subtract", rows, mean := mean_of(rows))
    inverse_deviation = elementwise("divide", 1, elementwise("sqrt", add(mean_of(multiply(centred, centred)), epsilon)))
    return [y, *(reshape(column, outer + (1,) * len(inner)) for column in (mean, inverse_deviation))]
