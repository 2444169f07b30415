"""Exact timing: the earliest start at which a transfer fits among those already booked, holes included.

Every rule of the fabric that the scheduler obeys is in this file, except the order between transfers.
A function named `..._wait` gives the events by which one rule delays a claim that would begin at `begin`.

One rule is stricter than the chip's. A `sendpicp` must sit at an even word index, which the encoder reaches by
splitting an earlier instruction. Among messages of under 8 items there may be none to split, so a tile that has such a
message never puts two controls on one event.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.claims import BORROW, EARLY_POINTER, PAIRED, SEND, Claims
from ipubuild.engine.jit import Record, tight, wide
from ipubuild.support.arrays import Array, Ints, boundaries
from ipubuild.target.fabric import FORMAT_LEAD_EVENTS, WRITE_DRAIN_EVENTS

_EVENT_SHIFT = 31
_DETAIL = (1 << _EVENT_SHIFT) - 1
_FIRST, _END, _CURSOR = range(3)
_MUX, _POINTER, _PAIRED_MUX, _PAIRED_POINTER, _FORMAT = 1, 2, 4, 8, 16

_QUIET_EVENTS = 2
"""No control may fall on a message's first two events."""

_FEW_CLAIMS = 8
"""With more than these, looking at all of a transfer's ports again after each delay costs more than it saves."""


class Timeline(NamedTuple):
    """Sorted lists of `event << 31 | detail`: the claims booked on each port, then the controls of each tile.

    Controls that the encoder will drop are listed too, because a transfer booked later may need them again.
    """

    claims: Array
    entries: Ints
    lists: Ints
    """For each list: where it starts in `entries`, where it ends now, and how far a search has come."""
    port_count: int
    meter: Ints


