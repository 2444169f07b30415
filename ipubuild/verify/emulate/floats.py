"""Floating point, lane by lane: arithmetic, choices, functions and casts."""

import math

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.numbers import (
    DIVIDE_BY_ZERO,
    F16,
    F16_INFINITY,
    F16_NAN,
    F32,
    INVALID,
    NAN_ON_OVERFLOW,
    checked,
    f8_operand,
    is_signalling,
    narrow,
    narrow_f8,
    operand,
    power_of_two,
    scale_of,
    widen,
)
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import lane, read_pair, signed
from ipubuild.verify.emulate.state import WORD, Context, Instruction, Reason, fail

_PAST_OVERFLOW = 200.0
"""An exponent whose power overflows F32, but not a double."""


@compiled(allocates=False)
def arithmetic(context: Context, instruction: Instruction, b: int, c: int) -> int:
    operation, bits = instruction.operation, instruction.bits
    result = 0
    for index in range(instruction.lanes):
        left, right = operand(context, lane(b, index, bits), bits), operand(context, lane(c, index, bits), bits)
        if operation == Op.ADD:
            exact = left + right
        elif operation == Op.SUB:
            exact = left - right
        else:
            exact = left * right if operation == Op.MUL else abs(left) + abs(right)
        result |= narrow(context, checked(context, exact, left, right), bits) << index * bits
    return result


@compiled(allocates=False)
def choice(context: Context, instruction: Instruction, b: int, c: int) -> int:
    operation, bits = instruction.operation, instruction.bits
    sign = 1 << bits - 1
    result = 0
    for index in range(instruction.lanes):
        left, right = lane(b, index, bits), lane(c, index, bits)
        if operation == Op.MAX or operation == Op.MIN:
            code = _extreme(context, left, right, bits, operation == Op.MAX)
        elif operation == Op.ABSMAX:
            code = _extreme(context, left & ~sign, right & ~sign, bits, operation == Op.ABSMAX)
        elif operation == Op.CLAMP:
            code = _clamp(context, left, c, bits)
        else:
            holds = _compare(context, operation, widen(context, left, bits), widen(context, right, bits))
            code = (2 * sign - 1) * holds
        result |= code << index * bits
    return result


@compiled(allocates=False)
def _extreme(context: Context, left_code: int, right_code: int, bits: int, is_max: bool) -> int:
    left, right = widen(context, left_code, bits), widen(context, right_code, bits)
    if is_signalling(left_code, bits) or is_signalling(right_code, bits):
        return _chosen(context, math.nan, bits)
    takes_right = math.isnan(left) or (_is_below(left, right) if is_max else _is_below(right, left))
    return _chosen(context, right if takes_right else left, bits)


@compiled(allocates=False)
def _is_below(left: float, right: float) -> bool:
    """With -0 below +0."""
    return left < right or (left == right and math.copysign(1.0, left) < math.copysign(1.0, right))


@compiled(allocates=False)
def _chosen(context: Context, value: float, bits: int) -> int:
    """The code of a value that was not computed, so that an F16 infinity survives."""
    if bits == 16 and math.isinf(value):
        return F16_INFINITY | 0x8000 * (value < 0)
    return narrow(context, value, bits)


@compiled(allocates=False)
def _clamp(context: Context, code: int, bounds: int, bits: int) -> int:
    value, mask = widen(context, code, bits), (1 << bits) - 1
    low, high = widen(context, bounds & mask, bits), widen(context, bounds >> bits & mask, bits)
    if math.isnan(value) or math.isnan(low) or math.isnan(high):
        return _chosen(context, math.nan, bits)
    return _chosen(context, high if value > high else low if _is_below(value, low) else value, bits)


@compiled(allocates=False)
def _compare(context: Context, operation: int, left: float, right: float) -> bool:
    context.raised |= INVALID * (math.isnan(left) or math.isnan(right))
    if operation == Op.CMPEQ:
        return left == right
    if operation == Op.CMPNE:
        return left != right
    if operation == Op.CMPLT:
        return left < right
    if operation == Op.CMPLE:
        return left <= right
    return left > right if operation == Op.CMPGT else left >= right


@compiled(allocates=False)
def across(context: Context, instruction: Instruction, b: int) -> int:
    """Joins each two F16 lanes."""
    result, is_max = 0, instruction.operation == Op.MAXC
    for index in range(instruction.lanes >> 1):
        left, right = lane(b, 2 * index, F16), lane(b, 2 * index + 1, F16)
        if is_max:
            result |= _extreme(context, left, right, F16, is_max) << 16 * index
        else:
            result |= narrow(context, operand(context, left, F16) + operand(context, right, F16), F32) << 32 * index
    return result


