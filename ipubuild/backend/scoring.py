"""Modelled cycles: kernel prices and scheduled horizons, added up."""

from collections.abc import Sequence

import numpy as np

from ipubuild.backend.place.placement import Placement
from ipubuild.engine.step import step
from ipubuild.ir.buffers import row_room
from ipubuild.ir.calls import Calls
from ipubuild.ir.cycles import Timing, add_up
from ipubuild.ir.phase import Phase
from ipubuild.ir.program import Program
from ipubuild.ir.rows import ExchangeRows, row_bytes
from ipubuild.ir.score import CallCycles, CycleTable, PhaseCycles, Score
from ipubuild.kernels import prices
from ipubuild.support.arrays import totals
from ipubuild.target.precision import Precision


@step(layer="score")
def score(
    program: Program, placement: Placement, phases: tuple[Phase, ...], exchanges: tuple[ExchangeRows, ...]
) -> Score:
    lengths = (rows.horizon + update_cycles(phase, rows) for phase, rows in zip(phases, exchanges, strict=True))
    timings = [
        Timing(
            slowest_tile([launch.calls for launch in launches], program.tile_count),
            next(lengths) if sends else None,
            cadence,
        )
        for launches, sends, cadence in program.steps
    ]
    size_bytes = row_bytes(exchanges, program.tile_count)
    return Score(_cycle_table(timings), size_bytes if (row_room(size_bytes) > placement.row_room_bytes).any() else None)


@step(layer="package")
def price_calls(program: Program) -> CallCycles:
    return tuple(tuple(launch.calls.cycles for launch in launches) for launches, _, _ in program.steps)


def slowest_tile(batches: Sequence[Calls], tile_count: int) -> int:
    return int(np.max(sum(calls.tile_cycles(tile_count) for calls in batches)))


def update_cycles(phase: Phase, rows: ExchangeRows) -> int:
    """What the slowest tile spends on addresses before an exchange in a Repeat.

    A tile whose sends all move by one stride sets its outgoing base register instead of patching them.
    """
    if phase.stride_bytes is None:
        return 0
    tile, stride = phase.source_tile[rows.relocations.transfer], phase.stride_bytes[rows.relocations.transfer]
    mixed = totals(tile, stride != stride[np.searchsorted(tile, tile)], phase.tile_count) > 0
    patched = totals(tile, stride != 0, phase.tile_count)
    return int(np.where(mixed, prices.PATCH_PER_WORD * patched, prices.BASE_UPDATE * (patched > 0)).max())


def _cycle_table(timings: list[Timing]) -> CycleTable:
    first_call = (
        Timing(compute, length, cadence._replace(first_call_only=False))
        for compute, length, cadence in timings
        if cadence.first_call_only
    )
    phases = tuple(
        PhaseCycles(compute, 0 if length is None else length + prices.PHASE_OVERHEAD) for compute, length, _ in timings
    )
    peaks = {precision: _peak_multiply_adds(precision) for precision in Precision}
    return CycleTable(add_up(timings), add_up(first_call).total, phases, prices.LOOP_OVERHEAD, peaks)


def _peak_multiply_adds(precision: Precision) -> int:
    """From what the price list charges a GEMM for one more row."""
    depth = precision.contraction_grain
    one, two = (prices.gemm(precision, rows, depth, 16, interleaved=True) for rows in (1, 2))
    return int(16 * depth // (two - one))
