"""What fills a tile at its peak."""

import numpy as np

from ipubuild.ir.footprint import budget_parts
from ipubuild.ir.package.contents import Contents
from ipubuild.target.memory import TILE_BUDGET_BYTES
from ipubuild.tools.show.report import Report, Table


def peak_tables(tile: int, moment: int, live: list[tuple[str, str, int]], reserved: dict[str, int]) -> Report:
    """`live` has each buffer's name, role and bytes."""
    parts = sorted([*live, *((name, "", size) for name, size in reserved.items())], key=lambda part: -part[2])
    peak = {"tile": tile, "moment": moment, "bytes": sum(size for *_, size in parts), "of": TILE_BUDGET_BYTES}
    rows = [{"bytes": size, "role": role, "what": name} for name, role, size in parts]
    return [Table.of("The fullest tile at its peak", [peak]), Table.of("What fills it", rows)]


def fullest_tile(contents: Contents) -> Report:
    buffers, names = contents.buffers, contents.names.nodes
    reserved = budget_parts(contents.code, contents.rows, contents.host.tile_count)
    moments = np.unique(buffers.first)
    alive = (buffers.first <= moments[:, None]) & (moments[:, None] <= buffers.last)
    totals = np.array([buffers.size_bytes[chosen].sum(axis=0) for chosen in alive]) + sum(reserved.values())
    index, tile = divmod(int(totals.argmax()), contents.host.tile_count)
    live = [
        (buffer_name(contents, buffer), buffers.roles[buffer], int(buffers.size_bytes[buffer, tile]))
        for buffer in np.flatnonzero(alive[index] & (buffers.size_bytes[:, tile] > 0)).tolist()
    ]
    moment = int(moments[index])
    peak, parts = peak_tables(tile, moment, live, {name: int(sizes[tile]) for name, sizes in reserved.items()})
    doing = dict.fromkeys(f"{names[task.node]}: {task.what}" for task in contents.notes.tasks if task.moment == moment)
    return [peak._replace(columns={**peak.columns, "during": [", ".join(doing)]}), parts]


def buffer_name(contents: Contents, buffer: int) -> str:
    return f"{contents.names.nodes[contents.buffers.node[buffer]]} ({contents.buffers.labels[buffer]})"
