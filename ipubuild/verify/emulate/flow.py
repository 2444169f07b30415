"""Branches, `rpt`, launches, exits and the local sync."""

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import UPPER_CSRS, Csr
from ipubuild.target.instructions.encodings import BUNDLE_BIT
from ipubuild.target.memory import SRAM_START
from ipubuild.verify.emulate.csrs import ADDRESS, get, put, random_word
from ipubuild.verify.emulate.memory import is_executable, order_workers, word_at
from ipubuild.verify.emulate.numbers import F32_NAN
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import signed, write_m
from ipubuild.verify.emulate.state import SUPERVISOR, WORKERS, Context, Instruction, Reason, Records, TileState, fail

PIPELINE_CYCLES = 6
"""What the supervisor loses to a stall, a taken branch or a control register."""
_LOCAL_SYNC = 2
_SYNC_CYCLES, _CYCLES_AFTER_EXIT = 12, 13
_WORKER_BASE, _VERTEX_BASE = 12, 13
"""The $m registers that show them."""


@compiled(allocates=False)
def branch(tile: TileState, context: Context, instruction: Instruction, a: int, b: int) -> None:
    operation = instruction.operation
    target = a if operation == Op.BR or operation == Op.BRI else b
    is_supervisor = context.number == SUPERVISOR
    if not is_executable(target) and not (is_supervisor and target == tile.until):
        context.detail = target
        fail(context, Reason.BAD_PC)
        return
    if operation == Op.CALL:
        write_m(context, instruction.values[0], context.next_pc)
    elif operation == Op.BRNZDEC:
        write_m(context, instruction.values[0], a - 1)
    if not _holds(operation, a):
        return
    context.next_pc = target
    if is_supervisor:
        context.slots = PIPELINE_CYCLES
    elif target & 4 and word_at(tile, target) & BUNDLE_BIT:
        context.slots = max(context.slots, 2)


@compiled(allocates=False)
def _holds(operation: int, value: int) -> bool:
    if operation == Op.BRZ or operation == Op.EXITZ:
        return value == 0
    if operation == Op.BRNZ or operation == Op.BRNZDEC or operation == Op.EXITNZ:
        return value != 0
    if operation == Op.BRNEG or operation == Op.EXITNEG:
        return signed(value) < 0
    if operation == Op.BRPOS or operation == Op.EXITPOS:
        return signed(value) >= 0
    return True


@compiled(allocates=False)
def leave(tile: TileState, supervisor: Context, worker: Context, operation: int, a: int) -> None:
    worker.is_active = 0
    tile.active_workers -= 1
    supervisor.csr[Csr.SSR.value] &= _holds(operation, a)
    if tile.is_syncing:
        supervisor.due = max(supervisor.due, tile.cycle + _CYCLES_AFTER_EXIT)
        _end_sync_if_idle(tile)


@compiled(allocates=False)
def _end_sync_if_idle(tile: TileState) -> None:
    if tile.active_workers == 0:
        tile.is_syncing = 0
        order_workers(tile)


@compiled(allocates=False)
def control(tile: TileState, contexts: Records, context: Context, instruction: Instruction, a: int, b: int) -> int:
    """Returns what the first operand becomes, if it is written."""
    operation = instruction.operation
    if operation == Op.RPT:
        _repeat(context, a & 0xFFFF, b + 1)
    elif operation == Op.RUN or operation == Op.RUNALL:
        _launch(tile, contexts, instruction, a, b)
    elif operation == Op.SYNC and a == _LOCAL_SYNC:
        context.slots, tile.is_syncing = _SYNC_CYCLES, 1
        _end_sync_if_idle(tile)
    elif operation == Op.SYNC or operation == Op.TRAP:
        fail(context, Reason.EXCHANGE if operation == Op.SYNC else Reason.TRAP)
    elif operation == Op.URAND32 or operation == Op.URAND64:
        word = random_word(context)
        random_word(context)  # A draw is two words.
        return word
    else:
        if context.number == SUPERVISOR:
            context.slots = PIPELINE_CYCLES
        if operation == Op.GET or operation == Op.UGET:
            return get(tile, contexts, context, b + UPPER_CSRS * instruction.is_aux)
        put(tile, contexts, context, a + UPPER_CSRS * instruction.is_aux, b)
    return 0


@compiled(allocates=False)
def _repeat(context: Context, count: int, bundles: int) -> None:
    first, end = context.next_pc, context.next_pc + 8 * bundles
    if first & 7 or not is_executable(end):
        fail(context, Reason.BAD_RPT_BODY)
        return
    context.csr[Csr.REPEAT_COUNT.value] = count
    context.csr[Csr.REPEAT_FIRST.value], context.csr[Csr.REPEAT_END.value] = first, end
    if count == 0:
        context.next_pc = end


@compiled(allocates=False)
def _launch(tile: TileState, contexts: Records, instruction: Instruction, entry: int, base: int) -> None:
    supervisor, step = contexts[SUPERVISOR], 4 * instruction.values[2]
    if base & 3 or not is_executable(entry):
        fail(supervisor, Reason.BAD_LAUNCH)
    elif instruction.operation == Op.RUN:
        number = 0
        while contexts[number].is_active:  # One is free, or the supervisor would have no slot.
            number += 1
        _start(tile, supervisor, contexts[number], entry, base + step + SRAM_START)
    elif tile.active_workers:
        fail(supervisor, Reason.WORKER_ACTIVE)
    else:
        for number in range(WORKERS):
            _start(tile, supervisor, contexts[number], entry, base + step * number)


@compiled(allocates=False)
def _start(tile: TileState, supervisor: Context, worker: Context, entry: int, vertex_base: int) -> None:
    tile.active_workers += 1
    tile.has_launched = 1
    worker.is_active, worker.pc, worker.due, worker.slow_functions = 1, entry, tile.cycle + 1, 0
    csr, initial = worker.csr, supervisor.csr
    csr[Csr.WSR.value] = worker.number
    csr[Csr.VERTEX_BASE.value] = worker.m[_VERTEX_BASE] = vertex_base & ADDRESS
    csr[Csr.WORKER_BASE.value] = worker.m[_WORKER_BASE] = initial[Csr.WORKER0_BASE.value + worker.number]
    csr[Csr.FP_STS.value] = 0
    csr[Csr.FP_CTL.value] = initial[Csr.FP_ICTL.value]
    csr[Csr.FP_NFMT.value] = initial[Csr.FP_INFMT.value]
    csr[Csr.FP_SCL.value] = initial[Csr.FP_ISCL.value]
    csr[Csr.TAS.value] = F32_NAN  # It is undefined, so a kernel that relies on it should get no right answer.
