"""Read rows back into messages and controls, trusting nothing but their words.

This is the checker's front end. It spells out the instruction formats apart from the encoder, so that a
mistake in one is caught by the other. A time is `tile << 40 | event`; every list is in order of time.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.phase import MAX_EVENTS, owners
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import fabric, memory

TILE_SHIFT = 40
_OPERANDS = 0x7FFFFFF
_RETURN_WORD, _BASE_ON_WORD, _BASE_OFF_WORD = 0x43A00000, 0x436080A7, 0x43F080A7
_UNKNOWN, _DELAY, _DELAYPIC, _DELAYXPIC, _SEND, _SENDOFF, _SENDPIC, _SENDPICP, _RETURN, _SWITCH = range(10)


class Messages(NamedTuple):
    start: Ints
    items: Ints
    address: Ints
    sctl: Ints


class Controls(NamedTuple):
    time: Ints
    value: Ints


class Program(NamedTuple):
    messages: Messages
    muxes: Controls
    """A value's bit 18 is the selector."""
    pointers: Controls
    formats: Controls
    joins: Ints
    """The times at which a `sendpicp` acts."""
    lengths: Ints
    """The events that each tile's row takes."""


class _Instructions(NamedTuple):
    opcode: Ints
    word: Ints
    start: Ints
    events: Ints
    inline: Ints
    """The second word of each `sendpicp`."""


class RowError(CheckError):
    """A row breaks a rule at `time`. The message starts with the tile."""

    def __init__(self, message: str, time: int = 0) -> None:
        super().__init__(message)
        self.tile, self.event = divmod(time, 1 << TILE_SHIFT)


def forbid(broken: Bools, time: Ints, rule: str, error: type[RowError] = RowError) -> None:
    """Raise `error` for the first entry that is `broken`."""
    if broken.any():
        first = int(time[broken.argmax()])
        tile, event = divmod(first, 1 << TILE_SHIFT)
        raise error(f"tile {tile}, event {event}: {rule}", first)


def times(tile: Ints, event: Ints | int = 0) -> Ints:
    return (tile.astype(np.int64) << TILE_SHIFT) + event


def decode(rows: ExchangeRows, tile_count: int) -> Program:
    """Decode every row, and enforce the rules that a row can break on its own."""
    _check_shape(rows, tile_count)
    instructions = _instructions(rows)
    ends = instructions.start[instructions.opcode == _RETURN]
    lengths = ends - times(np.arange(tile_count))
    program = Program(_with_bases(_messages(instructions), instructions, rows), *_controls(instructions), lengths)
    starts = np.append(-2, program.messages.start)
    for controls in (program.muxes, program.pointers, program.formats):
        latest_start = starts[np.searchsorted(starts, controls.time, "right") - 1]
        forbid(controls.time - latest_start < 2, controls.time, "a control falls on the start of a send")
    for controls, off, rule in (
        (program.muxes, fabric.DESELECTED, "the row ends with a source selected"),
        (program.formats, 0, "the row ends with the paired format on"),
    ):
        last = np.diff(controls.time >> TILE_SHIFT, append=-1) != 0
        forbid(last & (controls.value & 0x3FFFF != off), controls.time, rule)
    return program


def _check_shape(rows: ExchangeRows, tile_count: int) -> None:
    first, words = rows.first, rows.words
    for array, kind in ((first, np.int32), (words, np.uint32)):
        if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != kind:
            raise CheckError("the rows are not lists of 32-bit words")
    if len(first) != tile_count + 1 or first[0] != 0 or first[-1] != len(words):
        raise CheckError(f"the words are not divided into {tile_count} rows")
    starts = times(np.arange(tile_count))
    forbid(first[1:] <= first[:-1], starts, "the row is empty")
    forbid(words[first[1:] - 1] != _RETURN_WORD, starts, "the row does not end in a return")


def _opcodes() -> Ints:
    """The instruction that each value of a word's top 13 bits starts."""
    table = np.full(1 << 13, _UNKNOWN, np.int8)
    word = np.arange(1 << 13) << 19
    table[word == 0x40A00000] = _DELAY
    table[word & 0xFC000000 == 0x60000000] = _DELAYPIC
    table[word & 0xFC000000 == 0x64000000] = _DELAYXPIC
    table[word & 0xF8000000 == 0x78000000] = _SEND
    table[word & 0xF8100000 == 0x70000000] = _SENDOFF
    table[word & 0xF8100000 == 0x70100000] = _SENDPIC
    table[word & 0xF8000000 == 0xF0000000] = _SENDPICP
    return table


