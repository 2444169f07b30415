"""Values of weights and of test inputs: given as arrays, or as a recipe for random ones."""

import math
from dataclasses import dataclass

import numpy as np

from ipubuild.arrays import Array
from ipubuild.errors import InputError
from ipubuild.graph.views import Shape
from ipubuild.target.precision import Precision

_LARGEST = {Precision.F32: float(np.finfo(np.float32).max), Precision.F16: 65504.0}
_LANES = 4
_LANE_RANGE = 2**16


@dataclass(frozen=True)
class Random:
    """Bell-shaped values that follow from the build's seed."""

    deviation: float = 1.0
    mean: float = 0.0


Data = Random | Array


def generate(recipe: Random, shape: Shape, seed: int, stream: int) -> Array:
    """The recipe's values, in F32.

    Packages store only the recipe, so this must never change. It uses the raw output of PCG64, which numpy
    keeps stable, and exact arithmetic: each value is the sum of the four 16-bit lanes of one draw.
    """
    raw = np.random.PCG64([seed, stream]).random_raw(math.prod(shape)).astype("<u8", copy=False)
    lanes = raw.view("<u2").reshape(-1, _LANES)
    total = np.zeros(len(raw), np.float32)
    for lane in range(_LANES):
        total += lanes[:, lane]
    total -= np.float32(_LANES * (_LANE_RANGE - 1) / 2)
    total *= np.float32(recipe.deviation / (_LANE_RANGE * math.sqrt(_LANES / 12)))
    total += np.float32(recipe.mean)
    return total.reshape(shape)


def require_representable(values: Array, precision: Precision, where: str) -> Array:
    """A copy of the user's values as F16 or F32, unless the chip would turn one into an infinity or a NaN."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {values.dtype} values; give real numbers")
    wide = values if values.dtype.kind == "f" and values.itemsize >= 4 else values.astype(np.float32)
    beyond = ~(np.abs(wide) <= _LARGEST[precision])
    if beyond.any():
        index = np.unravel_index(beyond.argmax(), values.shape)
        raise InputError(
            f"{where}{list(map(int, index))} is {values[index]}, which {precision} cannot hold; "
            f"keep values finite and within +-{_LARGEST[precision]:g}"
        )
    return np.array(values, np.float16 if values.dtype == np.float16 else np.float32, order="C")
