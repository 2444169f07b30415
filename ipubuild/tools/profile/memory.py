"""How full each tile gets."""

import numpy as np

from ipubuild.ir.footprint import budget_parts
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import Ints


def peak_moments(contents: Contents) -> Ints:
    """By tile: the first moment at which it is fullest."""
    table = contents.buffers
    change = np.zeros((int(table.last.max()) + 2, contents.host.tile_count), np.int64)
    np.add.at(change, table.first, table.size_bytes)
    np.subtract.at(change, table.last + 1, table.size_bytes)
    return np.asarray(change.cumsum(axis=0).argmax(axis=0))


def peak_parts(contents: Contents) -> dict[str, Ints]:
    """The bytes on each tile when that tile is fullest: its code, its rows, and its buffers by role."""
    table, tile_count, fullest = contents.buffers, contents.host.tile_count, peak_moments(contents)
    live = table.size_bytes * ((table.first[:, None] <= fullest) & (fullest <= table.last[:, None]))
    roles = np.array(table.roles)
    # The longest-lived first, so that a stack of them has a level base.
    order = sorted(set(table.roles), key=lambda role: (-int((table.last - table.first)[roles == role].min()), role))
    return {
        **budget_parts(contents.code, contents.rows, tile_count),
        **{role: live[roles == role].sum(axis=0) for role in order},
    }