@compiled(allocates=False)
def function(context: Context, instruction: Instruction, b: int, c: int) -> int:
    operation, bits = instruction.operation, instruction.bits
    result, all_zero = 0, True
    for index in range(instruction.lanes):
        value = operand(context, lane(b, index, bits), bits)
        all_zero &= value == 0
        if operation == Op.DIV:
            exact = _divide(context, value, operand(context, c, bits))
        elif operation == Op.INT:
            exact = _whole(context, value, c & 7)
        else:
            exact = checked(context, _apply(context, operation, value), value, value)
        if bits == 16 and exact == -math.inf:  # The logarithm of zero.
            code = F16_NAN if context.csr[Csr.FP_CTL.value] & NAN_ON_OVERFLOW else 0x8000 | F16_INFINITY - 1
        else:
            code = narrow(context, exact, bits)
        result |= code << index * bits
    if all_zero and (operation == Op.EXP or operation == Op.EXP2):
        context.slots = 1
    elif bits == 16 and operation != Op.TANH:  # The first n of a launch take 19n / 8 slots together.
        context.slots = (19 * (context.slow_functions + 1) >> 3) - (19 * context.slow_functions >> 3)
        context.slow_functions += 1
    return result


@compiled(allocates=False)
def _apply(context: Context, operation: int, value: float) -> float:
    if operation == Op.TANH:
        return math.tanh(value)
    if operation == Op.EXP or operation == Op.EXP2:
        exponent = _PAST_OVERFLOW if _PAST_OVERFLOW < value < math.inf else value
        return math.exp(exponent) if operation == Op.EXP else float(np.exp2(exponent))
    if operation == Op.SIGM:
        return float(np.divide(1.0, 1.0 + math.exp(-value)))
    if operation == Op.SQRT:
        return math.sqrt(value)
    if operation == Op.OOX or operation == Op.OORX:
        return _divide(context, 1.0, value if operation == Op.OOX else math.sqrt(value))
    context.raised |= DIVIDE_BY_ZERO * (value == 0)
    return math.log(value) if operation == Op.LN else float(np.log2(value))


@compiled(allocates=False)
def _divide(context: Context, dividend: float, divisor: float) -> float:
    context.raised |= DIVIDE_BY_ZERO * (divisor == 0 and dividend != 0 and math.isfinite(dividend))
    return checked(context, np.divide(dividend, divisor), dividend, divisor)


@compiled(allocates=False)
def _whole(context: Context, value: float, rounding: int) -> float:
    if rounding > 4:
        fail(context, Reason.UNKNOWN_ROUNDING)
    if rounding == 1:
        return float(np.ceil(value))
    if rounding == 2:
        return float(np.floor(value))
    if rounding == 3:
        return float(np.trunc(value))
    return float(np.trunc(value + math.copysign(0.5, value)) if rounding == 4 else np.rint(value))


@compiled(allocates=False)
def cast(context: Context, instruction: Instruction, b: int) -> int:
    operation, bits, lanes = instruction.operation, instruction.bits, instruction.lanes
    if bits == 32 and operation != Op.TOF16 and operation != Op.SUFROMUI:
        return _integer_cast(context, operation, b)
    result_bits = 32 if operation == Op.TOF32 else 16 if operation == Op.TOF16 else 8 if operation == Op.TOF8 else bits
    is_143, scale = context.csr[Csr.FP_NFMT.value] >> 1 & 1, scale_of(context)
    result = 0
    for index in range(lanes):
        code = lane(b if index * bits < 64 else read_pair(context, instruction.values[1] + 2), index, bits)
        if operation == Op.SUFROMUI:
            value = (code + 0.5) * power_of_two(-bits) - 0.5
        else:
            value = f8_operand(context, code, is_143) * scale if bits == 8 else widen(context, code, bits)
        code = narrow_f8(context, value * scale, is_143) if result_bits == 8 else narrow(context, value, result_bits)
        result |= code << index * result_bits
    return result * 0x00010001 if lanes * result_bits == 16 else result


@compiled(allocates=False)
def _integer_cast(context: Context, operation: int, b: int) -> int:
    if operation == Op.FROMI32 or operation == Op.FROMUI32:
        return narrow(context, float(signed(b) if operation == Op.FROMI32 else b), F32)
    least = -(1 << 31) if operation == Op.TOI32 else 0
    whole = np.rint(widen(context, b, F32))
    if least <= whole <= least + WORD:
        return int(whole)
    context.raised |= INVALID
    return least
