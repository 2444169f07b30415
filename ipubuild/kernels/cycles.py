"""How phases add up to a call's modelled cycles. Estimates, bounds and final scores all go through here.

Our figures for control code are what it takes on the emulator, where the barrier itself takes 78 cycles. The peer
measured its own on a chip, and its prices leave out stepping a kernel's pointers in a Repeat.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.program_plan import LoopContext
from ipubuild.ir.score import Cycles
from ipubuild.support.arrays import Ints, ceil_div, totals
from ipubuild.target import control
from ipubuild.target.chip import Target


class Timing(NamedTuple):
    """One run of a superstep, or the control code of one iteration of a Repeat."""

    compute: int
    """The slowest tile's kernels, copies and fills."""
    exchange: int
    """All else."""
    loop_context: LoopContext


def add_up(timings: Iterable[Timing], target: Target) -> Cycles:
    total_compute, total_exchange = 0, control.CONTROL_CYCLES[target.prices].call
    for compute, exchange, loop_context in timings:
        total_compute += loop_context.per_call * compute
        total_exchange += loop_context.per_call * exchange
    return Cycles(total_compute, total_exchange)


def exchange_overhead(target: Target, loop_context: LoopContext, *, moving: bool) -> int:
    """What an exchange costs beyond its rows. The peer adds `address_update_cycles`."""
    ours = control.SHORT_EXCHANGE if loop_context.loop is None else control.BASE_LOAD * moving
    return control.CONTROL_CYCLES[target.prices].exchange + ours * (target.prices == "own")


def iteration_cycles(target: Target, moving_words: Ints) -> int:
    """The control code of one iteration, on the slowest tile. `moving_words` is by tile."""
    most = int(moving_words.max()) * (target.prices == "own")
    setting = control.MOVING_WORDS_LAUNCH + control.SIX_MOVING_WORDS * ceil_div(most, 6) if most else 0
    return control.CONTROL_CYCLES[target.prices].iteration + setting


def address_update_cycles(tile: Ints, stride_bytes: Ints, tile_count: int) -> int:
    """What the peer's slowest tile spends before an exchange in a Repeat, given the words that hold a source's address.

    A tile whose sends all move by one stride sets its outgoing base register instead of patching them.
    """
    some_stride = np.zeros(tile_count, np.int64)
    some_stride[tile] = stride_bytes
    mixed = totals(tile, stride_bytes != some_stride[tile], tile_count) > 0
    patched = totals(tile, stride_bytes != 0, tile_count)
    return int(np.where(mixed, control.PATCH_PER_WORD * patched, control.BASE_UPDATE * (patched > 0)).max())
