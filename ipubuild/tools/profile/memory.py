"""How full each tile gets."""

import numpy as np

from ipubuild.backend.scoring import row_sizes
from ipubuild.ir.buffers import row_room
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import Ints
from ipubuild.target import memory


def peak_parts(contents: Contents) -> dict[str, Ints]:
    """The bytes on each tile when that tile is fullest: its code, its rows, and its buffers by role."""
    table, tile_count = contents.buffers, contents.host.tile_count
    change = np.zeros((int(table.last.max()) + 2, tile_count), np.int64)
    np.add.at(change, table.first, table.size_bytes)
    np.subtract.at(change, table.last + 1, table.size_bytes)
    fullest = change.cumsum(axis=0).argmax(axis=0)
    live = table.size_bytes * ((table.first[:, None] <= fullest) & (fullest <= table.last[:, None]))
    roles = np.array(table.roles)
    # The longest-lived first, so that a stack of them has a level base.
    order = sorted(set(table.roles), key=lambda it: (-int((table.last - table.first)[roles == it].min()), it))
    return {
        "code": np.full(tile_count, memory.CODE_BYTES),
        "rows": row_room(row_sizes(contents.rows.exchanges, tile_count).sum(axis=0)),
        **{role: live[roles == role].sum(axis=0) for role in order},
    }
