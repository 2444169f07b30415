"""The cycles of the kernels that move data. A slot of the slowest worker is six cycles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS
from ipubuild.kernels.moving.jobs import KINDS, WHOLE, jobs_of, place_in_launch, word_slots
from ipubuild.support.arrays import Ints, ceil_div, totals

SUPERVISOR_BATCH = 6
"""Words that the supervisor copies in one pass of its loop."""

_LAUNCH = 38
"""The call, one launch, its sync and the return."""
_STRIP_SLOTS = 44


def cycles(variant: Variant, *arguments: Any) -> Any:
    """For kernels without a table."""
    return _BY_KERNEL[variant.name](*arguments)


def call_cycles(calls: Calls) -> Ints:
    if calls.table is None:
        return np.asarray(cycles(calls.variant, *calls.arguments.T.astype(np.int64)))
    variant, (n, _, first_row, end_row) = calls.variant, calls.arguments.T.astype(np.int64)
    jobs = jobs_of(variant.size_bytes, calls.table, first_row, end_row)
    worker = jobs.launch * WORKERS + place_in_launch(jobs.launch) % WORKERS
    slots = totals(worker, jobs.slots, len(jobs.elements) * KINDS * WORKERS).reshape(-1, KINDS, WORKERS).max(axis=2)
    fixed_slots = np.where(np.arange(KINDS) == WHOLE, 7, 9)
    launches = ((slots > 0) * (48 + 6 * (fixed_slots + slots))).sum(axis=1)[jobs.case_of_call]
    if variant.name == "insert":
        return np.asarray(54 + launches)
    words, tail_bytes = divmod(n * variant.size_bytes, 4)
    clearing = _zero_fill(4 * words) - 12 + 13 * (tail_bytes > 0)
    return np.asarray(75 + launches + (jobs.elements[jobs.case_of_call] < n) * clearing)


def floor(variant: Variant, *arguments: Any) -> Any:
    """A load and a store take a slot each, since the operands may share an element."""
    result_bytes, *_ = variant.kernel.operand_bytes(variant, *arguments)
    match variant.name, arguments:
        case "zero_fill", _:
            return result_bytes // 8
        case "rearrange" | "insert", (n, source_n, *_):
            return np.minimum(n, source_n) * variant.size_bytes // 4 * word_slots(4 // variant.size_bytes)
        case "copy_strided32" | "copy_strided64", (rows, size, *_):
            result_bytes = rows * size
    return 2 * result_bytes // variant.kernel.alignment


def has_kernel(_: Variant) -> bool:
    return True


def line_slots(lines: Any, length: Any) -> Any:
    """Of a strided copy whose workers are dealt these lines."""
    return ceil_div(lines, WORKERS) * (2 * length + 2)


def _strided_copy(rows: Any, words: Any) -> Any:
    return _LAUNCH + 6 * (21 + np.minimum(line_slots(rows, words), line_slots(words, rows)))


def _supervisor_copy(size: Any) -> Any:
    batches, singles = divmod(size // 4, SUPERVISOR_BATCH)
    return 25 + 20 * batches + 14 * singles


def _zero_fill(size: Any) -> Any:
    return np.where(size > 0, _LAUNCH + 7 + 6 * (12 + ceil_div((size - 4) // 8, WORKERS)), 29)


_BY_KERNEL: dict[str, Callable[..., Any]] = {
    "copy": lambda size: _LAUNCH + 6 * (11 + 2 * ceil_div(size // 8, WORKERS)),
    "copy_supervisor": _supervisor_copy,
    "copy_strided32": lambda rows, size, *_: _strided_copy(rows, size // 4),
    "copy_strided64": lambda rows, size, *_: _strided_copy(rows, size // 8),
    "zero_fill": _zero_fill,
    "pack_block_major": lambda rows, width: _LAUNCH + 6 * (16 + _STRIP_SLOTS * ceil_div(rows * width // 64, WORKERS)),
}
