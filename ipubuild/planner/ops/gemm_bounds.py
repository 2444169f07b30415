"""A lower bound on a GEMM's price, for thousands of grids at once. It decides which are priced exactly."""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import SLICE_GRAIN, Sharing
from ipubuild.kernels import prices
from ipubuild.planner.convert.traffic import RECEIVE_ROW_BYTES
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.ops.gemm_plan import COLUMN_GRAIN, GemmPlan, Memory, Problem
from ipubuild.support.arrays import Bools, Ints, ceil_div

_LEFT_MESSAGES = 8


class Bounds(NamedTuple):
    """By grid, for the tile with the largest block."""

    cycles: Ints
    """Never above the real price."""
    peak_bytes: Ints
    legal: Bools


def bounds_of(plan: GemmPlan, grids: Ints, problem: Problem, domain: SearchDomain) -> Bounds:
    """Bound `plan` with each row of `grids` (rows, columns, contraction, batch) in place of its own grid."""
    m, n, k, b = grids.T
    most, size = problem.grains, problem.precision.size_bytes
    matrices, rows = ceil_div(problem.matrices, b), ceil_div(most.rows, m)
    columns, panels = ceil_div(most.columns, n) * COLUMN_GRAIN, ceil_div(most.contraction, k)
    depth = panels * problem.precision.contraction_grain
    kernel = prices.gemm(problem.precision, rows, depth, columns, interleaved=plan.memory is not Memory.STANDARD)
    launch = prices.gemm(problem.precision, 0, 0, 0, interleaved=True)
    cycles = matrices * (kernel + (plan.rounds - 1) * launch)
    legal = most.contraction // k >= plan.rounds

    stored, fetched, resident, exchanges = (np.zeros_like(m) for _ in range(4))
    parts = dict(zip("mnk", (m, n, k), strict=True))
    for factor, axis, width in ((problem.left, "n", rows), (problem.right, "m", columns)):
        block_bytes, sharing, group = (matrices * width * depth * size, plan.sharing(factor.origin), parts[axis])
        whole = (sharing is Sharing.COPIES) | (group == 1)
        moves = ~whole | (plan.rounds > 1) | (factor.origin is Op.ARGUMENT)
        # Partners are neighbours in number, so only the fastest axis that is really cut can pair.
        fastest = np.prod([np.ones_like(m), *(parts[it] for it in plan.numbering.partition(axis)[0])], axis=0) == 1
        cycles += moves * block_bytes // np.where(domain.pairing & fastest & (group % 2 == 0), 8, 4)
        exchanges |= moves & (group > 1)
        fetched += moves * ceil_div(panels, plan.rounds) * block_bytes // panels
        home_bytes = block_bytes // (group if sharing is Sharing.SLICES else 1)
        stored += home_bytes
        if factor.origin is Op.WEIGHT:
            resident += home_bytes
            legal &= domain.allows_copies(group) | (sharing is not Sharing.COPIES)
    cycles += exchanges * plan.rounds * prices.PHASE_OVERHEAD

    size = problem.variant.result.size_bytes
    block_bytes = matrices * rows * columns * size
    slice_bytes = ceil_div(block_bytes // size // SLICE_GRAIN, k) * SLICE_GRAIN * size
    summing = prices.PHASE_OVERHEAD + (k - 1) * slice_bytes // 4 + prices.sum_partials(slice_bytes // 2, k)
    cycles += (k > 1) * summing
    sum_bytes = (k > 1) * (np.minimum(plan.stage or k, k - 1) + 1) * slice_bytes
    # A round takes one message or so for each panel of columns, and the rows for those take memory too.
    row_bytes = plan.rounds * (columns // COLUMN_GRAIN + _LEFT_MESSAGES) * RECEIVE_ROW_BYTES
    return Bounds(cycles, block_bytes + np.maximum(stored + fetched, resident + sum_bytes) + row_bytes, legal)
