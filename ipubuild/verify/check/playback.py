"""Play decoded rows on the fabric: find what each mux catches, and where it is written."""

from typing import NamedTuple

import numpy as np

from ipubuild.support.arrays import Bools, Ints, boundaries, ragged
from ipubuild.target import fabric, topology
from ipubuild.verify.check.decoder import TILE_SHIFT, Program, forbid, times


class Arrivals(NamedTuple):
    """One entry for each message that a tile writes, in order of time."""

    message: Ints
    write: Ints
    items: Ints
    paired: Bools
    direction: Ints


class _Windows(NamedTuple):
    """Spans for which a mux listens to one sender."""

    select: Ints
    events: Ints
    paired: Bools
    direction: Ints
    sent: Ints
    """The time, on the sender, of the first item caught."""


def play(program: Program, most_arrivals: int) -> tuple[Arrivals, Ints]:
    """Every arrival, and the address that it is written to. More than `most_arrivals` break a rule."""
    arrivals = _catch(program, _windows(program), most_arrivals)
    write, end = arrivals.write, arrivals.write + arrivals.items
    forbid(write[1:] < end[:-1], write[1:], "two payloads arrive at once")
    tile = write >> TILE_SHIFT
    drained = end + fabric.WRITE_DRAIN_EVENTS
    forbid(times(tile, program.lengths[tile]) < drained, end, "the row ends before a payload is stored")
    _check_formats(program, arrivals)
    return arrivals, _addresses(program, arrivals)


def _windows(program: Program) -> _Windows:
    tile_count, (time, value) = len(program.lengths), program.muxes
    physical = topology.physical(np.arange(tile_count)).astype(np.int16)
    # Every row ends deselected, so the control after a select is on the same tile.
    opening = np.flatnonzero(value & 0x3FFFF != fabric.DESELECTED)
    select, paired, tile = time[opening], value[opening] >> 18 == 1, time[opening] >> TILE_SHIFT
    forbid(paired != (value[opening + 1] >> 18 == 1), select, "the mux is released with another selector")
    forbid(paired & (topology.partner(tile) >= tile_count), select, "a paired select has no active partner")

    logical = np.full(1 << 18, -1, np.int16)
    logical[physical] = np.arange(tile_count)
    here = physical[tile]
    source = logical[(value[opening] & 0x3FFFF) ^ (paired * (here & 2))]
    forbid(source < 0, select, "the mux selects no active tile")
    mux, direction = topology.route(physical[source], here)
    partner_mux = topology.route(physical[source], here ^ 2).mux
    forbid(paired & (partner_mux < mux), select, "the member of a pair with the longer route selects")
    sent = times(source, select - times(tile) - mux - 1)
    return _Windows(select, time[opening + 1] - select, paired, direction.astype(np.int8), sent)


def _catch(program: Program, windows: _Windows, most_arrivals: int) -> Arrivals:
    messages = program.messages
    first = np.searchsorted(messages.start, windows.sent)
    end = np.searchsorted(messages.start, windows.sent + windows.events)
    items_before = boundaries(messages.items)
    last_end = np.append(-1, messages.start + messages.items)[end]
    whole = (items_before[end] - items_before[first] == windows.events) & (last_end == windows.sent + windows.events)
    forbid(~whole, windows.select, "the mux does not catch whole messages")
    too_many = np.cumsum((end - first) << windows.paired) > most_arrivals
    forbid(too_many, windows.select, "more messages arrive than the phase has destinations")

    window, position = ragged(end - first)
    message, paired, direction = first[window] + position, windows.paired[window], windows.direction[window]
    select = (windows.select - windows.sent)[window] + messages.start[message]
    sctl = messages.sctl[message]
    forbid(sctl & direction == 0, select, "the message is not sent in this tile's direction")
    forbid((sctl >> 2 == 1) != paired, select, "the mux's selector does not match the message's width")
    write = select + write_lags(select) + paired
    arrivals = Arrivals(message, write, messages.items[message], paired, direction)
    if not paired.any():
        return arrivals
    # A paired select serves both members.
    entry = np.append(np.arange(len(write)), np.flatnonzero(paired))
    write = np.append(write, write[paired] ^ 1 << TILE_SHIFT)
    order = np.argsort(write, kind="stable")
    return Arrivals._make(field[entry[order]] for field in arrivals)._replace(write=write[order])


def write_lags(time: Ints) -> Ints:
    return np.asarray(fabric.write_lag(np.arange(topology.MAX_TILES))[time >> TILE_SHIFT])


def _check_formats(program: Program, arrivals: Arrivals) -> None:
    write, paired, direction = arrivals.write, arrivals.paired, arrivals.direction
    on = write - fabric.FORMAT_LEAD_EVENTS
    off = on + arrivals.items
    held = np.zeros(len(write), bool)
    held[1:] = paired[1:] & paired[:-1] & (on[1:] == off[:-1]) & (direction[1:] == direction[:-1])
    too_soon = paired[1:] & ~held[1:] & (on[1:] < (write + arrivals.items)[:-1])
    forbid(too_soon, on[1:], "the paired format goes on before earlier writes have ended")
    select = write - write_lags(write)
    too_soon = paired[:-1] & ~paired[1:] & (select[1:] <= off[:-1])
    forbid(too_soon, select[1:], "an ordinary select comes before the paired format is off")
    paired_writes = np.append(write[paired], -1)
    joined = paired_writes[np.searchsorted(paired_writes[:-1], program.joins)] == program.joins
    forbid(joined, program.joins, "a sendpicp sets a paired pointer")

    turns_on, turns_off = paired & ~held, paired & ~np.roll(held, -1)
    needed = np.sort(np.append(on[turns_on] << 2 | direction[turns_on], off[turns_off] << 2))
    formats = program.formats
    forbid(formats.value > 2, formats.time, "unknown format")
    given = formats.time << 2 | formats.value
    if not np.array_equal(given, needed):
        forbid(~np.isin(given, needed), formats.time, "a format control matches no paired payload")
        forbid(~np.isin(needed, given), needed >> 2, "a paired payload lacks a format control")


def _addresses(program: Program, arrivals: Arrivals) -> Ints:
    pointer_time, write = np.append(-1, program.pointers.time), arrivals.write
    pointer = np.searchsorted(pointer_time, write, "right") - 1
    forbid(pointer_time[pointer] >> TILE_SHIFT != write >> TILE_SHIFT, write, "a payload has no pointer")
    next_time = np.append(program.pointers.time, np.iinfo(np.int64).max)[pointer]
    forbid(next_time < write + arrivals.items, next_time, "the pointer moves inside a payload")
    fresh = np.diff(pointer, prepend=-1) != 0
    near_paired = arrivals.paired | np.roll(arrivals.paired, 1)
    forbid(near_paired & ~fresh, write, "a paired payload, or the one after it, has no pointer of its own")
    # The pointer advances by itself through the payloads that share it.
    bytes_before = 4 * boundaries(arrivals.items)[:-1]
    advanced = bytes_before - np.maximum.accumulate(bytes_before * fresh)
    return np.asarray(program.pointers.value[pointer - 1] + advanced)
