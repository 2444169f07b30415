"""Turn a schedule into rows of instructions.

Times here are `tile << 31 | event`, so that one sorted list holds every tile's sends, and one its controls.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from ipubuild.backend.codegen.moving import BaseUse, use_bases
from ipubuild.backend.schedule.timing import Receives, time_receives
from ipubuild.engine.jit import tight, wide
from ipubuild.engine.step import step
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows, Relocations
from ipubuild.ir.schedule import Schedule
from ipubuild.support.arrays import Array, Bools, Ints, stable_order
from ipubuild.support.errors import CheckError
from ipubuild.target import fabric, topology

_DELAY, _DELAY_PIC, _DELAY_XPIC = 0x40A00000, 0x60000000, 0x64000000
_SEND, _SEND_OFF, _SEND_PIC, _SEND_PICP = 0x78000000, 0x70000000, 0x70100000, 0xF0000000
_RETURN, _BASE_ON, _BASE_OFF = 0x43A00000, 0x436080A7, 0x43F080A7
_DELAY_EVENTS, _DELAY_PIC_EVENTS, _DELAY_XPIC_EVENTS = 1 << 19, 128, 4096
_SEND_EVENTS, _SEND_OFF_EVENTS = 64, 4096

# A control is `time << 20 | kind << 18 | value`. Its low 20 bits are those of a `sendpic`.
_MUX, _PAIRED_MUX, _POINTER, _FORMAT = range(4)
_VALUE = (1 << 18) - 1
_TILE_SHIFT = 31
_NEVER = topology.MAX_TILES << _TILE_SHIFT


class _Sends(NamedTuple):
    """In order of time, and then one that never starts. A switch is a send whose `sctl` is 0 and `item` its word."""

    start: Ints
    end: Ints
    item: Ints
    sctl: Ints
    transfer: Ints


class _Output(NamedTuple):
    first: Ints
    words: Array
    transfer: Ints
    """By word: the transfer whose source address it holds, or -1."""


@step(layer="encode")
def encode(phase: Phase, schedule: Schedule) -> ExchangeRows:
    """Write the rows that perform `phase` at the events of `schedule`."""
    receives, start = time_receives(phase), schedule.start_event.astype(np.int64)
    controls, use = _controls(phase, receives, start), None
    if phase.stride_bytes is not None:
        times = _times(phase.source_tile, start), _times(phase.source_tile, 0 * start)
        use = use_bases(phase, phase.stride_bytes, *times, controls >> 20)
    sends = _sends(phase, receives, start, use)
    lengths = _row_lengths(phase, receives, start)
    # A send needs at most a delay, a send and a sendoff. A control needs itself, a filler and a split.
    room = 3 * (len(sends.start) + len(controls)) + int((lengths // _DELAY_EVENTS + 2).sum())
    first, words = np.zeros(phase.tile_count + 1, np.int32), np.empty(room, np.uint32)
    transfer = np.full(room, -1, np.int32)
    failed_tile = _write_rows(sends, controls, lengths, _Output(first, words, transfer))
    if failed_tile >= 0:
        raise CheckError(f"tile {failed_tile}: the schedule has controls that no row can hold")
    rows = ExchangeRows(first, words[: first[-1]].copy(), int(lengths.max()), events=lengths.astype(np.int32))
    if use is None:
        return rows
    relocated = np.flatnonzero(transfer >= 0).astype(np.int32)
    relocations = Relocations(relocated, transfer[relocated], use.based[transfer[relocated]])
    return dataclasses.replace(rows, relocations=relocations, bases=use.bases if use.based.any() else None)


def _times(tile: Ints, event: Ints) -> Ints:
    return (tile.astype(np.int64) << _TILE_SHIFT) + event


def _sends(phase: Phase, receives: Receives, start: Ints, use: BaseUse | None) -> _Sends:
    first = phase.destination_first[:-1]
    one_way = np.diff(phase.destination_first) == 1 + phase.paired
    one_way &= ~phase.paired | (phase.destination_tile[first] >> 1 != phase.source_tile >> 1)
    sctl = np.where(one_way, receives.direction[first], 3) + 4 * phase.paired
    base = 0 if use is None else use.based * use.bases.address[phase.source_tile]
    item = phase.source_address - base >> (2 + phase.paired)
    time = _times(phase.source_tile, start)
    sends = _Sends(time, time + phase.items, item, sctl, np.arange(len(time)))
    if use is not None:
        time, word = use.switch_time, np.where(use.switch_on, _BASE_ON, _BASE_OFF)
        switches = _Sends(time, time + fabric.SWITCH_EVENTS, word, 0 * time, 0 * time)
        sends = _Sends._make(map(np.append, sends, switches))
    order = stable_order(sends.start)
    return _Sends(*(np.append(field[order], _NEVER) for field in sends))


def _controls(phase: Phase, receives: Receives, start: Ints) -> Ints:
    """Every control that is needed, sorted, and then two that never act."""
    sent = _times(phase.destination_tile, start[receives.transfer])
    order = stable_order(sent + receives.write_offset)
    receives = Receives._make(field[order] for field in receives)
    sent, tile, address = sent[order], phase.destination_tile[order], phase.destination_address[order]
    items, paired = receives.items, receives.paired
    select, write = sent + receives.select_offset, sent + receives.write_offset
    source = topology.physical(phase.source_tile)[receives.transfer] ^ (paired * (tile & 1) << 1)
    format_on = write - fabric.FORMAT_LEAD_EVENTS

    def follows(condition: Bools) -> Bools:
        """Per receive, from a condition on each receive and the one before it."""
        return np.append(False, condition)[: len(order)]

    abuts = follows(write[1:] == (write + items)[:-1])
    abutted = np.roll(abuts, -1)
    same_source = abuts & follows(source[1:] == source[:-1])
    ordinary_neighbours = (tile[1:] == tile[:-1]) & ~paired[1:] & ~paired[:-1]
    continues = follows(ordinary_neighbours & (address[1:] == (address + 4 * items)[:-1]))

    def pack(needed: Bools, time: Ints, code: Array) -> Ints:
        return np.asarray(time[needed] << 20 | code[needed])

    mux = np.where(paired, _PAIRED_MUX << 18, _MUX << 18)
    controls = (
        pack(receives.selects & ~same_source, select, mux | source),
        pack(receives.selects & ~abutted, select + items, mux | fabric.DESELECTED),
        pack(~continues, write - receives.early_pointer, _POINTER << 18 | address >> 2),
        pack(paired & ~abuts, format_on, _FORMAT << 18 | receives.direction.astype(np.int32)),
        pack(paired & ~abutted, format_on + items, np.full(len(order), _FORMAT << 18)),
        np.array([_NEVER + 1, _NEVER + 2]) << 20,
    )
    return np.sort(np.concatenate(controls))


def _row_lengths(phase: Phase, receives: Receives, start: Ints) -> Ints:
    lengths, end = np.zeros(phase.tile_count, np.int64), start + phase.items
    np.maximum.at(lengths, phase.source_tile, end)
    # A partner's row must last as long as its lane is borrowed.
    np.maximum.at(lengths, topology.partner(phase.source_tile[phase.paired]), end[phase.paired])
    drained = end[receives.transfer] + receives.write_offset + fabric.WRITE_DRAIN_EVENTS
    np.maximum.at(lengths, phase.destination_tile, drained)
    return lengths


@tight
def _write_rows(sends: _Sends, controls: Ints, lengths: Ints, output: _Output) -> int:
    """Fill `output`. Return -1, or the tile whose row cannot be written."""
    first, words = output.first, output.words
    at = send = control = wide(0)
    for tile in range(len(lengths)):
        now, end = tile << _TILE_SHIFT, (tile << _TILE_SHIFT) + lengths[tile]
        # The latest instruction that could be split in two without moving a sendpicp, and its sctl.
        spare, spare_sctl = wide(-1), wide(0)
        while now < end:
            word, events, carried, sctl = _instruction(sends, send, controls[control:], now, end)
            misaligned = carried == 2 and (at - first[tile]) & 1
            if events < 1 or at + 4 > len(words) or (misaligned and spare < 0):
                return tile
            if misaligned:
                _split(output, spare, spare_sctl, at)
                at += 1
            words[at] = word
            if sctl and (carried == 2 or now == sends.start[send]):
                output.transfer[at] = sends.transfer[send]
            if carried == 2:
                words[at + 1] = (controls[control] & _VALUE) << 18 | controls[control + 1] & _VALUE
                spare = -1
            if events > 1 and word not in (_BASE_ON, _BASE_OFF):
                spare, spare_sctl = at, sctl
            at, control, now = at + max(carried, 1), control + carried, now + events
            send += now == sends.end[send]
        words[at] = _RETURN
        first[tile + 1] = at = at + 1
    return -1


@tight
def _instruction(sends: _Sends, send: int, controls: Ints, now: int, end: int) -> tuple[int, int, int, int]:
    """The longest instruction that can start at `now`: its word, events, count of controls and sctl."""
    sending = sends.start[send] <= now
    sctl = sends.sctl[send] if sending else 0
    item = sends.item[send] + now - sends.start[send] if sending else 0
    room = (sends.end[send] if sending else min(sends.start[send], end)) - now
    if sending and not sctl:
        return item, room, 0, sctl
    # A control belongs to the instruction that runs on the event before it.
    wait, code = (controls[0] >> 20) - 1 - now, controls[0] & 0xFFFFF
    joined = controls[0] >> 20 == controls[1] >> 20
    if wait == 0 and joined:
        events = min(room, (controls[2] >> 20) - 1 - now, _SEND_EVENTS)
        return _SEND_PICP | (events - 1) << 21 | item << 3 | sctl, events, 2, sctl
    if wait == 0 and sending:
        events = min(room, (controls[1] >> 20) - 1 - now, _SEND_EVENTS)
        return _SEND_PIC | (events - 1) << 21 | code, events, 1, sctl
    if now == sends.start[send]:
        events = min(room, wait, _SEND_EVENTS)
        return _SEND | (events - 1) << 21 | item << 3 | sctl, events, 0, sctl
    if sending:
        events = min(room, wait, _SEND_OFF_EVENTS)
        return _send_off(events, sctl), events, 0, sctl
    if wait < min(room, _most_events_before(code)) and not joined:
        return _delayed_control(wait + 1, code), wait + 1, 1, sctl
    events = min(room, wait, _DELAY_EVENTS)
    return _DELAY | events - 1, events, 0, sctl


@tight
def _send_off(events: int, sctl: int) -> int:
    return _SEND_OFF | (events - 1 & 63) << 21 | (events - 1 >> 6) << 14 | sctl


@tight
def _most_events_before(code: int) -> int:
    return _DELAY_PIC_EVENTS if code >> 18 >= _POINTER else _DELAY_XPIC_EVENTS


@tight
def _delayed_control(events: int, code: int) -> int:
    if code >> 18 >= _POINTER:
        return _DELAY_PIC | (events - 1) << 19 | code - (_POINTER << 18)
    return _DELAY_XPIC | (events - 1) << 14 | (code >> 18) << 13 | code & _VALUE


@tight
def _split(output: _Output, index: int, sctl: int, end: int) -> None:
    """Give one event of the instruction at `index` to a new word, moving up those before `end`."""
    words, transfer = output.words, output.transfer
    word = words[index]
    if word >> 28 == _SEND_PICP >> 28:
        words[index], new = word - (1 << 21), index + 2
    elif word >> 27 == _SEND_OFF >> 27 and not word & (_SEND_PIC ^ _SEND_OFF):
        words[index], new = _send_off((word >> 21 & 63) + ((word >> 14 & 63) << 6), sctl), index + 1
    elif sctl:
        words[index], new = word - (1 << 21), index + 1
    else:
        # A delay's control acts when it ends, so the new word goes first.
        shift = 19 if word >> 26 == _DELAY_PIC >> 26 else 14 if word >> 26 == _DELAY_XPIC >> 26 else 0
        words[index], new = word - (1 << shift), index
    for position in range(end, new, -1):
        words[position], transfer[position] = words[position - 1], transfer[position - 1]
    words[new], transfer[new] = _SEND_OFF | sctl if sctl else _DELAY, -1
