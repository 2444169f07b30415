"""Exact timing: the earliest start at which a transfer fits among those already booked, holes included.

Every rule of the fabric that the scheduler obeys is in this file, except the order between transfers.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.arrays import Array, Ints, boundaries
from ipubuild.exchange.claims import BORROW, EARLY_POINTER, PAIRED, SEND, Claims
from ipubuild.exchange.loops import Record, tight, wide
from ipubuild.target.fabric import FORMAT_LEAD_EVENTS, WRITE_DRAIN_EVENTS

_EVENT_SHIFT = 31
_DETAIL = (1 << _EVENT_SHIFT) - 1

_FIRST, _END, _CURSOR = range(3)

# What a mark says happens on its event.
_SEND_START, _MUX, _POINTER, _PAIRED_MUX, _PAIRED_POINTER, _FORMAT = 1, 2, 4, 8, 16, 32


class Timeline(NamedTuple):
    """Sorted lists of `event << 31 | detail`: the booked claims of each port, then the marks of each tile."""

    claims: Array
    entries: Ints
    lists: Ints
    """For each list: where it starts in `entries`, where it ends now, and how far a search has come."""
    port_count: int
    meter: Ints


def empty_timeline(claims: Claims) -> Timeline:
    table = claims.table
    most_marks = np.array([2, 0, 3, 3, 5, 5])[table["kind"]]
    bookings = np.bincount(table["port"], minlength=claims.port_count)
    marks = np.bincount(table["port"] >> 1, most_marks, claims.port_count // 2).astype(np.int64)
    first = boundaries(np.append(bookings, marks))
    lists = np.column_stack([first[:-1]] * 3)
    return Timeline(table, np.empty(first[-1], np.int64), lists, claims.port_count, claims.meter)


@tight
def earliest_start(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> int:
    """The first event from `start` on at which the transfer with these claims breaks no rule."""
    for claim in timeline.claims[first_claim:end_claim]:
        latest = _first_after(timeline, wide(claim.port), start + claim.offset) - 1
        timeline.lists[claim.port, _CURSOR] = max(latest, timeline.lists[claim.port, _FIRST])
    while True:
        start = _common_hole(timeline, first_claim, end_claim, start)
        for index in range(first_claim, end_claim):
            claim = timeline.claims[index]
            wait = _element_wait(timeline, claim, start + claim.offset) if claim.conflicts else 0
            if wait or _controls_collide(timeline, claim, start + claim.offset):
                start += max(wait, 1)
                break
        else:
            return start


@tight
def book(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> None:
    for index in range(first_claim, end_claim):
        claim = timeline.claims[index]
        begin = start + claim.offset
        for number in range(_mark_count(claim)):
            offset, mark = _mark(claim, number)
            _insert(timeline, timeline.port_count + (claim.port >> 1), begin + offset, mark)
        _insert(timeline, wide(claim.port), begin, index)


@tight
def recent_start(timeline: Timeline, first_claim: int, end_claim: int, depth: int) -> int:
    """The earliest start that puts these claims before at most `depth` bookings on each of their ports."""
    start = 0
    for index in range(first_claim, end_claim):
        claim = timeline.claims[index]
        at = timeline.lists[claim.port, _END] - depth - 1
        if at >= timeline.lists[claim.port, _FIRST]:
            start = max(start, (timeline.entries[at] >> _EVENT_SHIFT) - claim.offset)
    return start


@tight
def _common_hole(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> int:
    """The first start at which every port has room, from their cursors on. A port carries one message."""
    claims, entries, lists, _, meter = timeline
    index, settled = first_claim, 0
    while settled < end_claim - first_claim:
        claim = claims[index]
        begin, at = start + claim.offset, lists[claim.port, _CURSOR]
        while at < lists[claim.port, _END]:
            other, other_begin = claims[entries[at] & _DETAIL], entries[at] >> _EVENT_SHIFT
            room = other_begin - begin - claim.items
            if room >= _gap(claim, other) or (room == 0 and _holds_format(claim, other)):
                break
            other_end = other_begin + other.items
            if begin <= other_end and _holds_format(other, claim):
                begin = other_end
            else:
                begin = max(begin, other_end + _gap(other, claim))
            at += 1
        meter[0] += 1 + at - lists[claim.port, _CURSOR]
        # A paired payload that moves on from back to back needs a gap, so it looks at that neighbour again.
        lists[claim.port, _CURSOR] = max(at - 1, lists[claim.port, _FIRST]) if claim.kind >= PAIRED else at
        settled = settled + 1 if begin == start + claim.offset else 1
        start = begin - claim.offset
        index = index + 1 if index + 1 < end_claim else first_claim
    return start


@tight
def _holds_format(before: Record, after: Record) -> bool:
    """Paired payloads of one direction may run back to back, with the format left on."""
    return bool(before.kind >= PAIRED and before.kind == after.kind)


@tight
def _gap(before: Record, after: Record) -> int:
    """The events that must lie between two neighbours on a port."""
    if after.kind >= PAIRED:
        return FORMAT_LEAD_EVENTS  # The format goes on only once earlier writes have ended.
    if before.kind >= PAIRED:
        return wide(after.select_lead) - FORMAT_LEAD_EVENTS + 1  # An ordinary select comes after it is off.
    return 1 if after.kind == EARLY_POINTER else 0


@tight
def _element_wait(timeline: Timeline, claim: Record, begin: int) -> int:
    """A memory element serves the tile's send or its receive, never both at once."""
    own_drain, other_drain = (WRITE_DRAIN_EVENTS, 0) if claim.port & 1 else (0, WRITE_DRAIN_EVENTS)
    port = claim.port ^ 1
    last = _first_after(timeline, port, begin + claim.items + own_drain - 1) - 1
    for at in range(last, timeline.lists[port, _FIRST] - 1, -1):
        other = timeline.claims[timeline.entries[at] & _DETAIL]
        end = (timeline.entries[at] >> _EVENT_SHIFT) + other.items
        if end + other_drain <= begin:
            break
        if other.conflicts & claim.conflicts:
            return wide(end + other_drain - begin)
    return 0


