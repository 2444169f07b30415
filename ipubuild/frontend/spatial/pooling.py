"""Pools of [batch, *lengths, channels], one axis after another.

A short window is an elementwise expression of its taps, each of which is a view. A long one is a row to reduce.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import add, elementwise, move_axis, multiply, reduce_rows, require, reshape, take
from ipubuild.frontend.spatial.resampling import scaled_along
from ipubuild.frontend.spatial.windows import Window, stored, within
from ipubuild.ir.index_runs import ZERO
from ipubuild.support.arrays import Bools, Ints

_MOST_TAPS = 7
"""What one elementwise kernel can read."""


def max_pooled(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """Padding takes no part: in its place, a window reads one of its real elements again."""
    x = _pooled_operand(x, windows)
    for axis, window in enumerate(windows, 1):
        places = window.places()
        real = _real_taps(places, x.shape[axis])
        indices = np.where(real, places, places[real.argmax(axis=0), np.arange(window.positions)])
        if _is_short(window):
            x = functools.reduce(functools.partial(elementwise, "maximum"), (take(x, axis, tap) for tap in indices))
        else:
            x = _reduced("max", x, axis, indices)
    return x


def average_pooled(x: Tensor, windows: Sequence[Window], counted_ends: Sequence[int] | None = None) -> Tensor:
    """With `counted_ends`, padding counts as zeros up to that index of each axis. Otherwise it does not count."""
    x = _pooled_operand(x, windows)
    for axis, window in enumerate(windows, 1):
        places, length = window.places(), x.shape[axis]
        counted = _real_taps(places, length) if counted_ends is None else places < counted_ends[axis - 1]
        if _is_short(window):  # Each tap is scaled first, so that no sum can overflow.
            x = functools.reduce(add, (multiply(take(x, axis, tap), 1 / window.size) for tap in within(places, length)))
        else:
            x = _reduced("mean", x, axis, within(places, length))
        x = scaled_along(x, axis, window.size / counted.sum(axis=0))
    return x


def _pooled_operand(x: Tensor, windows: Sequence[Window]) -> Tensor:
    require(x.is_float, "the chip does not pool integers")
    require(x.rank == len(windows) + 2, f"its input has {x.rank} axes, so its window needs {x.rank - 2}")
    return stored(x)


def _real_taps(places: Ints, length: int) -> Bools:
    real: Bools = within(places, length) != ZERO
    require(real.any(axis=0).all(), "a window holds nothing but padding; pad by less than the window's size")
    return real


def _is_short(window: Window) -> bool:
    return window.size == 1 or (window.size <= _MOST_TAPS and window.positions > 1)


def _reduced(op: str, x: Tensor, axis: int, indices: Ints) -> Tensor:
    rows = move_axis(take(x, axis, indices.T), axis + 1, x.rank)
    return reshape(reduce_rows(op, rows), rows.shape[:-1])
