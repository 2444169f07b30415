"""The matrix unit, with four engines."""

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.accumulators import EVEN, ODD, SET_UNITS, add_to, product, read_out, shift
from ipubuild.verify.emulate.numbers import F16, F32, operand, scale_of, widen_f8
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import lane
from ipubuild.verify.emulate.state import Context, Instruction, Reason, TileState, fail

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
    _read_weights(tile, context, bits)
    if bits == 32:
        return _step_f32(tile, context, operation, phase, b, c)
    sets = 2 if operation == Op.HIHOV4AMP else 1
    partial_bits = F32 if operation == Op.SISOAMP or operation == Op.SIHOAMP else F16
    result_bits = F32 if operation == Op.SISOAMP else F16
    result = 0
    for number in range(sets):
        context.raised |= tile.factor_flags[phase, number]
        result |= _pass_on(context, number * SET_UNITS, phase, result_bits) << 32 * number
        shift(context, ODD, number * SET_UNITS, c >> 32 * number, partial_bits)
    _add_dots(tile, context, bits, phase, b, sets * SET_UNITS)
    return result


@compiled(allocates=False)
def _pass_on(context: Context, first: int, phase: int, bits: int) -> int:
    """A set's two oldest results. In phase 0 the finished sums first trade places with the waiting partial sums."""
    accumulators = context.accumulators
    if phase == 0:
        for offset in range(SET_UNITS):
            unit = (first & 8) + offset
            accumulators[EVEN, unit], accumulators[ODD, unit] = accumulators[ODD, unit], accumulators[EVEN, unit]
    return read_out(context, ODD, first, bits)


@compiled(allocates=False)
def _step_f32(tile: TileState, context: Context, operation: int, phase: int, b: int, c: int) -> int:
    """With two sets, the second is one slot behind, and multiplies the last slot's b."""
    result, has_two_sets = 0, operation == Op.SISOV2AMP
    for number in range(1 + has_two_sets):
        first, own_phase = number * SET_UNITS, phase - number & 7
        context.raised |= tile.factor_flags[own_phase, number]
        if own_phase & 1 == 0 or not has_two_sets:
            result = _pass_on(context, first, own_phase, F32)
        if own_phase & 1 == 0:
            shift(context, ODD, first, c, F32)
        value = operand(context, context.csr[Csr.TAS.value] if number else b, F32)
        for unit in range(first, first + SET_UNITS):
            add_to(context, unit, product(context, value, tile.factors[own_phase, unit]))
    if has_two_sets:
        context.csr[Csr.TAS.value] = b
    return result


@compiled(allocates=False)
def _add_dots(tile: TileState, context: Context, bits: int, phase: int, b: int, units: int) -> None:
    """Products span more bits than a double has, so their coarse and fine parts are summed apart, each exactly."""
    dots, factors, is_143 = tile.dots, tile.factors, context.csr[Csr.FP_NFMT.value] >> 1 & 1
    lanes = 8 if bits == 8 else 4
    for unit in range(2 * SET_UNITS):
        dots[0, unit] = dots[1, unit] = 0.0
    for index in range(lanes):
        value = _value(context, lane(b, index, bits), bits, is_143)
        row = phase * lanes + index & 31
        for unit in range(2 * SET_UNITS):
            exact = value * factors[row, unit]
            coarse = exact + _COARSE - _COARSE
            dots[0, unit] += coarse
            dots[1, unit] += exact - coarse
    scale = scale_of(context) if bits == 8 else 1.0
    for unit in range(units):
        add_to(context, unit, (dots[0, unit] + dots[1, unit]) * scale)


@compiled(allocates=False)
def _value(context: Context, code: int, bits: int, is_143: int) -> float:
    return widen_f8(context, code, is_143) if bits == 8 else operand(context, code, bits)


@compiled(allocates=False)
def _read_weights(tile: TileState, context: Context, bits: int) -> None:
    """Into `factors`, unless they are there already in this format."""
    is_143 = context.csr[Csr.FP_NFMT.value] & 1
    if tile.factor_format == bits + is_143:
        return
    tile.factor_format = bits + is_143
    raised = context.raised
    phases, per_phase = (8, 1) if bits == 32 else (4, 4) if bits == 16 else (4, 8)
    for phase in range(phases):
        for number in range(2):
            context.raised = 0
            for row in range(phase * per_phase, (phase + 1) * per_phase):
                for unit in range(number * SET_UNITS, (number + 1) * SET_UNITS):
                    code = lane(tile.weights[4 * unit + (row * bits >> 6)], row, bits)
                    tile.factors[row, unit] = _value(context, code, bits, is_143)
            tile.factor_flags[phase, number] = context.raised
    context.raised = raised