@tight
def _controls_collide(timeline: Timeline, claim: Record, begin: int) -> bool:
    marks = timeline.port_count + (claim.port >> 1)
    timeline.meter[0] += _mark_count(claim)
    for number in range(_mark_count(claim)):
        offset, mark = _mark(claim, number)
        # Equal marks meet only between back-to-back payloads, where one of them is dropped.
        allowed = _MUX | _POINTER if claim.may_join and mark & (_MUX | _POINTER) else mark
        at = _first_after(timeline, marks, begin + offset) - 1
        while at >= timeline.lists[marks, _FIRST] and timeline.entries[at] >> _EVENT_SHIFT == begin + offset:
            if timeline.entries[at] & _DETAIL & ~allowed:
                return True
            at -= 1
    return False


@tight
def _mark_count(claim: Record) -> int:
    if claim.kind <= BORROW:
        return 2 if claim.kind == SEND else 0
    return 5 if claim.kind >= PAIRED and claim.selects else 3


@tight
def _mark(claim: Record, number: int) -> tuple[int, int]:
    """One of a claim's controls, and its event counted from the claim's first."""
    if claim.kind == SEND:
        return number, _SEND_START  # No control may fall on a send's first two events.
    if claim.kind < PAIRED:
        if number == 1:
            return -1 if claim.kind == EARLY_POINTER else 0, _POINTER
        return (claim.items if number else 0) - claim.select_lead, _MUX
    if number == 1:
        return 0, _PAIRED_POINTER
    if number < 3:
        return (claim.items if number else 0) - FORMAT_LEAD_EVENTS, _FORMAT
    return (claim.items if number == 4 else 0) - claim.select_lead, _PAIRED_MUX


@tight
def _first_after(timeline: Timeline, which: int, event: int) -> int:
    """Where a list's entries later than `event` start. Most are near its end, so search from there."""
    low, high = timeline.lists[which, _FIRST], timeline.lists[which, _END]
    key, stride = event << _EVENT_SHIFT | _DETAIL, 1
    while low < high:
        probe = max(high - stride, (low + high) >> 1)
        if timeline.entries[probe] > key:
            high, stride = probe, 2 * stride
        else:
            low = probe + 1
    return wide(low)


@tight
def _insert(timeline: Timeline, which: int, event: int, detail: int) -> None:
    entry, at = event << _EVENT_SHIFT | detail, timeline.lists[which, _END]
    timeline.lists[which, _END] = at + 1
    while at > timeline.lists[which, _FIRST] and timeline.entries[at - 1] > entry:
        timeline.entries[at] = timeline.entries[at - 1]
        at -= 1
    timeline.entries[at] = entry
