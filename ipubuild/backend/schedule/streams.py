"""Queue up interchangeable transfers, so that the greedy pass weighs only the first of each queue."""

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.support.arrays import Ints, stable_order

_ODD_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


def next_in_stream(claims: Claims) -> Ints:
    """For each transfer, the next in the list with the same ports, length and conflicts, or -1.

    Transfers that the order constrains join no queue. They are compared by a hash, because a collision
    would only fix the order of two transfers that are free to run either way.
    """
    table, (first, second) = claims.table, _ODD_MULTIPLIERS
    mixed = (table["port"].astype(np.int64) << 16 | table["items"]) << 3 | table["kind"]
    mixed = (mixed + table["conflicts"] * first) * second
    key = np.add.reduceat((mixed ^ mixed >> 29) * second, claims.first[:-1])
    free = np.ones(len(key), bool)
    free[claims.order.earlier] = free[claims.order.later] = False
    ranked = np.flatnonzero(free)
    ranked = ranked[stable_order(key[ranked])]
    same = key[ranked[1:]] == key[ranked[:-1]]
    following = np.full(len(key), -1, np.int32)
    following[ranked[:-1][same]] = ranked[1:][same]
    return following
