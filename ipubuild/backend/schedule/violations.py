"""Which transfers of an illegal schedule break which rule. It only explains a refusal: the checker is the judge."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.chain import Cause, waits_of
from ipubuild.backend.schedule.claims import EARLY_POINTER, ORDINARY, PAIRED, SEND, Claims
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target.fabric import FORMAT_LEAD_EVENTS

_CONTROLS = "select", "deselect", "write pointer", "format on", "format off"
_SELECT, _DESELECT, _POINTER, _FORMAT_ON, _FORMAT_OFF = range(len(_CONTROLS))
_OVERLAPS = {
    Cause.SENDER: "the tile's lane carries two messages at once",
    Cause.RECEIVER: "the tile receives two messages at once",
    Cause.ELEMENT: "a send and a receive use one memory element at once",
    Cause.ORDER: "two transfers that touch the same bytes run out of list order",
}


class Violation(NamedTuple):
    rule: str
    tile: int
    event: int
    claims: tuple[int, ...]
    """Of the two transfers that meet on the tile, or of the one that comes too early."""


class _Controls(NamedTuple):
    """In order of `time`, which is `tile << 32` plus the event."""

    time: Ints
    kind: Ints
    claim: Ints


def violations(claims: Claims, start: Ints) -> Iterator[Violation]:
    """The earliest breach of each rule. Overlaps come first, since they break the rules on controls in passing."""
    start = start.astype(np.int64)
    if (start < 0).any():
        transfer = int(start.argmin())
        yield _between(claims, "a send starts before the barrier", int(start[transfer]), claims.first[transfer])
    elif len(start):
        begin = start[claims.table["transfer"]] + claims.table["offset"]
        yield from _overlaps(claims, start, begin)
        yield from _format_changes(claims, start, begin)
        yield from _collisions(claims, begin, _controls(claims, start, begin))


def _earliest(broken: Bools, event: Ints) -> list[int]:
    return [int(np.flatnonzero(broken)[event[broken].argmin()])] if broken.any() else []


def _overlaps(claims: Claims, start: Ints, begin: Ints) -> Iterator[Violation]:
    waits = waits_of(claims, start)
    too_early = start[waits.transfer] < waits.ready_event
    for cause, rule in _OVERLAPS.items():
        for wait in _earliest(too_early & (waits.cause == cause), start[waits.transfer]):
            earlier, later = _meeting(claims, cause, waits.tile[wait], waits.blocker[wait], waits.transfer[wait])
            yield _between(claims, rule, int(begin[later]), earlier, later)


def _meeting(claims: Claims, cause: Cause, tile: int, *transfers: int) -> tuple[int, int]:
    """The claim of each of two transfers by which they meet. An order is on whichever tile they share."""
    earlier, later = (np.arange(*claims.first[transfer : transfer + 2]) for transfer in transfers)
    one, other = claims.table[earlier][:, None], claims.table[later][None, :]
    if cause is Cause.ORDER:
        meet = (one["port"] >> 1 == other["port"] >> 1) & ((one["port"] | other["port"]) & 1 == 1)
    elif cause is Cause.ELEMENT:
        meet = (one["port"] >> 1 == tile) & (one["port"] ^ 1 == other["port"])
        meet &= one["conflicts"] & other["conflicts"] != 0
    else:
        meet = (one["port"] == 2 * tile + (cause is Cause.RECEIVER)) & (one["port"] == other["port"])
    row, column = divmod(int(meet.argmax()), len(later))
    return earlier[row], later[column]


def _format_changes(claims: Claims, start: Ints, begin: Ints) -> Iterator[Violation]:
    table, (before, after) = claims.table, claims.neighbours(start)
    gap, lead = begin[after] - begin[before] - table["items"][before], table["select_lead"][after] - FORMAT_LEAD_EVENTS
    was_paired, is_paired = table["kind"][before] >= PAIRED, table["kind"][after] >= PAIRED
    alike = table["kind"][before] == table["kind"][after]
    for rule, broken in {
        "the pair's mux changes hands before the paired format is off": was_paired & is_paired & ~alike & (gap < lead),
        "the paired format goes on before earlier writes have ended": is_paired
        & (gap < FORMAT_LEAD_EVENTS)
        & ~(alike & (gap == 0)),
        "an ordinary select comes before the paired format is off": was_paired & ~is_paired & (gap <= lead),
    }.items():
        for pair in _earliest(broken & (gap >= 0), begin[after]):
            yield _between(claims, rule, int(begin[after[pair]]), before[pair], after[pair])


def _controls(claims: Claims, start: Ints, begin: Ints) -> _Controls:
    """Those that a row holds. Back-to-back payloads need fewer."""
    table, (before, after) = claims.table, claims.neighbours(start)
    end, lead, kind = begin + table["items"], table["select_lead"], table["kind"]
    sender = claims.end_ports[0][table["transfer"]]
    abuts, abutted, same_sender, continues = np.zeros((4, len(table)), bool)
    abuts[after] = abutted[before] = begin[after] == end[before]
    same_sender[after] = sender[after] == sender[before]
    continues[after] = (table["continues"][after] == before) & (kind[before] < PAIRED) & (kind[after] < PAIRED)
    needed = {
        _SELECT: (begin - lead, table["selects"] & ~(abuts & same_sender)),
        _DESELECT: (end - lead, table["selects"] & ~abutted),
        _POINTER: (begin - (kind == EARLY_POINTER), (kind >= ORDINARY) & ~continues),
        _FORMAT_ON: (begin - FORMAT_LEAD_EVENTS, (kind >= PAIRED) & ~abuts),
        _FORMAT_OFF: (end - FORMAT_LEAD_EVENTS, (kind >= PAIRED) & ~abutted),
    }
    parts = [
        ((_tile_times(claims) + event)[wanted], np.full(wanted.sum(), control), np.flatnonzero(wanted))
        for control, (event, wanted) in needed.items()
    ]
    time, kinds, claim = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(time, kind="stable")
    return _Controls(time[order], kinds[order], claim[order])


def _collisions(claims: Claims, begin: Ints, controls: _Controls) -> Iterator[Violation]:
    table, tile_time, (time, kind, claim) = claims.table, _tile_times(claims), controls
    event = time - tile_time[claim]
    for at in _earliest(event < 1, event):
        yield _between(claims, f"a {_CONTROLS[kind[at]]} falls before event 1", int(event[at]), claim[at])

    sends = np.flatnonzero(table["kind"] == SEND)
    sends = sends[np.argsort((tile_time + begin)[sends])]
    latest = sends[np.searchsorted((tile_time + begin)[sends], time, "right") - 1]
    for at in _earliest(np.isin(time - (tile_time + begin)[latest], (0, 1)), event):
        rule = f"a {_CONTROLS[kind[at]]} falls on the first two events of a send"
        yield _between(claims, rule, int(event[at]), claim[at], latest[at])

    joinable = (table["may_join"] & (table["kind"] < PAIRED))[claim]
    joined = joinable[:-1] & joinable[1:] & ((kind[:-1] == _POINTER) != (kind[1:] == _POINTER))
    for at in _earliest((time[:-1] == time[1:]) & ~joined, event[1:]):
        rule = f"a {_CONTROLS[kind[at]]} and a {_CONTROLS[kind[at + 1]]} fall on one event"
        yield _between(claims, rule, int(event[at]), claim[at], claim[at + 1])


def _tile_times(claims: Claims) -> Ints:
    return claims.table["port"].astype(np.int64) >> 1 << 32


def _between(claims: Claims, rule: str, event: int, *meeting: int) -> Violation:
    return Violation(rule, int(claims.table["port"][meeting[0]]) >> 1, event, tuple(dict.fromkeys(map(int, meeting))))
