"""The chip's number formats, as compiled conversions to and from F32. Rounding is to nearest, ties to even."""

import functools

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Array
from ipubuild.target.precision import FP8_LARGEST, Precision

_HALF_OVERFLOW = np.float32(65520)
"""The least value that rounds to infinity in F16."""


@functools.cache
def code_values(precision: Precision, scale: int = 0) -> Array:
    """The value of each code of a narrow format."""
    if precision is not Precision.FP8:
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    sign, exponent, mantissa = np.unravel_index(np.arange(256), (2, 16, 8))
    magnitude = (mantissa + 8 * (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 11 + scale)
    return np.where(sign, np.where(magnitude, -magnitude, np.nan), magnitude).astype(np.float32)


def encoded(values: Array, precision: Precision, scale: int) -> tuple[Array, int]:
    """The codes of F32 values, and how many were too large for the precision."""
    codes = np.empty(values.shape, f"<u{precision.size_bytes}")
    flat = np.require(values, np.float32, ("C", "W")).reshape(-1)
    return codes, write(codes.reshape(-1).view(np.uint8), precision.size_bytes, np.float32(2.0**-scale), flat)


def decoded(codes: Array, precision: Precision, scale: int) -> Array:
    return codes.view(np.float32) if precision is Precision.F32 else np.asarray(code_values(precision, scale)[codes])


@compiled(inline=True)
def _round(value: np.float32, least_exponent: int, dropped_bits: int) -> np.float32:
    # Adding 1.5 x 2^n times the value's power of two pushes just the last n bits out of F32.
    exponent = min(max(int(np.float32(value).view(np.int32)) & 0x7F800000, least_exponent + 127 << 23), 0x47800000)
    shift = np.int32(exponent + (dropped_bits << 23 | 1 << 22)).view(np.float32)
    return (value + shift) - shift


@compiled(inline=True)
def round_to_half(value: np.float32) -> np.float32:
    """The nearest F16 value, or an infinity past F16's range."""
    rounded = _round(value, -14, 13)
    return rounded * np.float32(np.inf) if abs(rounded) > np.float32(65504) else rounded


@compiled(inline=True)
def _half_code(value: np.float32) -> np.uint16:
    magnitude = abs(round_to_half(value))
    if magnitude < np.float32(2.0**-14):
        code = np.int32(magnitude * np.float32(2.0**24))
    elif magnitude < np.inf:
        code = np.int32((np.float32(magnitude).view(np.int32) - (127 - 15 << 23)) >> 13)
    else:
        code = np.int32(0x7C00 if magnitude == np.inf else 0x7E00)
    return np.uint16(code | (np.float32(value).view(np.int32) >> 16) & 0x8000)


@compiled(inline=True)
def _quarter_code(value: np.float32) -> np.uint8:
    """Large values saturate. A negative value that rounds to zero is plain zero, since 0x80 is NaN."""
    magnitude = _round(min(abs(value), np.float32(FP8_LARGEST)), -7, 20)
    if magnitude < np.float32(2.0**-7):
        code = np.int32(magnitude * np.float32(2.0**10))
    else:
        code = np.int32((np.float32(magnitude).view(np.int32) - (127 - 8 << 23)) >> 20)
    return np.uint8(0x80 if value != value else code | 0x80 * (value < 0 and code > 0))


@compiled
def read(raw: Array, size_bytes: int, table: Array, values: Array) -> None:
    """Decode the elements at the start of some bytes. `table` is from `code_values`."""
    if size_bytes == 4:
        singles = raw[: 4 * len(values)].view(np.float32)
        for index in range(len(values)):
            values[index] = singles[index]
    elif size_bytes == 2:
        codes = raw[: 2 * len(values)].view(np.uint16)
        for index in range(len(values)):
            values[index] = table[codes[index]]
    else:
        for index in range(len(values)):
            values[index] = table[raw[index]]


@compiled
def write(raw: Array, size_bytes: int, per_unit: np.float32, values: Array) -> int:
    """Encode elements, and count those that are too large: FP8 clips them, and F16 makes them infinite.

    FP8 values are multiplied by `per_unit` first.
    """
    too_large = 0
    if size_bytes == 4:
        singles = raw[: 4 * len(values)].view(np.float32)
        for index in range(len(values)):
            singles[index] = values[index]
    elif size_bytes == 2:
        codes = raw[: 2 * len(values)].view(np.uint16)
        for index in range(len(values)):
            codes[index] = _half_code(values[index])
            too_large += (abs(values[index]) >= _HALF_OVERFLOW) & (abs(values[index]) < np.float32(np.inf))
    else:
        for index in range(len(values)):
            raw[index] = _quarter_code(values[index] * per_unit)
            too_large += abs(values[index] * per_unit) > FP8_LARGEST
    return too_large
