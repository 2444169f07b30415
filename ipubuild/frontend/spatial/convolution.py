"""A convolution is one GEMM. Its left operand is a view with a row for each window.

An input is [batch, *lengths, channels], and weights are [*sizes, channels of a group, output channels].
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import matmul, move_axis, part, require, reshape, take, transpose
from ipubuild.frontend.spatial.windows import Window, as_pixels, stored, within
from ipubuild.ir.index_runs import ZERO
from ipubuild.ir.views import show_shape
from ipubuild.support.arrays import Ints, ceil_div, round_up

PANEL = 16
"""A GEMM's operands lie in panels this wide. If channels fill them, one message carries a whole line of pixels."""
_MOST_PADDED_TAPS = 64
"""With more, padding very few channels to a panel would take too much memory."""


def convolved(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int = 1) -> Tensor:
    _require_match(x, weights, groups)
    overlap = any(window.span > window.stride for window in windows)
    if groups == 1 and (x.shape[-1] < PANEL or not overlap):
        x, weights, windows = _strides_into_channels(x, weights, windows)
    shape = (x.shape[0], *(window.positions for window in windows), weights.shape[-1])
    taps, (width, columns) = math.prod(weights.shape[:-2]), weights.shape[-2:]
    weights = reshape(weights, (taps, width, columns))
    if groups > 1:
        return reshape(_grouped(x, weights, windows, groups), shape)
    if taps > 1:
        channels = within(np.arange(_padded_width(width, taps)), width)
        x, weights = stored(take(stored(x), x.rank - 1, channels)), take(weights, 1, channels)
    rows = _window_rows(reshape(x, (*x.shape[:-1], 1, x.shape[-1])), windows)
    return reshape(matmul(as_pixels(reshape(rows, (*shape[:-1], rows.shape[-1]))), _as_matrix(weights)), shape)


def _require_match(x: Tensor, weights: Tensor, groups: int) -> None:
    require(x.size and weights.size, "its operand is empty")
    require(x.rank == weights.rank > 2, f"its input has {x.rank} axes and its weights {weights.rank}")
    width, columns = weights.shape[-2:]
    require(groups > 0 and columns % groups == 0, f"{columns} output channels cannot make {groups} groups")
    require(
        x.shape[-1] == groups * width,
        f"its input has {x.shape[-1]} channels, but its weights take {show_shape((groups, width))}",
    )


def _padded_width(width: int, taps: int) -> int:
    return int(round_up(width, PANEL)) if taps <= _MOST_PADDED_TAPS or 2 * width >= PANEL else width


