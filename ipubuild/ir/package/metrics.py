"""A package's figures. They hold no time, path or fingerprint, so any machine gets the same ones."""

from typing import Any

import numpy as np

from ipubuild.ir.footprint import budget_parts
from ipubuild.ir.host_transfers import HostTransfers
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.package.contents import BufferTable, Contents, Host, Port
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows, row_bytes
from ipubuild.ir.score import CycleTable


def metrics_of(contents: Contents) -> dict[str, Any]:
    return metrics_from(
        contents.host, contents.buffers, contents.cycles, contents.transfers, contents.rows, contents.code
    )


def metrics_from(
    host: Host,
    table: BufferTable,
    cycles: CycleTable,
    phases: tuple[Phase, ...],
    exchanges: tuple[ExchangeRows, ...],
    code: MachineCode | None,
) -> dict[str, Any]:
    size_bytes = row_bytes(exchanges, host.tile_count)
    # Memory is fullest at a moment when some buffer has just come to life.
    live = [
        table.size_bytes[(table.first <= moment) & (moment <= table.last)].sum(axis=0)
        for moment in np.unique(table.first)
    ]
    return {
        "tiles": host.tile_count,
        "cycles": {"total": cycles.call.total, "compute": cycles.call.compute, "exchange": cycles.call.exchange},
        "first_call_extra_cycles": cycles.first_call_extra,
        "peak_tile_bytes": int(
            sum(budget_parts(code, exchanges, host.tile_count).values(), np.max(live, axis=0)).max()
        ),
        "row_bytes": int(size_bytes.max()),
        "host_bytes": {"weights": _bytes(host.weights), "inputs": _bytes(host.inputs), "outputs": _bytes(host.outputs)},
        "host_batches": {name: stream.batch_count for name, stream in HostTransfers.of(host)._asdict().items()},
        "transfers": sum(len(phase.words) for phase in phases),
        "horizons": [rows.horizon for rows in exchanges],
    }


def _bytes(ports: tuple[Port, ...]) -> int:
    return sum(int(port.size.sum()) * port.precision.size_bytes * (port.iterations or 1) for port in ports)
