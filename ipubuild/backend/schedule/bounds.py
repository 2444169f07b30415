"""Horizons that no schedule can beat.

The proven bound is the largest of these: the longest path through the order between transfers; each port's items, plus
the earliest that any can begin and the least that must follow the last; and the same for each tile's sends and receives
of one conflict class. It ignores handovers, hazards that span tiles, and a multicast's gaps between senders.
"""

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.ir.schedule import MOST_CLASSES
from ipubuild.support.arrays import Ints


def endpoint_bound(claims: Claims) -> int:
    """The most items that any one tile sends or receives."""
    return int(np.bincount(claims.table["port"], claims.table["items"]).max(initial=0))


def lower_bound(claims: Claims) -> int:
    """The endpoint bound, tightened by routes, order and memory elements.

    Claims that exclude one another take at least the sum of their items. The first cannot begin before the
    earliest of their releases, and the last is followed by the shortest of their tails. That holds for a
    port's claims, and for a tile's sends and receives of one conflict class.
    """
    table = claims.table
    transfer, offset, items, port = (table[field] for field in ("transfer", "offset", "items", "port"))
    before = claims.release[transfer] + offset
    after = claims.tail[transfer] - offset - items
    bound = max(claims.horizon(claims.release), _one_at_a_time(port, before, items, after))
    classes = int(np.bitwise_or.reduce(table["conflicts"])).bit_length()
    # The last class may stand for several, which do not all exclude the same sends.
    for bit in range(min(classes, MOST_CLASSES - 1)):
        member = np.flatnonzero(table["conflicts"] >> bit & 1)
        bound = max(bound, _one_at_a_time(port[member] >> 1, before[member], items[member], after[member]))
    return bound


def _one_at_a_time(group: Ints, before: Ints, items: Ints, after: Ints) -> int:
    load = np.bincount(group, items).astype(np.int64)
    least_before, least_after = np.full((2, len(load)), 1 << 40)
    np.minimum.at(least_before, group, before)
    np.minimum.at(least_after, group, after)
    return int((least_before + load + least_after)[load > 0].max(initial=0))
