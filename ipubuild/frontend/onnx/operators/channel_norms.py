"""Norms of [batch, channels, ...] whose parameters go by channel."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import add, elementwise, multiply, require, reshape, take
from ipubuild.frontend.spatial.norms import standardized
from ipubuild.ir.graph import Op

OPERATORS = Table()
_SCALES_BY_CHANNEL_OPSET = 21
"""Before it, a GroupNormalization has one scale for each group."""


def _by_channel(vector: Tensor, x: Tensor) -> Tensor:
    channels = x.shape[1] if x.rank > 1 else 1
    require(vector.shape == (channels,), f"its parameters must be vectors of {channels} numbers, one for each channel")
    return reshape(vector, (channels, *[1] * (x.rank - 2)))


def _affine(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Exporters write a GroupNorm as an InstanceNorm with ones and zeros."""
    scale, bias = _by_channel(scale, x), _by_channel(bias, x)
    x = x if scale.value is not None and (scale.value == 1).all() else multiply(x, scale)
    return x if bias.value is not None and not bias.value.any() else add(x, bias)


@OPERATORS.add("BatchNormalization")
def _batch_norm(
    site: Site,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    """`passes/batch_norm.py` knows this spelling."""
    require(not training_mode and site.output_count == 1, "it is in training mode; export the model after eval()")
    factor = elementwise("divide", scale, elementwise("sqrt", add(variance, epsilon)))
    centred = elementwise("subtract", x, _by_channel(mean, x))
    return add(elementwise(Op.MULTIPLY, centred, _by_channel(factor, x)), _by_channel(bias, x))


@OPERATORS.add("InstanceNormalization")
def _instance_norm(site: Site, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return _affine(standardized(x, x.shape[1], epsilon), scale, bias)


@OPERATORS.add("GroupNormalization")
def _group_norm(
    site: Site, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    normed = standardized(x, num_groups, epsilon)
    if site.opset < _SCALES_BY_CHANNEL_OPSET and scale.shape == bias.shape == (num_groups,):
        group_of_channel = np.arange(num_groups).repeat(x.shape[1] // num_groups)
        scale, bias = take(scale, 0, group_of_channel), take(bias, 0, group_of_channel)
    return _affine(normed, scale, bias)
