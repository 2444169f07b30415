"""A problem as claims on ports: the form that the scheduler's loops work on.

Each tile has two ports: `2 * tile` sends and `2 * tile + 1` receives. A transfer that starts at event `S`
holds each port that it claims from `S + offset`, for `items` events.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.precedence import push_backward, push_forward
from ipubuild.backend.schedule.timing import time_receives
from ipubuild.ir.phase import owners
from ipubuild.ir.schedule import Order, Problem
from ipubuild.support.arrays import Array, Ints, boundaries, stable_order
from ipubuild.target import fabric, topology

# The kinds of claim. The two paired kinds are the two directions, in order.
SEND, BORROW, ORDINARY, EARLY_POINTER, PAIRED = range(5)

_CLAIM = np.dtype(
    [
        ("conflicts", np.int64),  # As in `Problem`.
        ("transfer", np.int32),
        ("continues", np.int32),  # The claim after which this one needs no pointer, or -1.
        ("port", np.int16),
        ("offset", np.int16),
        ("items", np.int16),
        ("message_items", np.int16),  # Less than `items` in a bundle of several messages.
        ("select_lead", np.int16),  # How long before the first write the select comes.
        ("kind", np.int8),
        ("selects", np.bool_),
        ("may_join", np.bool_),
    ],
    align=True,
)


class Successors(NamedTuple):
    """The order between transfers, with where each earlier transfer's edges start."""

    first: Ints
    later: Ints
    lag_events: Ints


class Claims(NamedTuple):
    table: Array
    """Each transfer's send, then its partner's lane if it is paired, then its receives."""
    first: Ints
    """Where each transfer's claims start, then where the last ones end."""
    release: Ints
    """The earliest start of each transfer."""
    tail: Ints
    """The least time from each transfer's start to the end of the phase."""
    order: Order
    port_count: int
    meter: Ints
    """One number: the steps that searches over these claims, or any taken from them, have made so far."""

    @property
    def items(self) -> Ints:
        """The events that each transfer lasts."""
        return self.table["items"][self.first[:-1]].astype(np.int64)

    @property
    def end_ports(self) -> tuple[Ints, Ints]:
        """Each transfer's sending port, and the last of its receiving ports."""
        return self.table["port"][self.first[:-1]], self.table["port"][self.first[1:] - 1]

    @property
    def own_tail(self) -> Ints:
        """The events from each transfer's start until its own rows may end."""
        drained = self.table["offset"] + fabric.WRITE_DRAIN_EVENTS * (self.table["port"] & 1)
        return self.items + np.maximum.reduceat(drained, self.first[:-1])

    def neighbours(self, start: Ints) -> tuple[Ints, Ints]:
        """Pairs of claims that follow one another on a port."""
        port = self.table["port"].astype(np.int64)
        rank = stable_order(port << 32 | start[self.table["transfer"]] + self.table["offset"])
        same_port = port[rank[1:]] == port[rank[:-1]]
        return rank[:-1][same_port], rank[1:][same_port]

    def successors(self) -> Successors:
        earlier, later, lag_events = self.order
        first = boundaries(np.bincount(earlier, minlength=len(self.release)))
        return Successors(first, later.astype(np.int64), lag_events.astype(np.int64))

    def horizon(self, start: Ints) -> int:
        return int((start + self.tail).max(initial=0))


def claim_ports(problem: Problem) -> Claims:
    receives = time_receives(problem)
    senders = 1 + problem.paired
    first = problem.destination_first + boundaries(senders)
    table = np.zeros(first[-1], _CLAIM)
    transfer = owners(first)
    table["transfer"], table["items"], table["continues"] = transfer, problem.items[transfer], -1
    table["message_items"] = table["items"]

    send = first[:-1]
    table["port"][send], table["conflicts"][send] = 2 * problem.source_tile, problem.send_conflicts
    borrow = send[problem.paired] + 1
    table["port"][borrow] = 2 * topology.partner(problem.source_tile[problem.paired])
    table["kind"][borrow] = BORROW

    receive = np.arange(len(receives.transfer)) + np.cumsum(senders)[receives.transfer]
    kind = np.where(receives.paired, PAIRED + receives.direction - 1, ORDINARY + receives.early_pointer)
    for field, values in (
        ("port", 2 * problem.destination_tile + 1),
        ("offset", receives.write_offset),
        ("select_lead", receives.write_offset - receives.select_offset),
        ("kind", kind),
        ("selects", receives.selects),
        ("may_join", receives.may_join),
        ("conflicts", problem.receive_conflicts),
        ("continues", np.where(problem.continues < 0, -1, receive[problem.continues])),
    ):
        table[field][receive] = values

    groups = problem.destination_first[:-1]
    # No control may fall before event 1.
    release = np.maximum(1 - np.minimum.reduceat(receives.select_offset, groups), 0)
    last_write = np.maximum.reduceat(receives.write_offset, groups)
    tail = problem.items + np.maximum(last_write + fabric.WRITE_DRAIN_EVENTS, 0)
    order = problem.order
    release, tail = push_forward(order, release), push_backward(order, tail)
    return Claims(table, first, release, tail, order, 2 * problem.tile_count, np.zeros(1, np.int64))
