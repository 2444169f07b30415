"""Modelled cycles: kernel prices and scheduled horizons, added up."""

from ipubuild.backend.overlap import exposed_events, slacks, tile_cycles
from ipubuild.engine.encoding import refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import CodeRoom, row_room
from ipubuild.ir.kernels import Variant
from ipubuild.ir.moving_words import table_bytes
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import Program
from ipubuild.ir.program_plan import LoopContext
from ipubuild.ir.rows import ExchangeRows, row_bytes
from ipubuild.ir.score import CallCycles, CycleTable, PhaseCycles, Score
from ipubuild.kernels import prices
from ipubuild.kernels.cycles import Timing, add_up, address_update_cycles, exchange_overhead, iteration_cycles
from ipubuild.support.arrays import Ints
from ipubuild.target import memory
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision


@step(layer="score")
def score(
    program: Program,
    placement: Placement,
    code: CodeRoom,
    phases: tuple[Phase, ...],
    exchanges: tuple[ExchangeRows, ...],
    target: Target,
) -> Score:
    compute = [tile_cycles(program_step, target) for program_step in program.steps]
    scheduled = zip(phases, exchanges, slacks(program, compute, target), strict=True)
    moving_words = {steps[0].loop_context: program.moving_operands(steps) for steps in program.repeats()}
    timings = []
    for (_, sends, loop_context), cycles in zip(program.steps, compute, strict=True):
        exchange = 0
        if sends:
            phase, rows, slack = next(scheduled)
            exchange = _exchange_cycles(phase, rows, slack, loop_context, target)
            if loop_context.loop is not None:
                moving_words[loop_context] += rows.moving_words(phase)
        timings.append(Timing(int(cycles.max()), exchange, loop_context))
    loops = [Timing(0, iteration_cycles(target, words), loop_context) for loop_context, words in moving_words.items()]
    table = _cycle_table(timings, loops, target)
    size_bytes = sum(map(table_bytes, moving_words.values()), row_bytes(exchanges, program.tile_count))
    outgrown = (placement.row_start + row_room(size_bytes + code.code_bytes) > memory.INTERLEAVED_START).any()
    return Score(table.call, refer(table), size_bytes if outgrown else None)


@step(layer="package")
def price_calls(program: Program, target: Target) -> CallCycles:
    return tuple(
        tuple(prices.call_cycles(target, launch.calls) for launch in launches) for launches, _, _ in program.steps
    )


def _exchange_cycles(phase: Phase, rows: ExchangeRows, slack: Ints, loop_context: LoopContext, target: Target) -> int:
    overhead = exchange_overhead(target, loop_context, moving=phase.stride_bytes is not None)
    if target.prices == "own":
        return overhead + exposed_events(rows.events, slack)
    if phase.stride_bytes is not None:
        transfer = rows.relocations.transfer
        overhead += address_update_cycles(phase.source_tile[transfer], phase.stride_bytes[transfer], phase.tile_count)
    return overhead + rows.horizon


def _cycle_table(timings: list[Timing], loops: list[Timing], target: Target) -> CycleTable:
    first_call_extra = sum(
        loop_context.iterations * (compute + exchange)
        for compute, exchange, loop_context in timings + loops
        if loop_context.first_call_only
    )
    phases = tuple(PhaseCycles(compute, exchange) for compute, exchange, _ in timings)
    loop_overhead = {loop.loop_context.loop or 0: loop.exchange for loop in loops}
    peaks = {precision: _peak_multiply_adds(precision, target) for precision in Precision}
    return CycleTable(add_up(timings + loops, target), first_call_extra, phases, loop_overhead, peaks)


def _peak_multiply_adds(precision: Precision, target: Target) -> int:
    """From what the price list charges a GEMM for more rows."""
    depth = precision.contraction_grain
    gemm = Variant("gemm_interleaved", precision, Precision.F16 if precision is Precision.FP8 else precision)
    fewer, more = (prices.cycles(target, gemm, rows, depth, 16, False) for rows in (60, 120))
    return int(60 * 16 * depth // (more - fewer))
