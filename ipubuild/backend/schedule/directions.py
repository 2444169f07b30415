"""The order that suits paired transfers, whose receivers lie idle whenever the direction changes."""

import numpy as np

from ipubuild.backend.schedule.claims import PAIRED, Claims
from ipubuild.support.arrays import Array, Ints


def has_handovers(claims: Claims) -> bool:
    """Whether some pair receives paired payloads from both directions."""
    port, kind = claims.table["port"], claims.table["kind"]
    return bool(np.isin(port[kind == PAIRED], port[kind == PAIRED + 1], kind="table").any())


def direction_lean(claims: Claims) -> Array:
    """From 1 for a paired transfer that reaches all its receivers in direction 1, to -1 for direction 2.

    A multicast may go both ways. In order of lean, senders follow the chip's columns, so each receiver of
    a group changes direction once. An ordinary transfer has 0.
    """
    kind, first = claims.table["kind"], claims.first[:-1]
    one, two = (np.add.reduceat(kind == paired, first, dtype=np.int64) for paired in (PAIRED, PAIRED + 1))
    return np.asarray((one - two) / np.maximum(one + two, 1))


def direction_rank(claims: Claims, start: Ints, first_direction: int) -> Ints:
    """An order in which to book transfers: ordinary ones, then one direction, then the other. Ties go by `start`."""
    paired = claims.table["kind"][claims.first[1:] - 1] >= PAIRED
    lean = direction_lean(claims)
    return np.argsort(np.lexsort((start, -lean if first_direction == 1 else lean, paired)))
