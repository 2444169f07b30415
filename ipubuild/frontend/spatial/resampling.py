"""Padding and resizing, along any one axis."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import (
    add,
    broadcast,
    concat,
    multiply,
    part,
    require,
    require_foldable,
    reshape,
    take,
    with_length,
)
from ipubuild.frontend.spatial.windows import within
from ipubuild.support.arrays import Array

PAD_MODES = ("constant", "edge", "reflect", "wrap")
_NEGLIGIBLE = 2.0**-14
"""A weight this small is the rounding error of a zero."""


def padded(x: Tensor, axis: int, before: int, after: int, mode: str = "constant", fill: Tensor | None = None) -> Tensor:
    """A negative amount cuts elements off. The constant is `fill`, or zero."""
    require(mode in PAD_MODES, f"there is no mode {mode!r}; choose {', '.join(PAD_MODES)}")
    length = x.shape[axis]
    require(before + length + after > 0, f"it cuts off all {length} elements of an axis")
    require_foldable(with_length(x.shape, axis, before + length + after), [x])
    places = np.arange(-before, length + after)
    kept = range(length)[max(-before, 0) : max(length + after, 0)]
    widths = int((places < 0).sum()), int((places >= length).sum())
    if mode != "constant":
        require(kept, f"it cuts off all {length} elements of an axis")
        pad: Any = np.pad
        return take(x, axis, pad(kept, widths, mode))
    if fill is None or fill.scalar == 0:
        return take(x, axis, within(places, length))
    first, last = (broadcast(reshape(fill, ()), with_length(x.shape, axis, width)) for width in widths)
    return concat([first, part(x, axis, kept), last], axis)


def linear(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - distance, 0))


def cubic(distance: Array, slope: float) -> Array:
    """Keys' kernel, which has `slope` at a distance of 1."""
    near = ((slope + 2) * distance - slope - 3) * distance**2 + 1
    far = slope * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far * (distance < 2)))


def interpolated(
    x: Tensor,
    axis: int,
    coordinates: Array,
    kernel: Callable[[Array], Array] = linear,
    stretch: float = 1,
    *,
    inside_only: bool = False,
) -> Tensor:
    """The values at fractional indices, each a weighted sum of its neighbours. The ends repeat, unless `inside_only`.

    `kernel` gives a neighbour's weight by its distance, in units of `stretch`. It is zero from 2 on.
    """
    require(x.is_float, "the chip does not interpolate integers")
    reach, last = math.ceil(2 * stretch), x.shape[axis] - 1
    places = np.floor(coordinates).astype(np.int64) + np.arange(1 - reach, 1 + reach)[:, None]
    weights = kernel(np.abs(places - coordinates) / stretch)
    if inside_only:
        weights = np.where((places >= 0) & (places <= last), weights, 0)
    weights = np.where(np.abs(weights) > _NEGLIGIBLE, weights, 0)
    weights /= np.maximum(weights.sum(axis=0), _NEGLIGIBLE)
    taps = [(take(x, axis, tap.clip(0, last)), own) for tap, own in zip(places, weights, strict=True) if own.any()]
    return functools.reduce(add, (scaled_along(tap, axis, own) for tap, own in taps))


def scaled_along(x: Tensor, axis: int, factors: Array) -> Tensor:
    if (factors == factors[0]).all():
        return multiply(x, float(factors[0]))
    return multiply(x, x.draft.constant(along(factors.astype(np.float32), axis, x.rank)))


def along(vector: Array, axis: int, rank: int) -> Array:
    """Shaped to broadcast over the other axes."""
    return vector.reshape(with_length((1,) * rank, axis, len(vector)))