def empty_timeline(claims: Claims) -> Timeline:
    port, kind = claims.table["port"], claims.table["kind"]
    most_controls = 3 * (kind > BORROW) + 2 * (kind >= PAIRED)
    controls = np.bincount(port >> 1, most_controls, claims.port_count // 2).astype(np.int64)
    first = boundaries(np.append(np.bincount(port, minlength=claims.port_count), controls))
    lists = np.column_stack([first[:-1]] * 3)
    return Timeline(claims.table, np.empty(first[-1], np.int64), lists, claims.port_count, claims.meter)


@tight
def earliest_start(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> int:
    """The first event from `start` on at which the transfer with these claims breaks no rule."""
    for claim in timeline.claims[first_claim:end_claim]:
        latest = _first_after(timeline, wide(claim.port), start + claim.offset) - 1
        timeline.lists[claim.port, _CURSOR] = max(latest, timeline.lists[claim.port, _FIRST])
    while True:
        hole = _common_hole(timeline, first_claim, end_claim, start)
        start = _past_hazards(timeline, first_claim, end_claim, hole)
        if start == hole:
            return start


@tight
def book(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> None:
    for index in range(first_claim, end_claim):
        claim = timeline.claims[index]
        begin = start + claim.offset
        _insert(timeline, wide(claim.port), begin, index)
        for number in range(_control_count(claim)):
            offset, control = _control(claim, number)
            _insert(timeline, timeline.port_count + (claim.port >> 1), begin + offset, control)


@tight
def recent_start(timeline: Timeline, first_claim: int, end_claim: int, depth: int) -> int:
    """The earliest start that puts these claims before at most `depth` bookings on each of their ports."""
    start = 0
    for claim in timeline.claims[first_claim:end_claim]:
        at = timeline.lists[claim.port, _END] - max(depth, 0) - 1
        if at >= timeline.lists[claim.port, _FIRST]:
            start = max(start, (timeline.entries[at] >> _EVENT_SHIFT) - claim.offset)
    return start


@tight
def _common_hole(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> int:
    """The first start at which every claimed port has room."""
    index, settled = first_claim, 0
    while settled < end_claim - first_claim:
        claim = timeline.claims[index]
        wait = _port_wait(timeline, claim, start + claim.offset)
        start, settled = start + wait, 1 if wait else settled + 1
        index = index + 1 if index + 1 < end_claim else first_claim
    return start


@tight
def _past_hazards(timeline: Timeline, first_claim: int, end_claim: int, start: int) -> int:
    """`start` if it suits all memory elements and controls, and else a later event, before which none does."""
    index, settled = first_claim, 0
    while settled < end_claim - first_claim:
        claim = timeline.claims[index]
        begin = start + claim.offset
        wait = _element_wait(timeline, claim, begin) if claim.conflicts else 0
        if wait == 0 and claim.kind == SEND:
            wait = _send_wait(timeline, claim, begin)
        elif wait == 0 and claim.kind != BORROW:
            wait = _receive_wait(timeline, claim, begin)
        if wait and end_claim - first_claim <= _FEW_CLAIMS:
            return start + wait
        start, settled = start + wait, 0 if wait else settled + 1
        index = index + 1 if index + 1 < end_claim else first_claim
    return start


@tight
def _port_wait(timeline: Timeline, claim: Record, begin: int) -> int:
    """A port carries one message at a time. The search goes on from the port's cursor."""
    claims, entries, lists, _, meter = timeline
    event, at = begin, lists[claim.port, _CURSOR]
    while at < lists[claim.port, _END]:
        other, other_begin = claims[entries[at] & _DETAIL], entries[at] >> _EVENT_SHIFT
        room, other_end = other_begin - event - claim.items, other_begin + other.items
        if room >= _gap(claim, other) or (room == 0 and _holds_format(claim, other)):
            break
        abuts = event <= other_end and _holds_format(other, claim)
        event = other_end if abuts else max(event, other_end + _gap(other, claim))
        at += 1
    meter[0] += 1 + at - lists[claim.port, _CURSOR]
    # A paired payload that moves on from back to back needs a gap, so it looks at that neighbour again.
    lists[claim.port, _CURSOR] = max(at - 1, lists[claim.port, _FIRST]) if claim.kind >= PAIRED else at
    return event - begin


@tight
def _holds_format(before: Record, after: Record) -> bool:
    """Paired payloads of one direction may run back to back, with the format left on."""
    return bool(before.kind >= PAIRED and before.kind == after.kind)


@tight
def _gap(before: Record, after: Record) -> int:
    """The events that must lie between two neighbours on a port."""
    if before.kind >= PAIRED and after.kind >= PAIRED and before.kind != after.kind:
        # The direction changes, so the other member takes over the mux, but not before the format goes off.
        return wide(after.select_lead) - FORMAT_LEAD_EVENTS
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
        timeline.meter[0] += 1
        other = timeline.claims[timeline.entries[at] & _DETAIL]
        free = (timeline.entries[at] >> _EVENT_SHIFT) + other.items + other_drain
        if free <= begin:
            break
        if other.conflicts & claim.conflicts:
            return wide(free - begin)
    return 0


@tight
def _send_wait(timeline: Timeline, send: Record, begin: int) -> int:
    """Start no message on one of the tile's controls, nor just before one."""
    controls = timeline.port_count + (send.port >> 1)
    last = _first_after(timeline, controls, begin + _quiet_span(send) - 1) - 1
    for at in range(last, timeline.lists[controls, _FIRST] - 1, -1):
        timeline.meter[0] += 1
        event = (timeline.entries[at] >> _EVENT_SHIFT) - begin
        if event < 0:
            break
        quiet_from, quiet_until = _quiet_around(send, event)
        if event < quiet_until:
            return wide(event + 1 - quiet_from)
    return 0


@tight
def _receive_wait(timeline: Timeline, receive: Record, begin: int) -> int:
    for number in range(_control_count(receive)):
        timeline.meter[0] += 2
        offset, control = _control(receive, number)
        wait = _quiet_wait(timeline, receive.port ^ 1, begin + offset)
        if wait or _event_is_taken(timeline, receive, control, begin + offset):
            return max(wait, 1)
    return 0


@tight
def _quiet_wait(timeline: Timeline, port: int, event: int) -> int:
    """Keep a control off the start of the port's messages. A message of one item reaches into the next."""
    end = _first_after(timeline, port, event)
    for entry in timeline.entries[max(end - 2, timeline.lists[port, _FIRST]) : end]:
        send, since = timeline.claims[entry & _DETAIL], event - (entry >> _EVENT_SHIFT)
        if send.kind == SEND and since < _quiet_span(send):
            return wide(max(_quiet_around(send, since)[1] - since, 0))
    return 0


@tight
def _quiet_span(send: Record) -> int:
    """The events from a send's start to the end of its last message's quiet ones."""
    return wide(send.items - send.message_items + _QUIET_EVENTS)


@tight
def _quiet_around(send: Record, event: int) -> tuple[int, int]:
    """The last run of quiet events that starts by `event`, all counted from the send's start."""
    if send.message_items <= _QUIET_EVENTS:
        return 0, _quiet_span(send)
    message_start = event - event % send.message_items
    return message_start, message_start + _QUIET_EVENTS


@tight
def _event_is_taken(timeline: Timeline, receive: Record, control: int, event: int) -> bool:
    """Only an ordinary pointer and an ordinary mux control may share an event, in a `sendpicp`."""
    # Equal controls meet only between back-to-back payloads, where one of them is dropped.
    allowed = _MUX | _POINTER if receive.may_join and control & (_MUX | _POINTER) else control
    controls = timeline.port_count + (receive.port >> 1)
    at = _first_after(timeline, controls, event) - 1
    while at >= timeline.lists[controls, _FIRST] and timeline.entries[at] >> _EVENT_SHIFT == event:
        if timeline.entries[at] & _DETAIL & ~allowed:
            return True
        at -= 1
    return False


@tight
def _control_count(claim: Record) -> int:
    if claim.kind <= BORROW:
        return 0
    return 5 if claim.kind >= PAIRED and claim.selects else 3


@tight
def _control(receive: Record, number: int) -> tuple[int, int]:
    """The event of one of a receive's controls, counted from its first write, and which control it is."""
    if receive.kind < PAIRED:
        if number == 1:
            return -1 if receive.kind == EARLY_POINTER else 0, _POINTER
        return (receive.items if number else 0) - receive.select_lead, _MUX
    if number == 1:
        return 0, _PAIRED_POINTER
    if number < 3:
        return (receive.items if number else 0) - FORMAT_LEAD_EVENTS, _FORMAT
    return (receive.items if number == 4 else 0) - receive.select_lead, _PAIRED_MUX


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
