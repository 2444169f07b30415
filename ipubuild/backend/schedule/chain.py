"""The critical chain of a schedule: the transfers that wait for one another up to its horizon."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.support.arrays import Ints
from ipubuild.target.fabric import WRITE_DRAIN_EVENTS


class Cause(IntEnum):
    """What a transfer waited for last."""

    BARRIER = 0
    SENDER = 1
    RECEIVER = 2
    ELEMENT = 3
    ORDER = 4


class Link(NamedTuple):
    transfer: int
    cause: Cause
    tile: int
    """Where it met the transfer before it, for a port or an element."""
    ready_event: int
    """The start that this cause alone would have allowed."""


class Waits(NamedTuple):
    """Transfers, each with one that it follows and the start which that one allows."""

    transfer: Ints
    blocker: Ints
    ready_event: Ints
    cause: Ints
    tile: Ints


def critical_chain(claims: Claims, start: Ints) -> list[Link]:
    """From the barrier to the transfer that ends last."""
    if not len(start):
        return []
    waits = waits_of(claims, start)
    latest = np.full(len(start), -1)
    np.maximum.at(latest, waits.transfer, waits.ready_event.astype(np.int64) << 31 | np.arange(len(waits.transfer)))

    chain: dict[int, Link] = {}
    transfer = int(np.argmax(start + claims.own_tail))
    while True:
        ready_event, wait = divmod(int(latest[transfer]), 1 << 31)
        # Routes of different lengths can make two transfers follow each other on different ports.
        if ready_event < claims.release[transfer] or waits.blocker[wait] in chain:
            chain[transfer] = Link(transfer, Cause.BARRIER, -1, int(claims.release[transfer]))
            return list(reversed(chain.values()))
        chain[transfer] = Link(transfer, Cause(waits.cause[wait]), int(waits.tile[wait]), ready_event)
        transfer = int(waits.blocker[wait])


def waits_of(claims: Claims, start: Ints) -> Waits:
    found = (_port_waits(claims, start), *_element_waits(claims, start), _order_waits(claims, start))
    return Waits._make(map(np.concatenate, zip(*found, strict=True)))


def _following(claims: Claims, start: Ints, before: Ints, after: Ints, gap: Ints | int, cause: Ints) -> Waits:
    """The waits of claims `after`, which begin `gap` events or more after claims `before` end."""
    transfer, offset, items, port = (claims.table[field] for field in ("transfer", "offset", "items", "port"))
    ready_event = start[transfer[before]] + offset[before] + items[before] + gap - offset[after]
    return Waits(transfer[after], transfer[before], ready_event, cause, port[after] >> 1)


def _port_waits(claims: Claims, start: Ints) -> Waits:
    before, after = claims.neighbours(start)
    return _following(claims, start, before, after, 0, Cause.SENDER + (claims.table["port"][after] & 1))


def _element_waits(claims: Claims, start: Ints) -> list[Waits]:
    table, waits = claims.table, []
    for bit in range(int(np.bitwise_or.reduce(table["conflicts"])).bit_length()):
        member = np.flatnonzero(table["conflicts"] >> bit & 1)
        port = table["port"][member].astype(np.int64)
        rank = np.argsort(port >> 1 << 32 | start[table["transfer"][member]] + table["offset"][member])
        member, port = member[rank], port[rank]
        turn = np.flatnonzero(port[1:] == port[:-1] ^ 1)
        drain, cause = WRITE_DRAIN_EVENTS * (port[turn] & 1), np.full(len(turn), Cause.ELEMENT)
        waits.append(_following(claims, start, member[turn], member[turn + 1], drain, cause))
    return waits


def _order_waits(claims: Claims, start: Ints) -> Waits:
    earlier, later, lag = claims.order
    return Waits(later, earlier, start[earlier] + lag, np.full(len(lag), Cause.ORDER), np.full(len(lag), -1))
