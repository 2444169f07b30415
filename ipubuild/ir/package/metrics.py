"""A package's figures. They hold no time, path or fingerprint, so any machine gets the same ones."""

from typing import Any

import numpy as np

from ipubuild.backend.scoring import exchange_length, row_sizes, slowest_tile
from ipubuild.ir.buffers import row_room
from ipubuild.ir.cycles import Timing, add_up
from ipubuild.ir.package.contents import Contents, Port
from ipubuild.target import memory


def timings_of(contents: Contents) -> list[Timing]:
    lengths = map(exchange_length, contents.rows.exchanges, contents.rows.patches)
    return [
        Timing(
            slowest_tile([batch.calls for batch in it.batches], contents.host.tile_count),
            next(lengths) if it.exchanges else None,
            it.cadence,
        )
        for it in contents.calls
    ]


def metrics_of(contents: Contents) -> dict[str, Any]:
    host, table, timings = contents.host, contents.buffers, timings_of(contents)
    cycles = add_up(timings)
    setup = add_up(
        it._replace(cadence=it.cadence._replace(first_call_only=False)) for it in timings if it.cadence.first_call_only
    )
    row_bytes = row_sizes(contents.rows.exchanges, host.tile_count).sum(axis=0)
    # Memory is fullest at a moment when some buffer has just come to life.
    live = [table.size_bytes[(table.first <= it) & (it <= table.last)].sum(axis=0) for it in np.unique(table.first)]
    return {
        "tiles": host.tile_count,
        "cycles": {"total": cycles.total, **cycles._asdict()},
        "first_call_extra_cycles": setup.total,
        "peak_tile_bytes": int((np.max(live, axis=0) + row_room(row_bytes)).max()) + memory.CODE_BYTES,
        "row_bytes": int(row_bytes.max()),
        "host_bytes": {"weights": _bytes(host.weights), "inputs": _bytes(host.inputs), "outputs": _bytes(host.outputs)},
        "transfers": sum(len(it.first.words) for it in contents.transfers),
        "horizons": [it.horizon for it in contents.rows.exchanges],
    }


def _bytes(ports: tuple[Port, ...]) -> int:
    return sum(int(port.size.sum()) * port.precision.size_bytes * (port.iterations or 1) for port in ports)
