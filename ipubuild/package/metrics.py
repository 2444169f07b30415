"""A package's figures. They hold no time, path or fingerprint, so any machine gets the same ones."""

from typing import Any

import numpy as np

from ipubuild.package.contents import Contents, Port
from ipubuild.package.score import add_up, row_sizes, slowest_tile
from ipubuild.plan.buffers import row_room
from ipubuild.target import memory


def supersteps_of(contents: Contents) -> list[tuple[int, int | None, int]]:
    """Each superstep's slowest tile's cycles, its exchange's horizon if it has one, and its iterations."""
    horizons = iter(it.horizon for it in contents.rows.exchanges)
    return [
        (
            slowest_tile(it.calls, contents.host.tile_count),
            next(horizons) if it.exchanges else None,
            it.iterations,
        )
        for it in contents.calls
    ]


def metrics_of(contents: Contents) -> dict[str, Any]:
    host, table, supersteps = contents.host, contents.buffers, supersteps_of(contents)
    cycles = add_up(supersteps)
    setup = add_up((slowest, horizon, 1) for slowest, horizon, iterations in supersteps if iterations == 0)
    row_bytes = row_sizes(contents.rows.exchanges, host.tile_count).sum(axis=0)
    # Memory is fullest at a moment when some buffer has just come to life.
    live = [table.size_bytes[(table.first <= it) & (it <= table.last)].sum(axis=0) for it in np.unique(table.first)]
    return {
        "tiles": host.tile_count,
        "cycles": {"total": cycles.total, **cycles._asdict()},
        "first_call_extra_cycles": setup.total,
        "peak_tile_bytes": int((np.max(live, axis=0) + row_room(row_bytes)).max()) + memory.CODE_BYTES,
        "row_bytes": int(row_bytes.max()),
        "host_bytes": {
            "weights": _bytes(host.weights),
            "inputs": _bytes(host.inputs),
            "outputs": _bytes(host.outputs),
        },
        "transfers": sum(len(it.words) for it in contents.transfers),
        "horizons": [it.horizon for it in contents.rows.exchanges],
    }


def _bytes(ports: tuple[Port, ...]) -> int:
    return sum(int(port.size.sum()) * port.precision.size_bytes for port in ports)
