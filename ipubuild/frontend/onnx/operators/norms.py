"""Softmax and the norms."""

import math

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.reductions import mean_of
from ipubuild.frontend.onnx.operators.table import Site, Table, axis_of
from ipubuild.frontend.operations import add, elementwise, layer_norm, make, move_axis, multiply, reshape
from ipubuild.ir.graph import Op

OPERATORS = Table()


@OPERATORS.add("Softmax")
def _softmax(site: Site, x: Tensor, *, axis: int | None = None) -> Tensor:
    flattens = site.opset < 13
    axis = axis_of((1 if flattens else -1) if axis is None else axis, x.rank)
    if flattens:
        rows = reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
        return reshape(make(Op.SOFTMAX, [rows], rows.shape), x.shape)
    rows = move_axis(x, axis, x.rank - 1)
    return move_axis(make(Op.SOFTMAX, [rows], rows.shape), x.rank - 1, axis)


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