def _instructions(rows: ExchangeRows) -> _Instructions:
    opcode, tile = _opcodes()[rows.words >> 19], owners(rows.first)
    opcode[rows.first[1:] - 1] = _RETURN
    opcode[(rows.words == _BASE_ON_WORD) | (rows.words == _BASE_OFF_WORD)] = _SWITCH
    double = np.flatnonzero(opcode == _SENDPICP)
    misplaced = (opcode[double + 1] == _RETURN) | ((double - rows.first[tile[double]]) % 2 == 1)
    inline = rows.words[double + 1].astype(np.int64)
    if (bad := misplaced | (inline >> 31 == 1)).any():
        index = double[bad.argmax()]
        place = f"tile {tile[index]}, word {index - rows.first[tile[index]]}"
        rule = "a sendpicp is misaligned, is cut short or joins a paired control"
        raise RowError(f"{place}: {rule}", int(times(tile)[index]))
    opcode, word, tile = (np.delete(array, double + 1) for array in (opcode, rows.words, tile))
    word = (word & _OPERANDS).astype(np.int32)

    # By opcode: where the count of events lies in the word, and its mask.
    shift = np.array([0, 0, 19, 14, 21, 21, 21, 21, 0, 0], np.int8)
    mask = np.array([0, 0x7FFFF, 127, 4095, 63, 63, 63, 63, 0, 0], np.int32)
    events = (word >> shift[opcode] & mask[opcode]) + (opcode != _RETURN)
    events += (opcode == _SENDOFF) * (word >> 8 & 0xFC0)
    events[opcode == _SWITCH] = fabric.SWITCH_EVENTS
    start = np.cumsum(events, dtype=np.int64) - events
    row_start = np.append(0, start[opcode == _RETURN])[:-1]
    start += (times(np.arange(len(row_start))) - row_start)[tile]
    forbid(start - times(tile) > MAX_EVENTS, start, "the row is too long")
    forbid(opcode == _UNKNOWN, start, "unknown instruction")
    return _Instructions(opcode, word, start, events, inline)


def _messages(instructions: _Instructions) -> Messages:
    opcode, word, start, events, _ = instructions
    opens = opcode == _SEND
    continues = (opcode == _SENDOFF) | (opcode == _SENDPIC) | ((opcode == _SENDPICP) & (word & 7 != 0))
    sending = opens | continues
    forbid(continues & ~np.roll(sending, 1), start, "an instruction continues no message")
    opcode, word, start, events, opens = (array[sending] for array in (opcode, word, start, events, opens))
    sctl, item = word & 7, word >> 3 & 0x3FFFF
    first = np.flatnonzero(opens)
    opener = first[np.cumsum(opens) - 1]
    forbid(opens & (sctl & 3 == 0), start, "a send has no direction")
    forbid((opcode != _SENDPIC) & (sctl != sctl[opener]), start, "sctl changes inside a message")
    forbid((opcode == _SENDOFF) & (item & 0x7FF != 0), start, "a sendoff moves the source address")
    next_item = item[opener] + start - start[opener]
    forbid((opcode == _SENDPICP) & (item != next_item), start, "a sendpicp continues from the wrong item")
    items = np.add.reduceat(events, first, dtype=np.int64)
    forbid(items > fabric.MAX_ITEMS, start[first], f"a message has more than {fabric.MAX_ITEMS} items")
    return Messages(start[first], items, item[first] << (2 + (sctl[first] >> 2)), sctl[first])


def _with_bases(messages: Messages, instructions: _Instructions, rows: ExchangeRows) -> Messages:
    """Add the outgoing base to each address. A row is entered on its tile's moving base.

    A switch carries no control and interrupts no message, so the rules of a delay are all that it needs.
    """
    switches = instructions.opcode == _SWITCH
    switch_time, tile = instructions.start[switches], messages.start >> TILE_SHIFT
    base = np.zeros(len(rows.first) - 1, np.int64) if rows.bases is None else rows.bases.address
    forbid(base[switch_time >> TILE_SHIFT] == 0, switch_time, "a switch is in a row that has no moving base")
    if rows.bases is None:
        return messages
    latest = np.searchsorted(switch_time, messages.start)
    switched = np.append(-1, switch_time)[latest] >> TILE_SHIFT == tile
    turns_off = np.append(False, instructions.word[switches] == _BASE_OFF_WORD & _OPERANDS)
    address = messages.address + base[tile] * ~(switched & turns_off[latest])
    forbid((address < 0) | (address >= memory.SRAM_END), messages.start, "a send reads outside the SRAM")
    return messages._replace(address=address)


def _controls(instructions: _Instructions) -> tuple[Controls, Controls, Controls, Ints]:
    opcode, word, start, events, inline = instructions
    acting = (opcode == _DELAYPIC) | (opcode == _DELAYXPIC) | (opcode == _SENDPIC) | (opcode == _SENDPICP)
    opcode, word, start, events = (array[acting] for array in (opcode, word, start, events))
    time = start + np.where(opcode >= _SENDPIC, 1, events)
    # Bring each to the form of a sendpic: a kind in bits 18 and 19, and a value below.
    code = np.select(
        [opcode == _DELAYPIC, opcode == _DELAYXPIC],
        [word & 0x7FFFF | 1 << 19, (word & 0x2000) << 5 | word & 0x1FFF],
        word & 0xFFFFF,
    )
    joined = opcode == _SENDPICP
    code[joined] = inline >> 18
    is_mux, is_format = code >> 19 == 0, code >> 18 == 3
    muxes = Controls(time[is_mux], code[is_mux])
    code[joined] = 2 << 18 | inline & 0x3FFFF
    is_pointer = code >> 18 == 2
    pointers = Controls(time[is_pointer], 4 * (code[is_pointer] & 0x3FFFF))
    return muxes, pointers, Controls(time[is_format], code[is_format] & 0x3FFFF), time[joined]
