"""The order that suits all-to-all exchanges, which a greedy pass does not find."""

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.backend.schedule.parts import connect
from ipubuild.support.arrays import Ints, boundaries, totals


def rotation_rank(claims: Claims, lap_messages: int, by_share: bool) -> Ints:
    """An order in which to book transfers: every port goes through the rounds, at a pace set by its load.

    A sender moves on after `lap_messages` to one receiver, and sends the rest on later laps. With
    `by_share`, all ports progress by equal shares of their loads. Otherwise the most loaded lead.
    """
    (sender, receiver), items = claims.end_ports, claims.items
    earlier_messages = _before(np.ones_like(items), sender.astype(np.int32) << 16 | receiver, receiver, sender)
    lap = np.minimum(earlier_messages // max(lap_messages, 1), np.iinfo(np.int16).max).astype(np.int16)
    rounds = _rounds(claims).astype(np.int16)
    send_load, receive_load = (totals(port, items, 0)[port] for port in (sender, receiver))
    sent, received = (_before(items, port, rounds, lap, port) for port in (sender, receiver))
    if by_share:
        return (sent << 20) // send_load + (received << 20) // receive_load
    return np.asarray(np.minimum(sent - send_load, received - receive_load))


def _before(amounts: Ints, group: Ints, *keys: Ints) -> Ints:
    """The sum of the amounts before each one in its group, when sorted by `keys`, the last first."""
    order = np.lexsort(keys)
    running, group = boundaries(amounts[order])[:-1], group[order]
    before = np.empty(len(order), np.int64)
    before[order] = running - np.maximum.accumulate(running * (np.diff(group, prepend=-1) != 0))
    return before


def _rounds(claims: Claims) -> Ints:
    """Each transfer's round: in round `k`, a group's sender `i` sends to its receiver `i - k`.

    No two senders of a round share a receiver. Tile numbers follow the chip's columns, so a port's routes
    also change little from one round to the next. A multicast goes by its last receiver.
    """
    sender, receiver = claims.end_ports
    group = connect(sender, receiver, claims.port_count)
    sender_rank, sender_count = _ranks(sender, group)
    receiver_rank, receiver_count = _ranks(receiver, group)
    return np.asarray((sender_rank - receiver_rank) % np.maximum(sender_count, receiver_count))


def _ranks(ports: Ints, group: Ints) -> tuple[Ints, Ints]:
    """Each port's position among the distinct `ports` of its group, and their number."""
    used = np.flatnonzero(np.bincount(ports))
    used = used[np.argsort(group[used], kind="stable")]
    rank = np.zeros(len(group), np.int64)
    rank[used] = np.arange(len(used)) - np.searchsorted(group[used], group[used])
    return rank[ports], np.bincount(group[used], minlength=len(group))[group][ports]
