"""The chip's number formats. Values are held as doubles, and flags are raised in the context."""

import math
from typing import Any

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
_F16_FRACTION: Any = np.int64(10)
_F16_BIAS: Any = np.int64(15)
_LEAST_F32 = np.float32(2.0**-126)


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
def widen(context: Context, code: int, bits: int) -> float:
    """An F32 or F16 lane, for the few instructions that respect an F16 infinity."""
    if bits == 32:
        context.raised |= INVALID * is_signalling(code, bits)
        return float(np.float64(to_single(np.float64(single_of(code)))))
    if code & 0x7FFF < F16_INFINITY:
        magnitude = _magnitude(code & 0x7FFF, _F16_FRACTION, _F16_BIAS)
    else:
        context.raised |= INVALID * is_signalling(code, bits)
        magnitude = math.nan if code & 0x3FF else math.inf
    return magnitude * (1 - (code >> 14 & 2))


@compiled(allocates=False)
def operand(context: Context, code: int, bits: int) -> float:
    """An F32 or F16 lane, for arithmetic, which takes an F16 infinity as a signalling NaN."""
    if bits == 16 and code & 0x7FFF == F16_INFINITY:
        context.raised |= INVALID
        return math.nan
    return widen(context, code, bits)


@compiled(allocates=False)
def widen_f8(context: Context, code: int, is_143: int) -> float:
    if code == F8_NAN:
        context.raised |= INVALID
        return math.nan
    return _magnitude(code & 0x7F, 2 + is_143, 16 >> is_143) * (1 - (code >> 6 & 2))


@compiled(allocates=False)
def _magnitude(code: int, fraction_bits: int, bias: int) -> float:
    exponent = max(code >> fraction_bits, 1)
    significand = code - (exponent - 1 << fraction_bits)
    return float(significand * power_of_two(exponent - bias - fraction_bits))


@compiled(allocates=False)
def _nearest_code(magnitude: float, fraction_bits: int, bias: int) -> int:
    """Ties go to even. The code may be past the format's largest."""
    exponent = max((np.float64(magnitude).view(np.int64) >> 52) - 1023 + bias, 1)
    significand = int(np.rint(magnitude * power_of_two(bias + fraction_bits - exponent)))
    return int(significand + (exponent - 1 << fraction_bits))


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
    if not math.isfinite(value):
        context.raised |= INVALID * math.isinf(value)
        return F16_NAN
    code = _nearest_code(abs(value), _F16_FRACTION, _F16_BIAS)
    if code >= F16_INFINITY and _overflows_to_nan(context):
        return F16_NAN
    return min(code, F16_INFINITY - 1) | int(np.float64(value).view(np.int64) >> 48 & 0x8000)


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