def _as_matrix(weights: Tensor) -> Tensor:
    return reshape(weights, (weights.size // weights.shape[-1], weights.shape[-1]))


def _window_rows(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """From [batch, *lengths, groups, channels] to [groups, batch and positions, taps and channels]."""
    rank, (groups, width) = len(windows), x.shape[-2:]
    for axis, window in reversed(list(enumerate(windows, 1))):
        x = take(x, axis, within(window.places(), x.shape[axis]))
    x = transpose(x, (2 * rank + 1, *range(0, 2 * rank + 1, 2), *range(1, 2 * rank, 2), 2 * rank + 2))
    depth = width * math.prod(window.size for window in windows)
    return reshape(x, (groups, x.size // (groups * depth), depth))


def _strides_into_channels(
    x: Tensor, weights: Tensor, windows: Sequence[Window]
) -> tuple[Tensor, Tensor, list[Window]]:
    """The same convolution with a stride of 1: the pixels of each stride become channels of one pixel."""
    rank, unstrided = len(windows), list[Window]()
    for axis, window in reversed(list(enumerate(windows))):
        if window.stride == 1 or (window.dilation > 1 and window.size > 1):
            pixels, taps = np.arange(x.shape[1 + axis])[:, None], np.arange(window.size)[:, None]
        else:
            joined, size = min(window.stride, window.size), ceil_div(window.size, window.stride)
            pixels = window._replace(size=joined, positions=window.positions + size - 1).places().T
            taps, window = np.arange(size * joined).reshape(size, joined), Window(size, positions=window.positions)
        x = take(x, 1 + axis, within(pixels, x.shape[1 + axis]))
        weights = take(weights, axis, within(taps, weights.shape[axis]))
        unstrided.insert(0, window)
    outer, inner = range(0, 2 * rank, 2), range(1, 2 * rank + 1, 2)
    x = transpose(x, (0, *(1 + axis for axis in (*outer, *inner)), 2 * rank + 1))
    weights = transpose(weights, (*outer, *inner, 2 * rank, 2 * rank + 1))
    width = math.prod(x.shape[1 + rank :])
    weights = reshape(weights, (*weights.shape[:rank], width, weights.shape[-1]))
    return reshape(x, (*x.shape[: 1 + rank], width)), weights, unstrided


def _grouped(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """A batch of GEMMs. Narrow groups share a matrix, which has their weights along its diagonal and else zeros."""
    taps, width, columns = weights.shape
    sharing = min(max(PANEL // width, 1), groups)
    matrices, lanes = (
        ceil_div(groups, sharing),
        within(np.arange(_padded_width(sharing * width, taps)), sharing * width),
    )
    channels = np.where(lanes == ZERO, ZERO, np.arange(matrices)[:, None] * sharing * width + lanes)
    x = stored(take(stored(x), x.rank - 1, within(channels, x.shape[-1]).ravel()))
    rows = _window_rows(reshape(x, (*x.shape[:-1], *channels.shape)), windows)

    by_group = reshape(weights, (taps, width, groups, columns // groups))
    blocks = take(by_group, 2, within(np.arange(matrices * sharing), groups).reshape(matrices, sharing))
    diagonal = transpose(take(blocks, 3, _diagonal(sharing)), (2, 0, 3, 1, 4, 5))
    wide = take(reshape(diagonal, (matrices, taps, sharing * width, sharing * columns // groups)), 2, lanes)
    product = move_axis(matmul(rows, reshape(wide, (matrices, rows.shape[-1], wide.shape[-1]))), 0, 1)
    return part(reshape(product, (product.shape[0], matrices * product.shape[2])), 1, range(columns))


def _diagonal(length: int) -> Ints:
    return np.where(np.eye(length, dtype=bool), np.arange(length), ZERO)


def convolved_back(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int = 1) -> Tensor:
    """A transposed convolution. Each window's `positions` is the result's length, and `before` what is cut off it.

    An ordinary convolution gives all the results of one stride as channels, so no zero is multiplied for the gaps.
    """
    _require_match(x, weights, groups)
    rank, (width, columns), gathering = len(windows), weights.shape[-2:], list[Window]()
    for axis, window in reversed(list(enumerate(windows))):
        size, first = ceil_div(window.span, window.stride), window.before // window.stride
        offsets = np.arange(size * window.stride).reshape(size, window.stride)[::-1]
        taps = np.where(offsets % window.dilation, ZERO, offsets // window.dilation)
        weights = take(weights, axis, within(taps, window.size))
        positions = ceil_div(window.before + window.positions, window.stride) - first
        gathering.insert(0, Window(size, before=size - 1 - first, positions=positions))
    strides = [window.stride for window in windows]
    weights = reshape(weights, (*weights.shape[:-1], groups, columns // groups))
    weights = transpose(weights, (*range(0, 2 * rank + 1, 2), 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank + 2))
    weights = reshape(weights, (*weights.shape[:rank], width, math.prod(strides) * columns))
    y = convolved(x, weights, gathering, groups)

    y = reshape(y, (*y.shape[:-1], groups, *strides, columns // groups))
    pairs = ((axis, rank + 1 + axis) for axis in range(1, rank + 1))
    y = transpose(y, (0, *itertools.chain(*pairs), rank + 1, 2 * rank + 2))
    y = reshape(y, (y.shape[0], *(own.positions * n for own, n in zip(gathering, strides, strict=True)), columns))
    for axis, window in enumerate(windows, 1):
        y = take(y, axis, window.before % window.stride + np.arange(window.positions))
    return y
