"""The order that suits all-to-all exchanges, which a greedy pass does not find."""

import numpy as np

from ipubuild.arrays import Ints, boundaries, totals
from ipubuild.exchange.claims import Claims
from ipubuild.exchange.parts import connect


def messages_per_pair(claims: Claims) -> float:
    """The mean length of a round, in transfers, for a sender that takes part in it."""
    sender, receiver = claims.end_ports
    pairs = np.sort(sender.astype(np.int32) << 16 | receiver)
    return len(pairs) / (1 + np.count_nonzero(np.diff(pairs)))


def rotation_rank(claims: Claims, by_share: bool) -> Ints:
    """An order in which to book transfers: every port goes through the rounds, at a pace set by its load.

    With `by_share`, all ports progress by equal shares of their loads. Otherwise the most loaded lead.
    """
    rounds, items = _rounds(claims), claims.items
    (send_left, send_load), (receive_left, receive_load) = (_loads(ports, rounds, items) for ports in claims.end_ports)
    if by_share:
        return -((send_left << 20) // send_load + (receive_left << 20) // receive_load)
    return -np.maximum(send_left, receive_left)


def _loads(port: Ints, rounds: Ints, items: Ints) -> tuple[Ints, Ints]:
    """The items that each transfer's port has left when that transfer's turn comes, and that it has in all."""
    order = np.argsort(rounds.astype(np.int16), kind="stable")
    order = order[np.argsort(port[order], kind="stable")]
    load = totals(port, items, 0)
    left = np.empty(len(port), np.int64)
    left[order] = np.cumsum(load)[port[order]] - boundaries(items[order])[:-1]
    return left, load[port]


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
