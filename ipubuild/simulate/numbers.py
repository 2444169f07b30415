"""The chip's number formats, as compiled conversions to and from F32. Rounding is to nearest, ties to even."""

from typing import Any

import numpy as np

from ipubuild.arrays import Array
from ipubuild.engine.jit import compiled
from ipubuild.target.precision import Precision

DTYPES: dict[Precision, np.dtype[Any]] = {Precision.F32: np.dtype("<f4"), Precision.F16: np.dtype("<f2")}

HALF_VALUES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""The value of each F16 code."""


@compiled(inline=True)
def round_to_half(value: np.float32) -> np.float32:
    """The nearest F16 value, or an infinity past F16's range."""
    # Adding 1.5 x 2^13 times the value's power of two pushes out of F32 just the bits that F16 lacks.
    exponent = min(max(int(np.float32(value).view(np.int32)) & 0x7F800000, 0x38800000), 0x47800000)
    shift = np.int32(exponent + 0x06C00000).view(np.float32)
    rounded = (value + shift) - shift
    return rounded * np.float32(np.inf) if abs(rounded) > np.float32(65504) else rounded


@compiled(inline=True)
def half_code(value: np.float32) -> np.uint16:
    rounded = round_to_half(value)
    magnitude = abs(rounded)
    if magnitude < np.float32(2.0**-14):
        code = np.int32(magnitude * np.float32(2.0**24))
    elif magnitude < np.inf:
        code = np.int32((np.float32(magnitude).view(np.int32) - 0x38000000) >> 13)
    else:
        code = np.int32(0x7C00 if magnitude == np.inf else 0x7E00)
    return np.uint16(code | (np.float32(value).view(np.int32) >> 16) & 0x8000)


@compiled
def read(raw: Array, size_bytes: int, halves: Array, values: Array) -> None:
    """Decode the elements at the start of some bytes. `halves` is `HALF_VALUES`."""
    if size_bytes == 4:
        singles = raw[: 4 * len(values)].view(np.float32)
        for index in range(len(values)):
            values[index] = singles[index]
    else:
        codes = raw[: 2 * len(values)].view(np.uint16)
        for index in range(len(values)):
            values[index] = halves[codes[index]]


@compiled
def write(raw: Array, size_bytes: int, values: Array) -> None:
    if size_bytes == 4:
        singles = raw[: 4 * len(values)].view(np.float32)
        for index in range(len(values)):
            singles[index] = values[index]
    else:
        codes = raw[: 2 * len(values)].view(np.uint16)
        for index in range(len(values)):
            codes[index] = half_code(values[index])
