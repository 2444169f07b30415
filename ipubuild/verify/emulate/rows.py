"""One exchange, played from the rows that lie in the tiles' memory, and from their registers."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.phase import element_mask, owners
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Array, Ints, boundaries, stable_order
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.encodings import encoding_of
from ipubuild.target.memory import INTERLEAVED_START, SRAM_START
from ipubuild.verify.check.decoder import TILE_SHIFT, decode, forbid
from ipubuild.verify.check.playback import play
from ipubuild.verify.check.rows import Accesses, check_elements, check_fabric
from ipubuild.verify.emulate.csrs import EXCHANGE_PUT_CYCLES
from ipubuild.verify.emulate.memory import SUPERVISOR_FETCH_BYTES
from ipubuild.verify.emulate.state import MEMORY_END, Records

_RETURN = 0x43A00000
_SWITCH, _SWITCH_MASK, _SWITCH_REGISTER_SHIFT = 0x43008000 + Csr.OUTGOING_BASE.value, 0xFF0FFFFF, 20
"""A `put` to the outgoing base."""
_DELAY_AS_LONG_AS_A_SWITCH = 0x40A00000 + EXCHANGE_PUT_CYCLES - 1
_SEND_OPCODE, _OPCODE_SHIFT = 0x78000000 >> 27, 27
_CODE_WORDS = (INTERLEAVED_START - SRAM_START) // 4
_MOST_ARRIVALS = 1 << 25


class _Spans(NamedTuple):
    """What messages read, or what arrivals write."""

    time: Ints
    items: Ints
    item_bytes: Ints
    address: Ints
    message: Ints


def play_rows(tiles: Records, supervisors: Records, start: Ints) -> Ints:
    """Move the bytes, and return the events that each row takes. Raises `RowError` if a rule is broken.

    `start` is each tile's row, or 0 on an idle tile. The outgoing base keeps the value of the last switch.
    """
    first = boundaries(_row_lengths(tiles, start))
    words, tile = np.empty(first[-1], np.uint32), owners(first)
    _copy_rows(tiles, start, first, words)
    is_switch = words & _SWITCH_MASK == _SWITCH
    bases = _outgoing_bases(supervisors, words, first, tile, np.flatnonzero(is_switch))
    words[is_switch] = _DELAY_AS_LONG_AS_A_SWITCH

    program = decode(ExchangeRows(first.astype(np.int32), words, 0), len(start))
    arrivals, pointer = play(program, _MOST_ARRIVALS)
    check_fabric(program, arrivals)
    messages = program.messages
    source = messages.address + bases[words >> _OPCODE_SHIFT == _SEND_OPCODE]
    target = pointer + supervisors["csr"][:, Csr.INCOMING_BASE][arrivals.write >> TILE_SHIFT]
    reads = _Spans(messages.start, messages.items, 4 << (messages.sctl >> 2), source, np.arange(len(source)))
    writes = _Spans(arrivals.write, arrivals.items, 4 << arrivals.paired, target, arrivals.message)

    fetched = element_mask(np.maximum(start, SRAM_START), 4 * np.diff(first) + SUPERVISOR_FETCH_BYTES)
    check_elements(_accesses(reads, fetched, "a send reads"), _accesses(writes, fetched, "a payload is written"))
    _perform(tiles, reads, writes)
    return program.lengths


def address_at(memory: Array, start: int, event: int) -> int:
    """Of the instruction that a tile runs at an event of its row."""
    address = start
    while address < INTERLEAVED_START:
        word = int(memory[(address - SRAM_START) // 4])
        encoding = encoding_of(word)
        if word & _SWITCH_MASK == _SWITCH:
            event -= EXCHANGE_PUT_CYCLES
        elif encoding and encoding.mnemonic.startswith(("delay", "send")):
            event -= encoding.fields[0].unpack(word) + 1
        else:
            break
        if event < 0:
            break
        address += 8 if encoding and encoding.mnemonic == "sendpicp" else 4
    return address


def _outgoing_bases(supervisors: Records, words: Array, first: Ints, tile: Ints, switches: Ints) -> Ints:
    """The base that is in force at each word."""
    register = supervisors["csr"][:, Csr.OUTGOING_BASE]
    value, setter = np.zeros((2, len(words)), np.int64)
    value[first[:-1]] = register
    value[switches] = supervisors["m"][tile[switches], words[switches] >> _SWITCH_REGISTER_SHIFT & 15]
    setter[first[:-1]], setter[switches] = first[:-1], switches
    bases = value[np.maximum.accumulate(setter)]
    register[:] = bases[first[1:] - 1]
    return np.asarray(bases)


def _accesses(spans: _Spans, fetched: Ints, action: str) -> Accesses:
    """`fetched` is by tile: the elements that its row is fetched from."""
    time, items, item_bytes, address, _ = spans
    outside = (address < SRAM_START) | (address + items * item_bytes > MEMORY_END) | (address & item_bytes - 1 != 0)
    forbid(outside, time, f"{action} outside memory, or at no multiple of its item's size")
    elements = element_mask(address, items * item_bytes)
    forbid(elements & fetched[time >> TILE_SHIFT] != 0, time, f"{action} in a memory element that holds the row")
    return Accesses(time, items, elements)


def _perform(tiles: Records, reads: _Spans, writes: _Spans) -> None:
    """No read and write of one element overlap in time, so each may happen all at once, as it starts."""
    time, address, message = (
        np.concatenate(parts, dtype=np.int64)
        for parts in ((reads.time, writes.time), (reads.address, writes.address), (reads.message, writes.message))
    )
    edges = boundaries(reads.items * reads.item_bytes // 4)
    order = stable_order(time & (1 << TILE_SHIFT) - 1)
    _move(tiles, order, time >> TILE_SHIFT, address - SRAM_START >> 2, message, edges, np.empty(edges[-1], np.uint32))


@compiled
def _row_lengths(tiles: Records, start: Ints) -> Ints:
    """In words, up to the return. A row that has none is cut at the end of executable memory."""
    lengths = np.ones(len(start), np.int64)
    for number in range(len(start)):
        if start[number]:
            memory, index = tiles[number].memory, start[number] - SRAM_START >> 2
            while index + lengths[number] < _CODE_WORDS and memory[index + lengths[number] - 1] != _RETURN:
                lengths[number] += 1
    return lengths


@compiled(allocates=False)
def _copy_rows(tiles: Records, start: Ints, first: Ints, words: Array) -> None:
    """An idle tile gets a row that only returns."""
    for number in range(len(start)):
        memory, index = tiles[number].memory, start[number] - SRAM_START >> 2
        for offset in range(first[number + 1] - first[number]):
            words[first[number] + offset] = memory[index + offset] if start[number] else _RETURN


@compiled(allocates=False)
def _move(tiles: Records, order: Ints, tile: Ints, index: Ints, message: Ints, edges: Ints, in_flight: Array) -> None:
    """The first accesses are the reads, one for each message. `edges` divides `in_flight` among the messages."""
    for access in order:
        memory = tiles[tile[access]].memory[index[access] :]
        payload = in_flight[edges[message[access]] : edges[message[access] + 1]]
        if access < len(edges) - 1:
            for offset in range(len(payload)):
                payload[offset] = memory[offset]
        else:
            for offset in range(len(payload)):
                memory[offset] = payload[offset]
