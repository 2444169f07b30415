"""The accumulators, apart from the AMP: sums into them, and the chains that shift through them."""

import math
from typing import Any

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.numbers import (
    F16,
    F32,
    OVERFLOW,
    bits_of,
    checked,
    f16_operand,
    narrow,
    operand,
    single_of,
    to_single,
)
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import lane, read, read_pair
from ipubuild.verify.emulate.state import WORD, Context, Instruction, Reason, fail

EVEN: Any = np.int64(0)
ODD: Any = np.int64(1)
SET_UNITS = 8


@compiled(allocates=False)
def add_to(context: Context, unit: int, value: float) -> None:
    """The value is rounded to F32 first. An overflow is flagged only when it is read out."""
    total = to_single(value) + context.accumulators[EVEN, unit]
    context.accumulators[EVEN, unit] = to_single(np.float64(total))


@compiled(allocates=False)
def product(context: Context, left: float, right: float) -> float:
    return checked(context, left * right, left, right)


@compiled(allocates=False)
def read_out(context: Context, chain: int, unit: int, bits: int) -> int:
    """Two neighbours, as two lanes."""
    result = 0
    for index in range(2):
        value = np.float64(context.accumulators[chain, unit + index])
        context.raised |= OVERFLOW * math.isinf(value)
        result |= narrow(context, value, bits) << index * bits
    return result


@compiled(allocates=False)
def shift(context: Context, chain: int, first: int, low: float, high: float) -> None:
    """Move a chain of eight down two places, and take two values in at its end."""
    accumulators, chain, first = context.accumulators, chain & 1, first & 8
    for unit in range(first, first + SET_UNITS - 2):
        accumulators[chain, unit] = accumulators[chain, unit + 2]
    accumulators[chain, first + SET_UNITS - 2] = low
    accumulators[chain, first + SET_UNITS - 1] = high


@compiled(allocates=False)
def shift_in(context: Context, chain: int, first: int, lanes: int, bits: int) -> None:
    low, high = operand(context, lanes & (1 << bits) - 1, bits), operand(context, lanes >> bits & (1 << bits) - 1, bits)
    shift(context, chain, first, low, high)


@compiled(allocates=False)
def accumulate(context: Context, instruction: Instruction, b: int) -> None:
    operation, bits = instruction.operation, instruction.bits
    a = read(context, instruction.kinds[0], instruction.values[0])
    if operation == Op.CMAC:
        for unit in range(instruction.lanes >> 1):
            add_to(context, unit, _dot(context, a >> 32 * unit, b >> 32 * unit))
        return
    for unit in range(4 if operation == Op.AOP else instruction.lanes):
        source = a if unit * bits < 64 or operation == Op.AOP else read_pair(context, instruction.values[0] + 2)
        value = operand(context, lane(source, unit, bits), bits)
        if operation == Op.ABSACC:
            value = abs(value)
            context.accumulators[EVEN, unit] = abs(context.accumulators[EVEN, unit])
        elif operation == Op.SQACC:
            value *= value
        elif operation != Op.ACC:
            factor = lane(b, unit >> 1 if operation == Op.AOP else unit, bits)
            value = product(context, value, operand(context, factor, bits))
        add_to(context, unit, value)


@compiled(allocates=False)
def _dot(context: Context, left: int, right: int) -> float:
    """Of two pairs of F16."""
    low = f16_operand(context, left) * f16_operand(context, right)
    return low + f16_operand(context, left >> 16) * f16_operand(context, right >> 16)


@compiled(allocates=False)
def chain(context: Context, instruction: Instruction, b: int, c: int) -> int:
    operation, bits = instruction.operation, instruction.bits
    if operation == Op.ISTACC or operation == Op.STACC:
        return _transpose(context, instruction, b, c)
    if operation == Op.GINA:
        if c > 3:
            fail(context, Reason.UNKNOWN_CHAIN)
        result = read_out(context, c & 1, (c & 2) * 4, bits)
        shift_in(context, c & 1, (c & 2) * 4, b, bits)
        return result
    result, factors = 0, context.csr[Csr.TAS.value]
    for pair in range(instruction.lanes >> 1):
        result |= read_out(context, EVEN, 2 * pair, bits) << 32 * pair
    for unit in range(instruction.lanes):
        left, right = lane(b, unit, bits), lane(c, unit, bits)
        if operation == Op.MIX:
            context.accumulators[EVEN, unit] = _dot(context, factors, left | right << 16)
        elif operation == Op.AXPY:
            context.accumulators[EVEN, unit] = operand(context, right, F32)
            add_to(context, unit, product(context, operand(context, factors, F32), operand(context, left, F32)))
    return result


@compiled(allocates=False)
def _transpose(context: Context, instruction: Instruction, b: int, c: int) -> int:
    """Moves raw bits."""
    accumulators, takes_in = context.accumulators, instruction.operation == Op.ISTACC
    phase = (instruction.values[3] if takes_in else b) & 1
    source = ODD if takes_in or phase else EVEN
    result: int = bits_of(accumulators[source, 0]) | bits_of(accumulators[source, 1]) << 32
    for unit in range(2 - 2 * phase if takes_in else 6 - 2 * phase):
        accumulators[ODD, unit] = accumulators[source, unit + 2]
    for index in range(4 * takes_in):
        accumulators[EVEN, 2 * index + phase] = single_of((lane(b, index, F16) | lane(c, index, F16) << 16) & WORD)
    return result
