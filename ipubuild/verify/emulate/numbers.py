"""The chip's number formats. Values are held as doubles, and flags are raised in the context."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.state import Context

INVALID, DIVIDE_BY_ZERO, OVERFLOW = 1, 2, 4
NAN_ON_OVERFLOW = 1 << 20
F32_NAN, F16_NAN, F8_NAN = 0x7FD9C07E, 0x7ECE, 0x80
F16_INFINITY = 0x7C00

# As numpy's integers, since numba compiles a function anew for each Python integer that it is called with.
F32: Any = np.int64(32)
F16: Any = np.int64(16)

F16_OVERFLOW = 65520.0
_LEAST_F32 = np.float32(2.0**-126)

_F8_CODES = np.arange(256, dtype=np.uint8)
_F8_VALUES = np.stack(
    [_F8_CODES.view(kind).astype(np.float64) for kind in (ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz)]
)
"""By format, 1-5-2 and then 1-4-3, and by code."""

# By sign and exponent: the F16 value with no fraction, and what each unit of fraction adds. The top exponent is NaN.
_F16_STARTS = (np.arange(64, dtype=np.uint16) << 10).view(np.float16).astype(np.float64)
_F16_STARTS[np.isinf(_F16_STARTS)] = np.nan
_F16_STEPS = np.copysign(np.maximum(abs(_F16_STARTS), 2.0**-14), _F16_STARTS) / 1024


@compiled(allocates=False)
def power_of_two(exponent: int) -> Any:
    return np.int64(exponent + 1023 << 52).view(np.float64)


@compiled(allocates=False)
def single_of(bits: int) -> Any:
    return np.uint32(bits).view(np.float32)


@compiled(allocates=False)
def bits_of(single: Any) -> Any:
    return np.int64(np.float32(single).view(np.uint32))


@compiled(allocates=False)
def to_single(value: float) -> Any:
    """Rounded to F32, with no flag. A subnormal becomes zero."""
    single = np.float32(value)
    return single * np.float32(0) if abs(single) < _LEAST_F32 else single


@compiled(allocates=False)
def scale_of(context: Context) -> Any:
    return power_of_two(context.csr[Csr.FP_SCL.value] << 58 >> 58)


@compiled(allocates=False)
def is_signalling(code: int, bits: int) -> bool:
    if bits == 32:
        return 0x7F800000 < code & 0x7FFFFFFF < 0x7FC00000
    return F16_INFINITY < code & 0x7FFF < 0x7E00


@compiled(allocates=False)
def f16_operand(context: Context, lanes: int) -> float:
    """The lowest lane, for arithmetic, which takes an infinity as a signalling NaN."""
    value: float = _F16_STARTS[lanes >> 10 & 63] + _F16_STEPS[lanes >> 10 & 63] * (lanes & 0x3FF)
    if lanes & 0x7E00 == F16_INFINITY:
        context.raised |= INVALID
    return value


@compiled(allocates=False)
def f8_operand(context: Context, lanes: int, is_143: int) -> float:
    if lanes & 0xFF == F8_NAN:
        context.raised |= INVALID
    return float(_F8_VALUES[is_143 & 1, lanes & 0xFF])


@compiled(allocates=False)
def operand(context: Context, code: int, bits: int) -> float:
    """An F32 or F16 lane."""
    if bits == 16:
        return f16_operand(context, code)
    if code & 0x7FFFFFFF > 0x7F800000:  # Payloads are not kept.
        context.raised |= INVALID * is_signalling(code, bits)
        return math.nan
    return float(np.float64(to_single(np.float64(single_of(code)))))


@compiled(allocates=False)
def widen(context: Context, code: int, bits: int) -> float:
    """As `operand`, for the few instructions that respect an F16 infinity."""
    if bits == 16 and code & 0x7FFF == F16_INFINITY:
        return -math.inf if code & 0x8000 else math.inf
    return operand(context, code, bits)


@compiled(allocates=False)
def _nearest_code(magnitude: float, fraction_bits: int, bias: int) -> int:
    """Ties go to even. The code may be past the format's largest.

    Adding a power of two whose last place is the result's makes the processor round, and leaves the significand in
    the sum's low bits.
    """
    exponent = max(int(np.float64(magnitude).view(np.int64) >> 52) - 1023 + bias, 1)
    total = np.float64(magnitude + power_of_two(exponent - bias - fraction_bits + 52))
    return int((total.view(np.int64) & 0xFFFF) + (exponent - 1 << fraction_bits))


@compiled(allocates=False)
def f16_code(value: float) -> int:
    """Of a number that does not overflow."""
    return _nearest_code(abs(value), 10, 15) | int(np.float64(value).view(np.int64) >> 48 & 0x8000)


@compiled(allocates=False)
def _overflows_to_nan(context: Context) -> bool:
    to_nan = bool(context.csr[Csr.FP_CTL.value] & NAN_ON_OVERFLOW)
    context.raised |= OVERFLOW | INVALID * to_nan
    return to_nan


@compiled(allocates=False)
def narrow(context: Context, value: float, bits: int) -> int:
    """The F32 or F16 code of a result."""
    if bits == 32:
        single = to_single(value)
        if math.isinf(single) and not math.isinf(value):
            context.raised |= OVERFLOW
        return F32_NAN if math.isnan(value) else int(bits_of(single))
    if abs(value) < F16_OVERFLOW:
        return f16_code(value)
    if not math.isfinite(value):
        context.raised |= INVALID * math.isinf(value)
        return F16_NAN
    return F16_NAN if _overflows_to_nan(context) else F16_INFINITY - 1 | 0x8000 * (value < 0)


@compiled(allocates=False)
def narrow_f8(context: Context, value: float, is_143: int) -> int:
    if not math.isfinite(value):
        context.raised |= INVALID * math.isinf(value)
        return F8_NAN
    code = _nearest_code(abs(value), 2 + is_143, 16 >> is_143)
    if code >= F8_NAN and _overflows_to_nan(context):
        return F8_NAN
    return min(code, F8_NAN - 1) | 0x80 * (value < 0 and code > 0)  # There is no -0.


@compiled(allocates=False)
def checked(context: Context, result: float, left: float, right: float) -> float:
    """A NaN that is made from numbers is invalid."""
    if math.isnan(result) and not (math.isnan(left) or math.isnan(right)):
        context.raised |= INVALID
    return result
