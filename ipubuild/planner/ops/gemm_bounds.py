"""A lower bound on a GEMM's price, for thousands of grids at once. It decides which are priced exactly."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import SLICE_GRAIN, Sharing
from ipubuild.kernels import prices
from ipubuild.planner.convert.traffic import RECEIVE_ROW_BYTES
from ipubuild.planner.cost import Cost
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.ops.gemm_plan import COLUMN_GRAIN, GemmPlan, Problem
from ipubuild.support.arrays import Bools, Ints, ceil_div
from ipubuild.target.control import CONTROL_CYCLES

_LEFT_MESSAGES = 8
_AXES = "mnk"
_CONTRACTION = _AXES.index("k")


class Bounds(NamedTuple):
    """By grid, for the tile with the largest block."""

    cost: Cost
    """Its cycles are never above the real price."""
    legal: Bools


class Cells(NamedTuple):
    """By grid: what the tile with the largest block does, however a plan's other decisions fall."""

    grids: Ints
    """Rows of (rows, columns, contraction, batch)."""
    most_rounds: Ints
    cycles: Ints
    """Of multiplying and summing, without the launches."""
    launch_cycles: Ints
    """For each round."""
    panels: Ints
    left_panel_bytes: Ints
    right_panel_bytes: Ints
    column_groups: Ints
    result_bytes: Ints
    slice_bytes: Ints

    def take(self, rows: Ints) -> "Cells":
        return Cells(*(column.take(rows, axis=0) for column in self))


def cells_of(plan: GemmPlan, grids: Ints, problem: Problem, domain: SearchDomain) -> Cells:
    """Of `plan`, only the kernels matter."""
    m, n, k, b = grids.T
    most, grain = problem.grains, problem.precision.contraction_grain
    matrices, rows = ceil_div(problem.matrices, b), ceil_div(most.rows, m)
    column_groups, panels = ceil_div(most.columns, n), ceil_div(most.contraction, k)
    columns, variant = column_groups * COLUMN_GRAIN, plan.variant(problem)
    # A kernel's price is a launch and a part that grows with the depth, however the rounds divide that.
    one, two = (prices.cycles(domain.target, variant, rows, count * grain, columns, False) for count in (1, 2))
    multiplying, launch = panels * (two - one), 2 * one - two
    if streamed := plan.streamed_variant(problem, domain.target):
        sizes = rows, panels * grain, columns, False
        quickest = np.minimum(multiplying, prices.cycles(domain.target, streamed, *sizes) - launch)
        multiplying = np.where(streamed.kernel.legal(streamed, *sizes), quickest, multiplying)
    results, size = matrices * rows * columns, problem.variant.result.size_bytes
    summed = ceil_div(results // SLICE_GRAIN, k) * SLICE_GRAIN
    adding = prices.cycles(domain.target, plan.summing(problem, domain.target), summed, k)
    barrier = CONTROL_CYCLES[domain.target.prices].exchange
    summing = barrier + (k - 1) * summed * size // 4 + adding
    line_bytes = matrices * grain * problem.precision.size_bytes
    return Cells(
        np.ascontiguousarray(grids),
        most.contraction // k,
        matrices * multiplying + (k > 1) * summing,
        matrices * launch,
        panels,
        rows * line_bytes,
        columns * line_bytes,
        column_groups,
        results * size,
        summed * size,
    )


class _Supply(NamedTuple):
    """How the tiles get one factor."""

    panel_bytes: Ints
    """By grid."""
    axis: int
    """Of the grid. The tiles along it need the same block."""
    faster_axes: int
    """A bit for each axis of the grid along which tile numbers run faster."""
    copied: bool
    is_argument: bool
    is_weight: bool


def bounds_of(plan: GemmPlan, cells: Cells, problem: Problem, domain: SearchDomain) -> Bounds:
    """Bound `plan` with each of the cells' grids in place of its own."""
    legal, supplies = cells.most_rounds >= plan.rounds, []
    for factor, axis, panel_bytes in (
        (problem.left, "n", cells.left_panel_bytes),
        (problem.right, "m", cells.right_panel_bytes),
    ):
        faster, _, _ = plan.numbering.partition(axis)
        faster_axes = sum(1 << _AXES.index(name) for name in faster)
        copied, is_weight = plan.sharing(factor.origin) is Sharing.COPIES, factor.origin == Op.WEIGHT
        supplies.append(
            _Supply(panel_bytes, _AXES.index(axis), faster_axes, copied, factor.origin == Op.ARGUMENT, is_weight)
        )
        if copied:
            legal &= domain.allows_copies(factor.origin, cells.grids[:, _AXES.index(axis)])
    cost = Cost(*np.empty((len(Cost._fields), len(legal)), np.int64))
    barrier = CONTROL_CYCLES[domain.target.prices].exchange
    _bound(cells, tuple(supplies), plan.rounds, plan.stage, domain.pairing, barrier, cost)
    return Bounds(cost, legal)


@compiled(allocates=False)
def _bound(
    cells: Cells, supplies: tuple[_Supply, ...], rounds: int, stage: int, pairing: bool, barrier: int, cost: Cost
) -> None:
    for grid in range(len(cells.grids)):
        cycles = cells.cycles[grid] + rounds * cells.launch_cycles[grid]
        panels, stored, fetched, resident, exchanges = cells.panels[grid], 0, 0, 0, False
        for supply in supplies:
            block_bytes, group = panels * supply.panel_bytes[grid], cells.grids[grid, supply.axis]
            whole = supply.copied or group == 1
            if not whole or rounds > 1 or supply.is_argument:
                # Partners are neighbours in number, so only the fastest axis that is really cut can pair.
                pairs = pairing and group % 2 == 0
                for axis in range(_CONTRACTION + 1):
                    pairs &= not supply.faster_axes >> axis & 1 or cells.grids[grid, axis] == 1
                cycles += block_bytes // 8 if pairs else block_bytes // 4
                exchanges |= group > 1
                fetched += -(-panels // rounds) * supply.panel_bytes[grid]
            home_bytes = block_bytes if whole else block_bytes // group
            stored += home_bytes
            resident += home_bytes * supply.is_weight
        partials = cells.grids[grid, _CONTRACTION]
        sum_bytes = (partials > 1) * (min(stage or partials, partials - 1) + 1) * cells.slice_bytes[grid]
        cost.cycles[grid] = cycles + exchanges * rounds * barrier
        cost.standard_bytes[grid] = max(stored + fetched, resident + sum_bytes)
        cost.interleaved_bytes[grid], cost.resident_bytes[grid] = cells.result_bytes[grid], resident
        # A round takes one message or so for each panel of columns, and the rows for those take memory too.
        cost.row_bytes[grid] = rounds * (cells.column_groups[grid] + _LEFT_MESSAGES) * RECEIVE_ROW_BYTES
