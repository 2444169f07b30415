"""The rules of memory: valid addresses, element conflicts, and two workers that write one word.

An instruction lists its accesses in its context, has them checked together, and then makes them.
"""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.target.memory import INTERLEAVED_START, SRAM_START
from ipubuild.verify.emulate.state import MEMORY_END, SUPERVISOR, WORD, Context, Reason, TileState, fail

STANDARD_ELEMENTS = 13
_WORKER_FETCH_BYTES, _SUPERVISOR_FETCH_BYTES = 16, 64
_EPOCHS = 32


@compiled(allocates=False)
def is_executable(address: int) -> bool:
    return address & 3 == 0 and SRAM_START <= address < INTERLEAVED_START


@compiled(allocates=False)
def element_of(address: int) -> int:
    """In interleaved memory, 8-byte words alternate between two elements."""
    if address < INTERLEAVED_START:
        return address - SRAM_START >> 14
    return STANDARD_ELEMENTS + 2 * (address - INTERLEAVED_START >> 15) + (address >> 3 & 1)


@compiled(allocates=False)
def are_addresses_valid(context: Context) -> bool:
    for index in range(context.access_count):
        address, size = context.addresses[index], context.sizes[index]
        context.culprit = index
        if address & size - 1 or not SRAM_START <= address < MEMORY_END:
            return fail(context, Reason.BAD_ADDRESS)
        # Only `ld2xst64pace` makes three accesses, and its second has this rule too.
        if address < INTERLEAVED_START and (size == 16 or (index == 1 and context.access_count == 3)):
            return fail(context, Reason.NOT_INTERLEAVED)
    return True


@compiled(allocates=False)
def are_elements_free(context: Context) -> bool:
    if context.csr[Csr.REPEAT_COUNT.value]:
        first, last = context.csr[Csr.REPEAT_FIRST.value], context.csr[Csr.REPEAT_END.value]
    else:
        first = context.pc + 4
        last = context.pc + (_SUPERVISOR_FETCH_BYTES if context.number == SUPERVISOR else _WORKER_FETCH_BYTES)
    first_fetched, last_fetched = element_of(first), element_of(min(last, INTERLEAVED_START + 8))
    used = 0
    for index in range(context.access_count):
        element = element_of(context.addresses[index])
        context.culprit = index
        if used >> element & 1:
            return fail(context, Reason.ACCESSES_CLASH)
        if first_fetched <= element <= last_fetched:
            context.detail = first if element == first_fetched else last
            return fail(context, Reason.FETCH_CLASHES)
        used |= 1 << element
    return True


@compiled(allocates=False)
def may_access(context: Context, address: int, size: int, is_storing: bool) -> bool:
    """For an instruction with one access."""
    context.access_count, context.is_storing = 1, is_storing
    context.addresses[0], context.sizes[0] = address, size
    return are_addresses_valid(context) and are_elements_free(context)


@compiled(allocates=False)
def word_at(tile: TileState, address: int) -> int:
    return np.int64(tile.memory[address - SRAM_START >> 2])  # type: ignore[return-value]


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
        index = (address - SRAM_START >> 2) + part
        tile.memory[index] = value >> 32 * part & WORD
        if context.number != SUPERVISOR:
            other = tile.writers[index] - 8 * tile.epoch - 1
            if 0 <= other < SUPERVISOR and other != context.number and not context.reason:
                context.culprit, context.detail = other, address + 4 * part
                fail(context, Reason.TWO_WRITERS)
            tile.writers[index] = 8 * tile.epoch + 1 + context.number


@compiled(allocates=False)
def order_workers(tile: TileState) -> None:
    """A local sync has passed, so nothing before it races with anything after."""
    tile.amp_was_used = tile.weights_were_changed = 0
    tile.epoch = tile.epoch + 1 & _EPOCHS - 1
    if tile.epoch == 0:
        writers = tile.writers
        for index in range(len(writers)):
            writers[index] = 0
