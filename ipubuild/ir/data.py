"""Values of weights and of test inputs: given as arrays, or as a recipe for random ones."""

import functools
import math
import numbers
from dataclasses import dataclass

import numpy as np

from ipubuild.ir.graph import TensorType
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import FP8_LARGEST, Precision

_LANES = 4
_LANE_RANGE = 2**16
_CHUNK = 2**15
"""Draws at a time, so that they stay in the processor's cache."""


@dataclass(frozen=True)
class Random:
    """Bell-shaped values that follow from the build's seed."""

    deviation: float = 1.0
    mean: float = 0.0

    def __post_init__(self) -> None:
        if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in (self.deviation, self.mean)):
            raise InputError(f"{self}: give it a finite deviation and mean")


@dataclass(frozen=True)
class RandomStream(Random):
    """A tensor's random values. They do not depend on where its node is, so passes may move that."""

    stream: int = 0


Data = RandomStream | Array


def generate(recipe: Random, tensor: TensorType, seed: int, stream: int, skip: int = 0) -> Array:
    """The recipe's values after the first `skip`, as F32 numbers that the tensor's precision holds exactly.

    Packages store only the recipe, so this must never change. It uses the raw output of PCG64, which numpy
    keeps stable, and exact arithmetic: each value comes from the sum of the four 16-bit lanes of one draw.
    """
    bits, count = np.random.PCG64([seed, stream]).advance(skip), math.prod(tensor.shape)
    if count <= _LANES * _LANE_RANGE:
        return _value(recipe, tensor, _lane_sums(bits, count)).reshape(tensor.shape)
    # Rounding is slow, so a large tensor looks its values up among all that there can be.
    values, table = np.empty(count, np.float32), _all_values(recipe, tensor)
    for chunk in np.split(values, range(_CHUNK, count, _CHUNK)):
        table.take(_lane_sums(bits, len(chunk)), out=chunk, mode="wrap")
    return values.reshape(tensor.shape)


def _lane_sums(bits: "np.random.PCG64", count: int) -> Array:
    draws = bits.random_raw(count)
    pairs = (draws & 0x0000FFFF0000FFFF) + (draws >> 16 & 0x0000FFFF0000FFFF)
    return np.asarray((pairs + (pairs << 32) >> 32).view(np.int64))


def _value(recipe: Random, tensor: TensorType, sums: Array) -> Array:
    centred = sums - _LANES * (_LANE_RANGE - 1) / 2
    return rounded(centred * (recipe.deviation / (_LANE_RANGE * math.sqrt(_LANES / 12))) + recipe.mean, tensor)


@functools.lru_cache(16)
def _all_values(recipe: Random, tensor: TensorType) -> Array:
    return _value(recipe, tensor, np.arange(_LANES * _LANE_RANGE))


def rounded(values: Array, tensor: TensorType) -> Array:
    """The nearest values of a tensor's precision, as F32."""
    values = np.asarray(values, np.float32)
    if tensor.precision is Precision.FP8:
        import ml_dtypes

        unit = np.float32(2.0**tensor.scale)
        codes = np.clip(values / unit, -FP8_LARGEST, FP8_LARGEST).astype(ml_dtypes.float8_e4m3fnuz)
        return np.asarray(codes.astype(np.float32) * unit)
    return values.astype(np.float16).astype(np.float32) if tensor.precision is Precision.F16 else values


def as_array(values: object, where: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{where} is not a rectangular array; give rows of equal length") from None


def require_representable(values: Array, precision: Precision, where: str) -> Array:
    """A copy of the user's values as F16 or F32, unless the chip would turn one into an infinity or a NaN."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {values.dtype} values; give real numbers")
    wide = values if values.dtype.kind == "f" and values.itemsize >= 4 else values.astype(np.float32)
    largest = float(np.finfo(np.float16 if precision is Precision.F16 else np.float32).max)  # FP8 clips instead.
    beyond = ~(np.abs(wide) <= largest)
    if beyond.any():
        index = np.unravel_index(beyond.argmax(), values.shape)
        suits_f32 = precision is Precision.F16 and abs(wide[index]) <= np.finfo(np.float32).max
        raise InputError(
            f"{where}{list(map(int, index))} is {values[index]}, which {precision} cannot hold; "
            f"keep values finite and within +-{largest:g}{', or build with this tensor in f32' * bool(suits_f32)}"
        )
    return np.array(values, np.float16 if values.dtype == np.float16 else np.float32, order="C")


def stored_as(values: Array, precision: Precision, name: str) -> Array:
    """A trained weight as a package keeps it: in F32 for F32, and else in F16."""
    dtype = np.float32 if precision is Precision.F32 else np.float16
    kept = Precision.F32 if precision is Precision.F32 else Precision.F16
    return require_representable(values, kept, f"weight {name}").astype(dtype, copy=False)
