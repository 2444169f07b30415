"""Modelled cycles: kernel prices and scheduled horizons, added up."""

from collections.abc import Sequence

import numpy as np

from ipubuild.engine.encoding import refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import row_room
from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import Variant
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import Program
from ipubuild.ir.rows import ExchangeRows, row_bytes
from ipubuild.ir.score import CallCycles, CycleTable, PhaseCycles, Score
from ipubuild.kernels import prices
from ipubuild.kernels.cycles import Timing, add_up, address_update_cycles
from ipubuild.target import control
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision


@step(layer="score")
def score(
    program: Program,
    placement: Placement,
    phases: tuple[Phase, ...],
    exchanges: tuple[ExchangeRows, ...],
    target: Target,
) -> Score:
    lengths = (rows.horizon + update_cycles(phase, rows) for phase, rows in zip(phases, exchanges, strict=True))
    timings = [
        Timing(
            slowest_tile([launch.calls for launch in launches], target),
            next(lengths) if sends else None,
            cadence,
        )
        for launches, sends, cadence in program.steps
    ]
    size_bytes = row_bytes(exchanges, program.tile_count)
    table, outgrown = _cycle_table(timings, target), (row_room(size_bytes) > placement.row_room_bytes).any()
    return Score(table.call, refer(table), size_bytes if outgrown else None)


@step(layer="package")
def price_calls(program: Program, target: Target) -> CallCycles:
    return tuple(
        tuple(prices.call_cycles(target, launch.calls) for launch in launches) for launches, _, _ in program.steps
    )


def slowest_tile(batches: Sequence[Calls], target: Target) -> int:
    return int(np.max(sum(prices.tile_cycles(target, calls) for calls in batches)))


def update_cycles(phase: Phase, rows: ExchangeRows) -> int:
    if phase.stride_bytes is None:
        return 0
    transfer = rows.relocations.transfer
    return address_update_cycles(phase.source_tile[transfer], phase.stride_bytes[transfer], phase.tile_count)


def _cycle_table(timings: list[Timing], target: Target) -> CycleTable:
    first_call = (
        Timing(compute, length, cadence._replace(first_call_only=False))
        for compute, length, cadence in timings
        if cadence.first_call_only
    )
    phases = tuple(
        PhaseCycles(compute, 0 if length is None else length + control.PHASE_OVERHEAD) for compute, length, _ in timings
    )
    peaks = {precision: _peak_multiply_adds(precision, target) for precision in Precision}
    return CycleTable(add_up(timings), add_up(first_call).total, phases, control.LOOP_OVERHEAD, peaks)


def _peak_multiply_adds(precision: Precision, target: Target) -> int:
    """From what the price list charges a GEMM for more rows."""
    depth = precision.contraction_grain
    gemm = Variant("gemm_interleaved", precision, Precision.F16 if precision is Precision.FP8 else precision)
    fewer, more = (prices.cycles(target, gemm, rows, depth, 16, False) for rows in (60, 120))
    return int(60 * 16 * depth // (more - fewer))
