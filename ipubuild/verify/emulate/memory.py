"""The rules of memory: valid addresses, element conflicts, and two contexts that write one word.

An instruction lists its accesses in its context, has them checked together, and then makes them.
"""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.target.memory import INTERLEAVED_START, SRAM_START
from ipubuild.verify.emulate.state import MEMORY_END, SUPERVISOR, WORD, Context, Reason, TileState, fail

_STANDARD_ELEMENTS = 13
_WORKER_FETCH_BYTES, SUPERVISOR_FETCH_BYTES = 16, 64
_EPOCHS = 32
_INDEX = 0x3FFFF
"""Masking an index tells numba that it is not negative, which saves a test."""


@compiled(allocates=False)
def is_executable(address: int) -> bool:
    return address & 3 == 0 and SRAM_START <= address < INTERLEAVED_START


@compiled(allocates=False)
def element_of(address: int) -> int:
    """In interleaved memory, 8-byte words alternate between two elements."""
    if address < INTERLEAVED_START:
        return address - SRAM_START >> 14
    return _STANDARD_ELEMENTS + 2 * (address - INTERLEAVED_START >> 15) + (address >> 3 & 1)


@compiled(allocates=False)
def are_allowed(context: Context) -> bool:
    """Check the accesses that the context lists."""
    first, last = _fetched(context)
    fetched = (2 << element_of(last)) - (1 << element_of(first))
    used = 0
    clash = -1
    for index in range(3):
        if index == context.access_count:
            break
        address, size = context.addresses[index], context.sizes[index]
        is_valid = address & size - 1 == 0 and SRAM_START <= address < MEMORY_END
        # Only `ld2xst64pace` makes three accesses, and its second must be in interleaved memory.
        if not is_valid or (address < INTERLEAVED_START and (size == 16 or (index == 1 and context.access_count == 3))):
            context.culprit = index
            return fail(context, Reason.NOT_INTERLEAVED if is_valid else Reason.BAD_ADDRESS)
        element = 1 << element_of(address)
        if element & (used | fetched) and clash < 0:
            clash = index
        used |= element
    if clash < 0:
        return True
    number = element_of(context.addresses[clash])
    context.culprit, context.detail = clash, first if number == element_of(first) else last
    return fail(context, Reason.FETCH_CLASHES if fetched >> number & 1 else Reason.ACCESSES_CLASH)


@compiled(allocates=False)
def _fetched(context: Context) -> tuple[int, int]:
    """The first and the last address of code that may be fetched at the same time."""
    if context.csr[Csr.REPEAT_COUNT.value]:
        return context.csr[Csr.REPEAT_FIRST.value], context.csr[Csr.REPEAT_END.value]
    ahead = SUPERVISOR_FETCH_BYTES if context.number == SUPERVISOR else _WORKER_FETCH_BYTES
    return context.pc + 4, min(context.pc + ahead, INTERLEAVED_START + 8)


@compiled(allocates=False)
def may_access(context: Context, address: int, size: int, is_storing: bool) -> bool:
    """For an instruction with one access."""
    context.access_count, context.is_storing = 1, is_storing
    context.addresses[0], context.sizes[0] = address, size
    return are_allowed(context)


@compiled(allocates=False)
def word_at(tile: TileState, address: int) -> int:
    return np.int64(tile.memory[address - SRAM_START >> 2 & _INDEX])  # type: ignore[return-value]


@compiled(allocates=False)
def load(tile: TileState, address: int, size: int) -> int:
    """At most the first 8 bytes."""
    low = word_at(tile, address)
    if size >= 8:
        return low | word_at(tile, address + 4) << 32
    return low >> 8 * (address & 3) & (1 << 8 * size) - 1


@compiled(allocates=False)
def store(tile: TileState, context: Context, address: int, size: int, value: int) -> None:
    for part in range(size >> 2):
        index = (address - SRAM_START >> 2) + part & _INDEX
        tile.memory[index] = value >> 32 * part & WORD
        if tile.has_launched:
            other = tile.writers[index] - 8 * tile.epoch - 1
            if 0 <= other <= SUPERVISOR and other != context.number and not context.reason:
                context.culprit, context.detail = other, address + 4 * part
                fail(context, Reason.TWO_WRITERS)
            tile.writers[index] = 8 * tile.epoch + 1 + context.number


@compiled(allocates=False)
def order_workers(tile: TileState) -> None:
    """A local sync has passed, so nothing before it races with anything after."""
    tile.has_launched = tile.amp_was_used = tile.weights_were_changed = 0
    tile.epoch = tile.epoch + 1 & _EPOCHS - 1
    if tile.epoch == 0:
        writers = tile.writers
        for index in range(len(writers)):
            writers[index] = 0
