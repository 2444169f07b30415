"""What an elementwise kernel costs: the slots of its loops, and those of the frame that `code.py` puts around them."""

from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.expression import ROW
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS
from ipubuild.kernels.elementwise.loops import Loop, loops_of, slots
from ipubuild.support.arrays import Ints, ceil_div

MAX_INPUTS = {"elementwise": 7, "elementwise_rows": 5}
"""Each input's pointer needs a register."""

_CALL_CYCLES = 32
"""The supervisor's: the call, the launch, the sync and the return."""
_CHOICE_CYCLES = 6
"""For choosing between the wide and the narrow loop."""


class Shares(NamedTuple):
    """Each worker takes a run of passes. The last axis is the worker."""

    first: Ints
    length: Ints


def has_kernel(variant: Variant) -> bool:
    return variant.kernel.takes(variant) and len(variant.expression.inputs) <= MAX_INPUTS[variant.name]


def shares(passes: Any) -> Shares:
    each, left_over = np.divmod(np.asarray(passes)[..., None], WORKERS)
    worker = np.arange(WORKERS)
    return Shares(worker * each + np.minimum(worker, left_over), each + (worker < left_over))


def cycles(variant: Variant, *sizes: Any) -> Any:
    if variant.name == "elementwise":
        return _CALL_CYCLES + WORKERS * _flat_slots(variant, *sizes)
    rows, width = sizes
    wide, narrow = loops_of(variant)
    worker_slots = _row_slots(variant, wide, rows, width)
    if narrow and np.any(width % wide.elements):
        worker_slots = np.where(width % wide.elements, _row_slots(variant, narrow, rows, width), worker_slots)
    return _CALL_CYCLES + _CHOICE_CYCLES * bool(narrow) + WORKERS * worker_slots


def floor(variant: Variant, *sizes: Any) -> Any:
    loop = loops_of(variant).wide
    return np.ceil(np.prod(sizes, axis=0) / loop.elements * slots(loop.body)).astype(np.int64)


def _flat_slots(variant: Variant, count: Any) -> Any:
    """The last worker, which has the fewest passes, also takes the tail."""
    wide, narrow = loops_of(variant)
    passes = count // wide.elements
    fixed = _set_up(variant, wide, 0) + _stretch(wide) + bool(narrow) + 1
    longest = fixed + ceil_div(passes, WORKERS) * _pass(wide)
    if narrow:
        tail = len(wide.leads) + len(narrow.constants) + slots(narrow.prologue) + slots(narrow.body)
        last = fixed + passes // WORKERS * _pass(wide) + tail
        longest = np.maximum(longest, np.where(count % wide.elements, last, 0))
    return np.floor(longest).astype(np.int64)


def _row_slots(variant: Variant, loop: Loop, rows: Any, width: Any) -> Any:
    """A worker's run is cut into a stretch for each row that it touches."""
    row_inputs = {1 + int(leaf.number) for leaf in variant.expression.inputs if leaf.function == ROW}
    row_passes = np.maximum(width // loop.elements, 1)
    first, count = shares(rows * row_passes)
    row_passes = np.asarray(row_passes)[..., None]
    stretches = np.maximum(ceil_div(first % row_passes + count, row_passes), 1)
    between = 3 + len(row_inputs | loop.leads.keys())
    looping = stretches * (_stretch(loop) + between) + count * _pass(loop)
    return np.floor(_set_up(variant, loop, 5 + len(row_inputs)) + looping.max(axis=-1) + 1).astype(np.int64)


def _set_up(variant: Variant, loop: Loop, for_rows: int) -> int:
    """Aux instructions set the control registers while main ones load the worker's share and the pointers."""
    casts = variant.precision.size_bytes != variant.result.size_bytes
    main = 4 + casts + len(variant.expression.inputs) + for_rows
    aux = sum(2 + (value >= 2**20) for value in loop.controls.values())
    return max(main, aux) + len(loop.constants)


def _stretch(loop: Loop) -> float:
    return slots(loop.prologue) + (1 if loop.fits_rpt else 4)


def _pass(loop: Loop) -> float:
    return slots(loop.body) + (not loop.fits_rpt)
