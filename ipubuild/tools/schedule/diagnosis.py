"""Where a schedule's time went: its horizon, divided up along the critical chain."""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.chain import Cause, Link, critical_chain
from ipubuild.backend.schedule.claims import Claims
from ipubuild.backend.schedule.timeline import book, earliest_start, empty_timeline
from ipubuild.support.arrays import Ints


class Spent(NamedTuple):
    """Events, by what they went on."""

    payload: int = 0
    route: int = 0
    """Flight time. It is negative where a short route follows a long one."""
    element_hazard: int = 0
    order: int = 0
    control_collision: int = 0
    idle: int = 0
    """The transfer could have started sooner, had the rest of the chain not been there."""


class Diagnosis(NamedTuple):
    chain: list[Link]
    before: list[Spent]
    """For each link, the events since the start of the one before it, or since the barrier."""
    total: Spent
    """Adds up to the horizon."""


def diagnose(claims: Claims, start: Ints) -> Diagnosis:
    chain, items = critical_chain(claims, start), claims.items
    if not chain:
        return Diagnosis([], [], Spent())
    before, previous = [], chain[0].transfer
    for link, possible in zip(chain, _possible_starts(claims, start, chain), strict=True):
        waited = _waited(link, int(start[previous]), int(items[previous]))
        idle = int(start[link.transfer]) - possible
        before.append(waited._replace(control_collision=possible - link.ready_event, idle=idle))
        previous = link.transfer
    last = Spent(payload=int(items[previous]), route=int(claims.own_tail[previous] - items[previous]))
    return Diagnosis(chain, before, Spent._make(map(sum, zip(*before, last, strict=True))))


def _waited(link: Link, previous_start: int, previous_items: int) -> Spent:
    events = link.ready_event - previous_start
    match link.cause:
        case Cause.BARRIER:
            return Spent(route=link.ready_event)
        case Cause.ELEMENT:
            return Spent(element_hazard=events)
        case Cause.ORDER:
            return Spent(order=events)
    return Spent(payload=previous_items, route=events - previous_items)


def _possible_starts(claims: Claims, start: Ints, chain: list[Link]) -> list[int]:
    """The first event at which each link's controls fit. Its ports and memory are free from `ready_event`."""
    timeline, first = empty_timeline(claims), claims.first.tolist()
    by_time = np.argsort(start)
    for transfer in by_time[~np.isin(by_time, [link.transfer for link in chain])].tolist():
        book(timeline, first[transfer], first[transfer + 1], int(start[transfer]))
    possible = []
    for transfer, _, _, ready_event in chain:
        low, high, actual = first[transfer], first[transfer + 1], int(start[transfer])
        possible.append(min(earliest_start(timeline, low, high, ready_event), actual))
        book(timeline, low, high, actual)
    return possible
