"""A lower bound on a GEMM's price, for thousands of grids at once. It decides which are priced exactly."""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import SLICE_GRAIN, Sharing
from ipubuild.kernels import prices
from ipubuild.planner.convert.traffic import RECEIVE_ROW_BYTES
from ipubuild.planner.cost import Cost
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.ops.gemm_plan import COLUMN_GRAIN, GemmPlan, Problem
from ipubuild.support.arrays import Bools, Ints, ceil_div
from ipubuild.target.control import PHASE_OVERHEAD

_LEFT_MESSAGES = 8


class Bounds(NamedTuple):
    """By grid, for the tile with the largest block."""

    cost: Cost
    """Its cycles are never above the real price."""
    legal: Bools


def bounds_of(plan: GemmPlan, grids: Ints, problem: Problem, domain: SearchDomain) -> Bounds:
    """Bound `plan` with each row of `grids` (rows, columns, contraction, batch) in place of its own grid."""
    m, n, k, b = grids.T
    most, size = problem.grains, problem.precision.size_bytes
    matrices, rows = ceil_div(problem.matrices, b), ceil_div(most.rows, m)
    columns, panels = ceil_div(most.columns, n) * COLUMN_GRAIN, ceil_div(most.contraction, k)
    depth = panels * problem.precision.contraction_grain
    # A kernel's price is a launch and a part that grows with the depth, however the rounds divide that.
    variant, grain = plan.variant(problem), problem.precision.contraction_grain
    one, two = (prices.cycles(domain.target, variant, rows, count * grain, columns, False) for count in (1, 2))
    cycles = matrices * (panels * (two - one) + plan.rounds * (2 * one - two))
    legal = most.contraction // k >= plan.rounds

    stored, fetched, resident, exchanges = (np.zeros_like(m) for _ in range(4))
    parts = dict(zip("mnk", (m, n, k), strict=True))
    for factor, axis, width in ((problem.left, "n", rows), (problem.right, "m", columns)):
        block_bytes, sharing, group = (matrices * width * depth * size, plan.sharing(factor.origin), parts[axis])
        whole = (sharing is Sharing.COPIES) | (group == 1)
        moves = ~whole | (plan.rounds > 1) | (factor.origin == Op.ARGUMENT)
        # Partners are neighbours in number, so only the fastest axis that is really cut can pair.
        fastest = np.prod([np.ones_like(m), *(parts[it] for it in plan.numbering.partition(axis)[0])], axis=0) == 1
        cycles += moves * block_bytes // np.where(domain.pairing & fastest & (group % 2 == 0), 8, 4)
        exchanges |= moves & (group > 1)
        fetched += moves * ceil_div(panels, plan.rounds) * block_bytes // panels
        home_bytes = block_bytes // (group if sharing is Sharing.SLICES else 1)
        stored += home_bytes
        if factor.origin == Op.WEIGHT:
            resident += home_bytes
            legal &= domain.allows_copies(group) | (sharing is not Sharing.COPIES)
    cycles += exchanges * plan.rounds * PHASE_OVERHEAD

    size = problem.variant.result.size_bytes
    block_bytes = matrices * rows * columns * size
    slice_bytes = ceil_div(block_bytes // size // SLICE_GRAIN, k) * SLICE_GRAIN * size
    summing = (
        PHASE_OVERHEAD
        + (k - 1) * slice_bytes // 4
        + prices.cycles(domain.target, problem.summing, slice_bytes // size, k)
    )
    cycles += (k > 1) * summing
    sum_bytes = (k > 1) * (np.minimum(plan.stage or k, k - 1) + 1) * slice_bytes
    # A round takes one message or so for each panel of columns, and the rows for those take memory too.
    row_bytes = plan.rounds * (columns // COLUMN_GRAIN + _LEFT_MESSAGES) * RECEIVE_ROW_BYTES
    return Bounds(
        Cost(cycles, np.maximum(stored + fetched, resident + sum_bytes), block_bytes, row_bytes, resident), legal
    )
