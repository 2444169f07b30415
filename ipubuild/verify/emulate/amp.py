"""The matrix unit, with four engines."""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.accumulators import EVEN, ODD, SET_UNITS, add_to, product, read_out, shift, shift_in
from ipubuild.verify.emulate.numbers import F16, F16_OVERFLOW, F32, f8_operand, f16_code, f16_operand, operand, scale_of
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import lane
from ipubuild.verify.emulate.state import Context, Instruction, Reason, TileState, fail

_BOTH_143 = 3
_COARSE = 1.5 * 2.0**44
"""Adding this and taking it away rounds a product to a multiple of 2^-8."""


@compiled(allocates=False)
def amp(tile: TileState, context: Context, instruction: Instruction, b: int, c: int) -> int:
    operation, bits = instruction.operation, instruction.bits
    phase = tile.amp_phases[bits >> 5, instruction.values[3]]
    if phase < 0 or tile.weights_were_changed:
        fail(context, Reason.BAD_AMP_IMMEDIATE if phase < 0 else Reason.WEIGHTS_IN_USE)
        return 0
    tile.amp_was_used = 1
    weight_format = bits + (context.csr[Csr.FP_NFMT.value] & 1)
    if tile.factor_format != weight_format:
        tile.factor_format = weight_format
        _read_weights(tile, context, bits)
    if bits == 32:
        return _step_f32(tile, context, operation, phase, b, c)
    units = 2 * SET_UNITS if operation == Op.HIHOV4AMP else SET_UNITS
    if phase == 0:
        _swap_chains(context, 0, units)
    context.raised |= tile.factor_flags[phase & 7, 0]
    if operation == Op.HIHOV4AMP:
        context.raised |= tile.factor_flags[phase & 7, 1]
        result = _pass_f16(context, 0, c) | _pass_f16(context, SET_UNITS, c >> 32) << 32
    else:
        result = read_out(context, ODD, 0, F32 if operation == Op.SISOAMP else F16)
        shift_in(context, ODD, 0, c, F16 if operation == Op.HIHOAMP else F32)
    if bits == 16:
        _add_dots(tile, context, 4 * phase, _f16_lanes(context, b), 1.0, units, True)
        return result
    lanes = _f8_lanes(context, b) + _f8_lanes(context, b >> 32)
    if context.csr[Csr.FP_NFMT.value] == _BOTH_143:
        _add_dots(tile, context, 8 * phase, lanes, scale_of(context), units, False)
    else:
        _add_dots(tile, context, 8 * phase, lanes, scale_of(context), units, True)
    return result


@compiled(allocates=False)
def _swap_chains(context: Context, first: int, units: int) -> None:
    """In phase 0 the finished sums trade places with the partial sums that have been waiting."""
    accumulators = context.accumulators
    for offset in range(units):
        unit = (first & 8) + offset
        accumulators[EVEN, unit], accumulators[ODD, unit] = accumulators[ODD, unit], accumulators[EVEN, unit]


@compiled(allocates=False)
def _pass_f16(context: Context, first: int, partials: int) -> int:
    """Two results leave a set, and two partial sums enter it."""
    low, high = np.float64(context.accumulators[ODD, first]), np.float64(context.accumulators[ODD, first + 1])
    if abs(low) < F16_OVERFLOW and abs(high) < F16_OVERFLOW:  # The usual case, for speed.
        result = f16_code(low) | f16_code(high) << 16
    else:
        result = read_out(context, ODD, first, F16)
    shift(context, ODD, first, f16_operand(context, partials), f16_operand(context, partials >> 16))
    return result


@compiled(inline=True, allocates=False)
def _f16_lanes(context: Context, b: int) -> tuple[float, ...]:
    return (
        f16_operand(context, b),
        f16_operand(context, b >> 16),
        f16_operand(context, b >> 32),
        f16_operand(context, b >> 48),
    )


@compiled(inline=True, allocates=False)
def _f8_lanes(context: Context, b: int) -> tuple[float, ...]:
    """The lowest four."""
    is_143 = context.csr[Csr.FP_NFMT.value] >> 1
    return (
        f8_operand(context, b, is_143),
        f8_operand(context, b >> 8, is_143),
        f8_operand(context, b >> 16, is_143),
        f8_operand(context, b >> 24, is_143),
    )


@compiled(allocates=False)
def _step_f32(tile: TileState, context: Context, operation: int, phase: int, b: int, c: int) -> int:
    """With two sets, the second is one slot behind, and multiplies the last slot's b."""
    result, has_two_sets = 0, operation == Op.SISOV2AMP
    for number in range(1 + has_two_sets):
        first, own_phase = number * SET_UNITS, phase - number & 7
        context.raised |= tile.factor_flags[own_phase, number]
        if own_phase == 0:
            _swap_chains(context, first, SET_UNITS)
        if own_phase & 1 == 0 or not has_two_sets:
            result = read_out(context, ODD, first, F32)
        if own_phase & 1 == 0:
            shift_in(context, ODD, first, c, F32)
        value = operand(context, context.csr[Csr.TAS.value] if number else b, F32)
        for unit in range(first, first + SET_UNITS):  # As a sum of one product, which starts from +0.
            add_to(context, unit, product(context, value, tile.factors[own_phase, unit]) + 0.0)
    if has_two_sets:
        context.csr[Csr.TAS.value] = b
    return result


@compiled(allocates=False)
def _add_dots(
    tile: TileState, context: Context, row: int, lanes: tuple[float, ...], scale: float, units: int, is_wide: bool
) -> None:
    """Wide products span more bits than a double has, so their coarse and fine parts are summed apart, each exactly.

    numba compiles this for each length of `lanes` and each constant `is_wide`, so the loop over units is vectorized.
    """
    factors, accumulators = tile.factors, context.accumulators
    for unit in range(units):
        coarse = fine = 0.0
        for index in range(len(lanes)):
            exact = lanes[index] * factors[(row & 31) + index, unit]
            if is_wide:
                rounded = exact + _COARSE - _COARSE
                coarse += rounded
                fine += exact - rounded
            else:
                coarse += exact
        accumulators[EVEN, unit] += np.float32((coarse + fine) * scale)


@compiled(allocates=False)
def _read_weights(tile: TileState, context: Context, bits: int) -> None:
    """Into `factors`, with the flags that each phase raises."""
    raised, is_143 = context.raised, context.csr[Csr.FP_NFMT.value] & 1
    phases, per_phase = (8, 1) if bits == 32 else (4, 4) if bits == 16 else (4, 8)
    for phase in range(phases):
        for number in range(2):
            context.raised = 0
            for row in range(phase * per_phase, (phase + 1) * per_phase):
                for unit in range(number * SET_UNITS, (number + 1) * SET_UNITS):
                    code = lane(tile.weights[4 * unit + (row * bits >> 6) & 63], row, bits)
                    value = f8_operand(context, code, is_143) if bits == 8 else operand(context, code, bits)
                    tile.factors[row & 31, unit & 15] = value
            tile.factor_flags[phase, number] = context.raised
    context.raised = raised
