"""Split a problem into parts that cannot delay one another, so that search goes only where it pays."""

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.engine.jit import compiled
from ipubuild.ir.schedule import Order
from ipubuild.support.arrays import Ints, boundaries, ragged


def label_parts(claims: Claims) -> Ints:
    """Each transfer's part, numbered from 0. Transfers that meet on a tile are in one part."""
    tile = claims.table["port"] >> 1
    source = tile[claims.first[:-1]]
    root = connect(tile, source[claims.table["transfer"]], claims.port_count // 2)[source]
    return np.asarray((np.cumsum(np.bincount(root) > 0) - 1)[root])


def connect(left: Ints, right: Ints, count: int) -> Ints:
    """For each of `count` nodes, the lowest that it reaches through links between `left` and `right`."""
    root = np.arange(count)
    _unite(root, left.astype(np.int16), right.astype(np.int16))
    return root


def select(claims: Claims, transfers: Ints) -> Claims:
    """The claims of some whole parts, renumbered in the order of `transfers`."""
    owner, chosen = _entries(claims.first, transfers)
    table = claims.table.take(chosen)
    table["transfer"], table["continues"] = owner, _positions(chosen, len(claims.table))[table["continues"]]
    edge_first, later, lag_events = claims.successors()
    earlier, edges = _entries(edge_first, transfers)
    order = Order(earlier, _positions(transfers, len(claims.release))[later[edges]], lag_events[edges])
    first, release, tail = boundaries(np.bincount(owner)), claims.release[transfers], claims.tail[transfers]
    return claims._replace(table=table, first=first, release=release, tail=tail, order=order)


def restore(values: Ints, transfers: Ints) -> Ints:
    """Undo the renumbering of a `select` that took every transfer."""
    return values[_positions(transfers, len(transfers))[:-1]]


def _positions(chosen: Ints, count: int) -> Ints:
    """Where each number below `count` is in `chosen`. Looking up -1 gives -1."""
    positions = np.full(count + 1, -1, np.int32)
    positions[chosen] = np.arange(len(chosen))
    return positions


def _entries(first: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """The entries of some groups: the position of each one's group in `groups`, and its own index."""
    owner, position = ragged(first[groups + 1] - first[groups])
    return owner, first[groups][owner] + position


@compiled
def _unite(root: Ints, left: Ints, right: Ints) -> None:
    """Union-find, with splicing. A node's parent is never above it."""
    for link in range(len(left)):
        one, other = left[link], right[link]
        while root[one] != root[other]:
            if root[one] < root[other]:
                one, other = other, one
            above = root[one]
            root[one] = root[other]
            one = above
    for member in range(len(root)):
        root[member] = root[root[member]]
