"""The order that suits all-to-all exchanges, which a greedy pass does not find."""

import numpy as np

from ipubuild.arrays import Ints
from ipubuild.exchange.claims import Claims
from ipubuild.exchange.parts import connect


def rotation_rounds(claims: Claims) -> Ints:
    """Each transfer's round: in round `k`, a group's sender `i` sends to its receiver `i - k`.

    No two senders of a round share a receiver. Tile numbers follow the chip's columns, so a port's routes
    also change little from one round to the next. A multicast goes by its last receiver.
    """
    port = claims.table["port"]
    sender, receiver = port[claims.first[:-1]], port[claims.first[1:] - 1]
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
