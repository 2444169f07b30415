"""Running one instruction in the main pipeline or the aux one."""

from ipubuild.engine.jit import compiled
from ipubuild.verify.emulate.accesses import access, load_weights, pace
from ipubuild.verify.emulate.accumulators import accumulate, chain
from ipubuild.verify.emulate.amp import amp
from ipubuild.verify.emulate.floats import across, arithmetic, cast, choice, function
from ipubuild.verify.emulate.flow import branch, control, leave
from ipubuild.verify.emulate.integers import bitwise, integer
from ipubuild.verify.emulate.operations import Family
from ipubuild.verify.emulate.registers import read, write_m
from ipubuild.verify.emulate.state import SUPERVISOR, Context, Instruction, Reason, Records, TileState, fail


@compiled(inline=True, allocates=False)
def run_main(tile: TileState, contexts: Records, context: Context, instruction: Instruction) -> None:
    family, kinds, values = instruction.family, instruction.kinds, instruction.values
    if family == Family.PACE:
        pace(tile, context, instruction)
    elif family == Family.ACCESS:
        access(tile, context, instruction)
    elif family == Family.WEIGHTS:
        load_weights(tile, context, instruction)
    else:
        a, b = read(context, kinds[0], values[0]), read(context, kinds[1], values[1])
        if family == Family.INTEGER:
            write_m(context, values[0], integer(instruction.operation, a, b, read(context, kinds[2], values[2])))
        elif family == Family.BITS:
            write_m(context, values[0], bitwise(instruction, b, read(context, kinds[2], values[2])))
        elif family == Family.BRANCH:
            branch(tile, context, instruction, a, b)
        elif family == Family.EXIT:
            leave(tile, contexts[SUPERVISOR], context, instruction.operation, a)
        elif family == Family.CONTROL:
            result = control(tile, contexts, context, instruction, a, b)
            if instruction.writes:
                write_m(context, values[0], result)
        else:
            fail(context, Reason.EXCHANGE if family == Family.EXCHANGE else Reason.NOT_MODELLED)


@compiled(inline=True, allocates=False)
def run_aux(tile: TileState, contexts: Records, context: Context, instruction: Instruction) -> int:
    """Returns the result unwritten, since the other half of a bundle must still see the old value."""
    family, kinds, values = instruction.family, instruction.kinds, instruction.values
    b, c = read(context, kinds[1], values[1]), read(context, kinds[2], values[2])
    result = 0
    if family == Family.AMP:
        result = amp(tile, context, instruction, b, c)
    elif family == Family.BITS:
        result = bitwise(instruction, b, c)
    elif family == Family.ARITHMETIC:
        result = arithmetic(context, instruction, b, c)
    elif family == Family.CHOICE:
        result = choice(context, instruction, b, c)
    elif family == Family.ACROSS:
        result = across(context, instruction, b)
    elif family == Family.FUNCTION:
        result = function(context, instruction, b, c)
    elif family == Family.CAST:
        result = cast(context, instruction, b)
    elif family == Family.CHAIN:
        result = chain(context, instruction, b, c)
    elif family == Family.SUM:
        accumulate(context, instruction, b)
    elif family == Family.CONTROL:
        result = control(tile, contexts, context, instruction, values[0], b)
    else:
        fail(context, Reason.NOT_MODELLED)
    return result
