"""Hole filling: book transfers in a given order, each in the first hole that fits."""

import numpy as np

from ipubuild.backend.schedule.claims import BORROW, Claims, Successors
from ipubuild.backend.schedule.parts import restore, select
from ipubuild.backend.schedule.precedence import push_forward
from ipubuild.backend.schedule.timeline import Timeline, book, earliest_start, empty_timeline, recent_start
from ipubuild.engine.jit import tight
from ipubuild.ir.schedule import Order
from ipubuild.support.arrays import Ints, stable_order


def refill(claims: Claims, rank: Ints, depth: int) -> Ints:
    """Start events from booking by `rank`. A transfer looks for holes among a port's last `depth` bookings."""
    order = claims.order
    # No transfer may be booked before one that it must follow.
    rank = push_forward(order._replace(lag_events=np.zeros_like(order.lag_events)), rank)
    sequence = stable_order(rank)
    ranked = select(claims, sequence)
    start = ranked.release.copy()
    _book_all(empty_timeline(ranked), ranked.first, ranked.successors(), depth, start)
    return restore(start, sequence)


def justify(claims: Claims, start: Ints, depth: int) -> Ints:
    """Pack a schedule against its end, then against the barrier again. Each way closes some holes."""
    items = claims.items
    late = refill(_mirrored(claims), -(start + items)[::-1], depth)
    return refill(claims, -late[::-1] - items, depth)


def _mirrored(claims: Claims) -> Claims:
    """The problem with time and list order reversed. It has no controls, so it only suggests an order."""
    last, items = len(claims.release) - 1, claims.items
    table = claims.table.take(np.arange(len(claims.table))[::-1])
    table["transfer"], table["offset"], table["kind"] = last - table["transfer"], -table["offset"], BORROW
    earlier, later, lag = claims.order
    rank = np.argsort(later)[::-1]
    order = Order(last - later[rank], last - earlier[rank], (lag + items[later] - items[earlier])[rank])
    release, tail = (claims.tail - items)[::-1], (claims.release + items)[::-1]
    first = len(table) - claims.first[::-1]
    return claims._replace(table=table, first=first, release=release, tail=tail, order=order)


@tight
def _book_all(timeline: Timeline, first: Ints, successors: Successors, depth: int, start: Ints) -> None:
    """Raise each of `start` from its transfer's release to where the transfer is booked."""
    for transfer in range(len(start)):
        low, high = first[transfer], first[transfer + 1]
        event = max(start[transfer], recent_start(timeline, low, high, depth))
        start[transfer] = event = earliest_start(timeline, low, high, event)
        book(timeline, low, high, event)
        for edge in range(successors.first[transfer], successors.first[transfer + 1]):
            later = successors.later[edge]
            start[later] = max(start[later], event + successors.lag_events[edge])
