"""The cycle loop: whose turn it is, what it fetches, and when it is next due."""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Ints
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.encodings import BUNDLE_BIT
from ipubuild.verify.emulate.decode import CACHE_ENTRIES, decode
from ipubuild.verify.emulate.flow import PIPELINE_CYCLES
from ipubuild.verify.emulate.memory import is_executable, word_at
from ipubuild.verify.emulate.operations import Family
from ipubuild.verify.emulate.pipelines import run_aux, run_main
from ipubuild.verify.emulate.registers import GENERAL_M, write
from ipubuild.verify.emulate.state import SUPERVISOR, WORKERS, Context, Instruction, Reason, Records, TileState, fail

_SCATTER = 0x9E3779B97F4A7C1


@compiled(allocates=False)
def run(tiles: Records, all_contexts: Records, chosen: Ints, forms: Records, cache: Records, deadline: int) -> None:
    """Run the chosen tiles one after another, up to the first that faults.

    Each runs until its supervisor is due at `until` with no worker active, or a context has a reason to stop.
    """
    for number in chosen:
        tile, contexts = tiles[number], all_contexts[number]
        supervisor = contexts[SUPERVISOR]
        while True:
            if tile.active_workers == 0:
                tile.cycle = max(tile.cycle, supervisor.due)
                if supervisor.pc == tile.until:
                    break
            context = contexts[np.uint64(tile.cycle) % np.uint64(WORKERS)]
            if not context.is_active:
                context = supervisor
            is_held = context.number == SUPERVISOR and (tile.is_syncing or supervisor.pc == tile.until)
            if context.due <= tile.cycle and not is_held:
                if tile.cycle >= deadline:
                    fail(context, Reason.OUT_OF_CYCLES)
                else:
                    _issue(tile, contexts, context, forms, cache)
                if context.reason == Reason.EXCHANGE:
                    break
                if context.reason:
                    return
            tile.cycle += 1


@compiled(inline=True, allocates=False)
def _issue(tile: TileState, contexts: Records, context: Context, forms: Records, cache: Records) -> None:
    if not _can_fetch(context, context.pc):
        return
    first = last = cache[_fetch(tile, context.pc, forms, cache)]
    is_bundle = first.word & BUNDLE_BIT != 0 and context.number != SUPERVISOR
    if is_bundle:
        if not _can_fetch(context, context.pc + 4):
            return
        last = cache[_fetch(tile, context.pc + 4, forms, cache)]
    is_usual = is_bundle and first.is_usual_half and last.is_usual_half and last.is_aux > first.is_aux
    if not is_usual and not _is_legal(context, first, last, is_bundle):
        return
    if context.number == SUPERVISOR and _stalls(tile, context, first):
        return
    was_repeating = context.csr[Csr.REPEAT_COUNT.value] > 0
    context.next_pc, context.slots, context.raised = context.pc + 4 + 4 * is_bundle, last.slots, 0
    result = run_aux(tile, contexts, context, last) if last.is_aux else 0
    if not first.is_aux:
        context.slots = max(context.slots, first.slots)
        run_main(tile, contexts, context, first)
    if last.is_aux and last.writes:
        write(context, last.kinds[0], last.values[0], result)
    # After the accesses, whose faults come first.
    if first.problem == Reason.DESTINATION_TWICE:
        fail(context, Reason.DESTINATION_TWICE)
    elif is_bundle and first.writes & last.writes:
        fail(context, Reason.SHARED_DESTINATION)
    _retire(tile, context, was_repeating)


@compiled(allocates=False)
def _can_fetch(context: Context, address: int) -> bool:
    if is_executable(address):
        return True
    context.detail = address
    return fail(context, Reason.BAD_PC)


@compiled(inline=True, allocates=False)
def _fetch(tile: TileState, address: int, forms: Records, cache: Records) -> int:
    """Where in the cache the instruction is.

    That goes by the word, since tiles hold one kernel at different addresses. Neighbouring words use different halves
    of the cache, so that one half of a bundle never displaces the other.
    """
    word = word_at(tile, address)
    entry = (word * _SCATTER >> 32 << 1 | address >> 2 & 1) & CACHE_ENTRIES - 1
    if cache[entry].word != word:
        decode(word, forms, cache, entry)
    return entry


@compiled(allocates=False)
def _is_legal(context: Context, first: Instruction, last: Instruction, is_bundle: bool) -> bool:
    if first.problem == Reason.NO_INSTRUCTION or last.problem == Reason.NO_INSTRUCTION:
        return fail(context, Reason.NO_INSTRUCTION)
    if context.number == SUPERVISOR:
        if not first.for_supervisor or (first.word & BUNDLE_BIT and first.family != Family.EXCHANGE):
            return fail(context, Reason.WRONG_CONTEXT)
    elif not first.for_workers:
        return fail(context, Reason.WRONG_CONTEXT)
    if is_bundle and (first.is_aux or not last.is_aux or not last.word & BUNDLE_BIT):
        return fail(context, Reason.BAD_BUNDLE)
    if context.csr[Csr.REPEAT_COUNT.value] and not (is_bundle and first.fits_rpt and last.fits_rpt):
        return fail(context, Reason.NOT_IN_RPT)
    if first.problem == Reason.ABSENT_REGISTER or last.problem == Reason.ABSENT_REGISTER:
        return fail(context, Reason.ABSENT_REGISTER)
    return True


@compiled(allocates=False)
def _stalls(tile: TileState, supervisor: Context, instruction: Instruction) -> bool:
    """Whether it reads a register too soon after a write. If not, it issues now, and its own writes are noted."""
    for number in range(GENERAL_M):
        if instruction.reads >> number & 1 and supervisor.ready[number] > tile.cycle:
            supervisor.due = tile.cycle + PIPELINE_CYCLES
            return True
    for number in range(GENERAL_M):
        if instruction.writes >> number & 1:
            supervisor.ready[number] = tile.cycle + PIPELINE_CYCLES
    return False


@compiled(allocates=False)
def _retire(tile: TileState, context: Context, was_repeating: bool) -> None:
    csr = context.csr
    csr[Csr.FP_STS.value] |= context.raised
    if context.raised & csr[Csr.FP_CTL.value]:
        fail(context, Reason.FLOAT_TRAP)
    if context.reason:
        return
    if was_repeating and context.next_pc == csr[Csr.REPEAT_END.value]:
        csr[Csr.REPEAT_COUNT.value] -= 1
        if csr[Csr.REPEAT_COUNT.value]:
            context.next_pc = csr[Csr.REPEAT_FIRST.value]
    context.pc = context.next_pc
    context.due = tile.cycle + context.slots * (1 if context.number == SUPERVISOR else WORKERS)
