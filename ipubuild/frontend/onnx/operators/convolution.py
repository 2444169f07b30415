"""Convolutions and pools."""

import math
from collections.abc import Sequence

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation
from ipubuild.frontend.operations import add, move_axis, reduce_rows, require, reshape, transpose
from ipubuild.frontend.spatial.convolution import convolved, convolved_back
from ipubuild.frontend.spatial.pooling import average_pooled, max_pooled
from ipubuild.frontend.spatial.windows import Window, as_pixels, channels_first, channels_last, windows_of
from ipubuild.ir.graph import Op
from ipubuild.support.arrays import ceil_div

OPERATORS = Table()
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")

Padding = tuple[int, int]
"""Before an axis, and after it."""


def _given_padding(x: Tensor, windows: Sequence[Window], auto_pad: str, pads: Sequence[int]) -> list[Padding]:
    rank = len(windows)
    require(x.rank == rank + 2 > 2, f"its input has {x.rank} axes and its window {rank}, which must be 2 fewer")
    require(auto_pad in _AUTO_PADS, f"there is no auto_pad {auto_pad!r}")
    require(len(pads) in (0, 2 * rank) and min(pads, default=0) >= 0, f"it needs {2 * rank} pads, each from 0 up")
    return list(zip(pads[:rank], pads[rank:], strict=True)) if pads and auto_pad == "NOTSET" else [(0, 0)] * rank


def _halves(total: int, auto_pad: str) -> Padding:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def _padding(x: Tensor, windows: Sequence[Window], auto_pad: str, pads: Sequence[int]) -> list[Padding]:
    given = _given_padding(x, windows, auto_pad, pads)
    if not auto_pad.startswith("SAME"):
        return given
    return [
        _halves(max((ceil_div(length, window.stride) - 1) * window.stride + window.span - length, 0), auto_pad)
        for length, window in zip(x.shape[2:], windows, strict=True)
    ]


def _placed(x: Tensor, windows: Sequence[Window], padding: Sequence[Padding], ceil_mode: int = 0) -> list[Window]:
    axes = zip(windows, x.shape[2:], padding, strict=True)
    return [window.over(length, *ends, ceil=bool(ceil_mode)) for window, length, ends in axes]


def _kernel_of(weights: Tensor, kernel_shape: Sequence[int]) -> Sequence[int]:
    require(tuple(kernel_shape) in ((), weights.shape[2:]), "its kernel_shape is not that of its weights")
    return weights.shape[2:]


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    require(bias is None or bias.shape == y.shape[-1:], f"its bias must be a vector of {y.shape[-1]} numbers")
    return channels_first(y if bias is None else add(as_pixels(y), bias), y.shape[1:-1])


@OPERATORS.add("Conv")
def _convolution(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_of(_kernel_of(weights, kernel_shape), strides, dilations)
    windows = _placed(x, windows, _padding(x, windows, auto_pad, pads))
    return _with_bias(convolved(channels_last(x), transpose(weights, (*range(2, x.rank), 1, 0)), windows, group), bias)


@OPERATORS.add("ConvTranspose")
def _transposed_convolution(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_of(_kernel_of(weights, kernel_shape), strides, dilations)
    for axis, (before, after) in enumerate(_given_padding(x, windows, auto_pad, pads)):
        window, length = windows[axis], x.shape[2 + axis]
        whole = (length - 1) * window.stride + window.span + (output_padding[axis] if output_padding else 0)
        wanted = whole - before - after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - len(windows)] if output_shape else min(length * window.stride, whole)
            before, _ = _halves(max(whole - wanted, 0), auto_pad)
        require(wanted > 0, "its pads leave nothing of the result")
        windows[axis] = window._replace(before=before, positions=wanted)
    channels, columns, *sizes = weights.shape
    require(group > 0 and channels % group == 0, f"{channels} channels cannot make {group} groups")
    by_group = move_axis(reshape(weights, (group, channels // group, columns, math.prod(sizes))), 3, 0)
    weights = reshape(move_axis(by_group, 1, 2), (*sizes, channels // group, group * columns))
    return _with_bias(convolved_back(channels_last(x), weights, windows, group), bias)


@OPERATORS.add("MaxPool")
def _max_pool(
    site: Site,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: int = 0,
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_of(kernel_shape, strides, dilations)
    windows = _placed(x, windows, _padding(x, windows, auto_pad, pads), ceil_mode)
    # A Pad with minus infinity, which F16 does not hold, is the pool's own padding.
    while x.op == Op.CONCAT and (axis := x.attributes.axis - 2) >= 0 and sum(map(_can_win, x.operands)) == 1:
        real = next(filter(_can_win, x.operands))
        before = sum(part.shape[2 + axis] for part in x.operands[: x.operands.index(real)])
        x, windows[axis] = real, windows[axis]._replace(before=windows[axis].before + before)
    return channels_first(max_pooled(channels_last(x), windows))


def _can_win(x: Tensor) -> bool:
    return x.value is None or bool(x.value.max() > np.finfo(np.float32).min)


@OPERATORS.add("AveragePool")
def _average_pool(
    site: Site,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_of(kernel_shape, strides, dilations)
    padding = _padding(x, windows, auto_pad, pads)
    ends = [length + after for length, (_, after) in zip(x.shape[2:], padding, strict=True)]
    windows = _placed(x, windows, padding, ceil_mode)
    overhang = (window.dilation > 1 and window.places().max() >= end for window, end in zip(windows, ends, strict=True))
    require(
        not (count_include_pad and any(overhang)),
        "ONNX and onnxruntime disagree on the divisor of a dilated window that overhangs the padding; "
        "turn off ceil_mode or count_include_pad",
    )
    return channels_first(average_pooled(channels_last(x), windows, ends if count_include_pad else None))


def _global_pool(op: str) -> Translation:
    def pool(site: Site, x: Tensor) -> Tensor:
        require(x.rank > 2 and x.size, "its operand needs a batch, channels and pixels")
        rows = reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
        return reshape(reduce_rows(op, rows), x.shape[:2] + (1,) * (x.rank - 2))

    return pool


OPERATORS |= {"GlobalAveragePool": _global_pool("mean"), "GlobalMaxPool": _global_pool("max")}
