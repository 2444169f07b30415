"""The cycles of GEMMs and of sums of partials. A slot of the slowest worker is six cycles.

A GEMM's price is a fixed part and a part in proportion to the depth, which the planner's bound relies on.
"""

from typing import Any

import numpy as np

from ipubuild.ir.kernels import F32, FP8, KernelFamily, Variant
from ipubuild.kernels.abi import WORKERS
from ipubuild.support.arrays import ceil_div

LOOP_ROWS = 3
"""The fewest rows for a worker's loop. With fewer it runs straight code."""
CHUNK_BYTES = 16
"""What a sum takes from each partial at a time."""
UNROLLED_PARTIALS = 8
"""Up to this many, the interleaved sum has a loop for each number of partials."""

# The cycles between two launches: the sync and the weight loads, then the wait for the slowest worker's turn.
# They go by the rows that do not divide among the workers. With none, the supervisor's branch is not hidden.
_BETWEEN_PANELS = np.array([52, 42, 42, 42, 45, 45])
_BETWEEN_STANDARD_PANELS = np.array([84, 72, 75, 76, 76, 77])
_BETWEEN_GROUPS = np.array([3, 0, 0, 0, 0, 3])
"""More, after each group of 16 columns."""
_FP8_FORMATS = 14
"""Setting the two control registers."""


def cycles(variant: Variant, *arguments: Any) -> Any:
    if variant.kernel.family is KernelFamily.REDUCTION:
        return _sum(variant, *arguments)
    gemm = _streamed if variant.name == "gemm_streamed" else _drained
    return gemm(variant, *arguments) + _FP8_FORMATS * (variant.precision is FP8)


def floor(variant: Variant, *arguments: Any) -> Any:
    if variant.kernel.family is KernelFamily.REDUCTION:
        n, partials = arguments
        slots = partials + 3 if variant.name == "sum_interleaved" else 2 * partials + 2
        return n * variant.size_bytes // CHUNK_BYTES * slots
    rows, depth, columns, _ = arguments
    return _row_slots(variant) * rows * (depth // variant.precision.panel) * (columns // 16)


def has_kernel(_: Variant) -> bool:
    return True


def _row_slots(variant: Variant) -> int:
    return 8 if variant.precision is F32 else 4


def _drained(variant: Variant, rows: Any, depth: Any, columns: Any, accumulate: Any) -> Any:
    share, uneven = ceil_div(rows, WORKERS), rows % WORKERS
    loops, chooses_path = share >= LOOP_ROWS, rows < LOOP_ROWS * WORKERS
    # Slots beyond the rows' own: to add a panel, to start a group from nothing, and to start one from the result.
    adding, initializing, resuming = (22, 18, 26) if variant.precision is F32 else (11 + loops, 13, 15 + loops)
    first = np.where(accumulate, resuming + loops, initializing)
    later = adding + loops + chooses_path
    between = (_BETWEEN_STANDARD_PANELS if variant.name == "gemm_standard" else _BETWEEN_PANELS)[uneven]
    panel = between + 6 * _row_slots(variant) * share
    group = depth // variant.precision.panel * (panel + 6 * later) + 6 * (first - later) + _BETWEEN_GROUPS[uneven]
    return 176 + 12 * share * (share < LOOP_ROWS) + columns // 16 * group


def _streamed(variant: Variant, rows: Any, depth: Any, columns: Any, _: Any) -> Any:
    uneven = rows % WORKERS
    panel = _BETWEEN_PANELS[uneven] + 6 * (4 * ceil_div(rows, WORKERS) + 3)
    return 240 + columns // 16 * (depth // variant.precision.panel * panel + 12 - 4 * (uneven == 0))


def _sum(variant: Variant, n: Any, partials: Any) -> Any:
    chunks = ceil_div(n * variant.size_bytes // CHUNK_BYTES, WORKERS)
    if variant.precision is F32:
        return 38 + 6 * (21 + chunks * (2 * partials + 4))
    if variant.name == "sum":
        return 38 + 6 * (25 + chunks * (2 * partials + 4))
    is_unrolled = partials <= UNROLLED_PARTIALS
    later_chunks = (chunks > 1) * (1 + 5 * is_unrolled) + (chunks - 1) * (partials + 4 - is_unrolled)
    return 38 + 6 * (29 + partials + later_chunks)
