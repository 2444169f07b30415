"""Pad and Resize.

`Resize` with `align_corners` and a scale that gives no whole length is refused, because ONNX's tests and onnxruntime
disagree about it. So is an `AveragePool` with `count_include_pad` whose dilated window overhangs the padding.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipubuild.frontend.draft import Tensor, UnsupportedError
from ipubuild.frontend.onnx.operators.table import Site, Table, axis_of, integers
from ipubuild.frontend.operations import elementwise, require, require_foldable, take
from ipubuild.frontend.spatial.resampling import along, cubic, interpolated, linear, padded
from ipubuild.frontend.spatial.windows import channels_first, channels_last, stored
from ipubuild.support.arrays import Array

OPERATORS = Table()

_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_CROP = "tf_crop_and_resize"


@OPERATORS.add("Pad")
def _pad(
    site: Site,
    x: Tensor,
    pads: Tensor,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    listed, amounts = range(x.rank) if axes is None else integers(axes, "axes"), integers(pads, "pads")
    require(len(amounts) == 2 * len(listed), f"it needs {2 * len(listed)} pads")
    for axis, before, after in zip(listed, amounts, amounts[len(listed) :], strict=False):
        x = padded(x, axis_of(axis, x.rank), before, after, mode, fill if fill and fill.size else None)
    return x


class _Resized(NamedTuple):
    """One axis."""

    axis: int
    old: int
    new: int
    scale: np.float32
    start: float
    end: float
    """The part to crop, from 0 to 1."""

    def coordinates(self, mode: str) -> Array:
        """Where each new element lies among the old. In F32, so that ties fall as they do in onnxruntime."""
        at, last = np.arange(self.new, dtype=np.float32), self.old - 1
        centres: Array = (at + 0.5) / self.scale
        match mode:
            case "half_pixel":
                return centres - 0.5
            case "pytorch_half_pixel":
                return (centres - 0.5) * (self.new > 1)
            case "half_pixel_symmetric":
                offset = self.old / 2 * (1 - self.new / (self.scale * self.old))
                return np.asarray(offset + (np.arange(self.new) + 0.5) / self.scale - 0.5, np.float32)
            case "tf_half_pixel_for_nn":
                return centres
            case "asymmetric":
                return at / self.scale
            case "align_corners":
                return at * last / max(self.new - 1, 1)
            case "tf_crop_and_resize" if self.new == 1:
                return at + (self.start + self.end) * last / 2
            case "tf_crop_and_resize":
                return self.start * last + at * (self.end - self.start) * last / (self.new - 1)
        raise UnsupportedError(f"there is no coordinate_transformation_mode {mode!r}")


def _numbers(tensor: Tensor | None, what: str) -> list[float]:
    if tensor is None or not tensor.size:
        return []
    if tensor.value is None:
        raise UnsupportedError(f"its {what} must be known when compiling, and depend on an input's values")
    return list(map(float, tensor.value.flat))


def _scales_and_lengths(old: Array, scales: list[float], sizes: list[float], policy: str) -> tuple[Array, Array]:
    require(sorted((len(scales), len(sizes))) == [0, len(old)], f"it needs either {len(old)} scales or as many sizes")
    require(policy in ("stretch", "not_larger", "not_smaller"), f"there is no keep_aspect_ratio_policy {policy!r}")
    factors: Array = np.array(scales, np.float32) if scales else np.array(sizes, np.float32) / old
    if scales:
        return factors, np.floor(factors * old)
    if policy == "stretch":
        return factors, np.array(sizes)
    factors[:] = factors.min() if policy == "not_larger" else factors.max()
    return factors, np.floor(factors * old + 0.5)


@OPERATORS.add("Resize")
def _resize(
    site: Site,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    placing, listed = coordinate_transformation_mode, [axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    require(mode in ("nearest", "linear", "cubic"), f"there is no mode {mode!r}")
    require(nearest_mode in _ROUNDINGS, f"there is no nearest_mode {nearest_mode!r}")
    old, given = np.array(x.shape, np.float32)[listed], _numbers(scales, "scales")
    factors, new = _scales_and_lengths(old, given, _numbers(sizes, "sizes"), keep_aspect_ratio_policy)
    require(x.size and (new > 0).all(), "it is empty, and the chip holds no empty tensors")
    require_foldable(tuple(map(int, new)), [x])
    require(
        not given or placing != "align_corners" or np.allclose(factors * old, new),
        "ONNX and onnxruntime disagree on align_corners where a scale gives no whole length; give sizes instead",
    )
    crops = np.reshape((placing == _CROP and _numbers(roi, "roi")) or [0] * len(old) + [1] * len(old), (2, len(old)))
    every = map(_Resized, listed, map(int, old), map(int, new), factors, *crops.tolist())
    changed = [one for one in every if (float(one.scale), one.start, one.end) != (1, 0, 1)]

    turned = mode != "nearest" and bool(changed) and min(one.axis for one in changed) > 1
    y, kernel = stored(channels_last(x)) if turned else x, functools.partial(cubic, slope=cubic_coeff_a)
    for one in changed:
        at, axis = one.coordinates(placing), one.axis - turned
        if mode == "nearest":
            y = take(y, axis, _ROUNDINGS[nearest_mode](at).astype(np.int64).clip(0, one.old - 1))
        else:
            stretch = max(1 / float(one.scale), 1) if antialias else 1
            y = interpolated(
                y, axis, at, linear if mode == "linear" else kernel, stretch, inside_only=bool(exclude_outside)
            )
    y = channels_first(y) if turned else y
    return _extrapolated(y, changed, extrapolation_value) if placing == _CROP else y


def _extrapolated(y: Tensor, changed: Sequence[_Resized], value: float) -> Tensor:
    """What a crop takes from beyond the edges is a constant."""
    for one in changed:
        at = one.coordinates(_CROP)
        if (outside := (at < 0) | (at > one.old - 1)).any():
            y = elementwise("where", y.draft.constant(along(outside, one.axis, y.rank)), value, y)
    return y
