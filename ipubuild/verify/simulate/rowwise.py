"""What the rowwise kernels compute. Statistics are F32.

Each kernel gets the calls of one shape: their operands' positions by call, then their arguments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.kernels import F32, Variant
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.support.arrays import Array, Ints
from ipubuild.verify.simulate.elementwise import matrices
from ipubuild.verify.simulate.sram import Sram


class Moments(NamedTuple):
    mean: Array
    variance: Array
    """With the epsilon added."""


def _softmax(x: Array) -> Any:
    exponentials = np.exp(x - x.max(axis=2, keepdims=True))
    return exponentials * (1 / exponentials.sum(axis=2, keepdims=True))


NORMS: dict[str, Callable[..., Any]] = {
    "layer_norm": lambda x, moments, scale, bias: (x - moments.mean) / np.sqrt(moments.variance) * scale + bias,
    "rms_norm": lambda x, moments, scale: x / np.sqrt(moments.variance + moments.mean**2) * scale,
}
WHOLE_ROWS: dict[str, Callable[[Array], Any]] = {
    "softmax": _softmax,
    "sum": lambda x: np.add.reduce(x, axis=2, keepdims=True),
    "mean": lambda x: np.add.reduce(x, axis=2, keepdims=True) / np.float32(x.shape[2]),
    "max": lambda x: np.maximum.reduce(x, axis=2, keepdims=True),
    "min": lambda x: np.minimum.reduce(x, axis=2, keepdims=True),
}


def whole(sram: Sram, variant: Variant, at: Ints, rows: int, width: int, stride: int) -> None:
    x = matrices(sram, variant, at, rows, stride)[..., :width]
    if variant.operator in NORMS:
        mean, deviations = _moments(sram, x)
        result = _normalized(sram, variant, at, x, mean, deviations / width)
    else:
        result = WHOLE_ROWS[variant.operator](x)
        sram.count_infinities(result, np.abs(x).max(axis=2, keepdims=True))
    _put(sram, variant, at, result, ROW_GRAIN if variant.name == "row_reduce" else stride)


def moments(sram: Sram, variant: Variant, at: Ints, rows: int, width: int, stride: int) -> None:
    x = matrices(sram, variant, at, rows, stride)[..., :width]
    sram.store(at[:, 0], 2 * rows, F32, np.concatenate(_moments(sram, x), axis=2))


def apply_moments(sram: Sram, variant: Variant, at: Ints, rows: int, width: int, parts: int, stride: int) -> None:
    means, deviations = np.split(sram.load(at[:, -1], 2 * parts * rows, F32).reshape(-1, parts, rows, 2), 2, axis=3)
    mean = means.mean(axis=1)
    variance = (deviations / width + (means - mean[:, None]) ** 2).mean(axis=1)
    sram.count_infinities(variance, deviations.max(axis=1))
    x = matrices(sram, variant, at, rows, stride)[..., :width]
    _put(sram, variant, at, _normalized(sram, variant, at[:, :-1], x, mean, variance), stride)


def _moments(sram: Sram, x: Array) -> tuple[Array, Array]:
    """Each row's mean, and the sum of its squared deviations."""
    mean = x.mean(axis=2, keepdims=True)
    deviations = ((x - mean) ** 2).sum(axis=2, keepdims=True)
    sram.count_infinities(deviations, mean)
    return mean, deviations


def _normalized(sram: Sram, variant: Variant, at: Ints, x: Array, mean: Array, variance: Array) -> Any:
    """The norm's vectors are the last operands in `at`."""
    width, positions = x.shape[2], at.T[len(at.T) - variant.vectors :]
    vectors = [sram.load(position, width, variant.precision).reshape(-1, 1, width) for position in positions]
    return NORMS[variant.operator](x, Moments(mean, variance + np.float32(variant.epsilon)), *vectors)


def _put(sram: Sram, variant: Variant, at: Ints, result: Array, stride: int) -> None:
    padded = np.pad(result, ((0, 0), (0, 0), (0, stride - result.shape[2])))
    sram.store(at[:, 0], padded[0].size, variant.result, padded, variant.scale)
