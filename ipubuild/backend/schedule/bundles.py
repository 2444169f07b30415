"""Schedule runs of very short messages as one transfer.

A receiver needs no controls between messages that come back to back from one sender to adjacent addresses.
Bundling such runs keeps them together, which saves those controls, their row words and the time to place them.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.claims import ORDINARY, Claims
from ipubuild.backend.schedule.parts import select
from ipubuild.support.arrays import Bools, Ints, totals
from ipubuild.target import fabric

_MOST_ITEMS = fabric.write_lag(0) - 2
"""Shorter than any write lag, so that a bundle's deselect never meets its own pointer."""


class Bundles(NamedTuple):
    claims: Claims
    """With one transfer for each bundle."""
    bundle: Ints
    """The bundle of each original transfer."""
    offset: Ints
    """When each original transfer starts within its bundle."""

    def unpack(self, start: Ints) -> Ints:
        return self.offset + start[self.bundle]


def bundle_runs(claims: Claims, longest_items: int) -> Bundles:
    """Bundle runs of equal unicasts, of up to `longest_items` each, that are neighbours in the list."""
    items, index = claims.items, np.arange(len(claims.release))
    joins = _joins_previous(claims, items <= min(longest_items, _MOST_ITEMS))
    if not joins.any():
        return Bundles(claims, index, np.zeros_like(index))
    run_first = np.maximum.accumulate(np.where(joins, 0, index))
    position = (index - run_first) % np.maximum(_MOST_ITEMS // items, 1)
    heads, bundle = np.flatnonzero(position == 0), np.cumsum(position == 0) - 1

    # What continued a bundle's last message now continues the bundle.
    table = claims.table.take(np.arange(len(claims.table)))
    moved = claims.first[heads[bundle]] - claims.first[:-1]
    continues = table["continues"]
    continues += np.where(continues < 0, 0, moved[table["transfer"][continues]]).astype(np.int32)
    packed = select(claims._replace(table=table), heads)
    total = totals(bundle, items, len(heads))
    packed.table["items"] = total[packed.table["transfer"]]
    return Bundles(packed._replace(tail=packed.tail + total - items[heads]), bundle, position * items)


def _joins_previous(claims: Claims, short: Bools) -> Bools:
    table, send, receive = claims.table, claims.first[:-1], claims.first[1:] - 1
    free = short & (receive == send + 1) & (table["kind"][receive] == ORDINARY)
    free[claims.order.earlier] = free[claims.order.later] = False
    joins = free[1:] & free[:-1] & (table["continues"][receive[1:]] == receive[:-1])
    if joins.any():
        for field, claim in (("port", send), ("items", send), ("conflicts", send), ("conflicts", receive)):
            values = table[field][claim]
            joins &= values[1:] == values[:-1]
    return np.append(False, joins)
