"""How phases add up to a call's modelled cycles. Estimates and final scores both go through here."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.outline import Cadence
from ipubuild.ir.score import Cycles
from ipubuild.support.arrays import Ints, totals
from ipubuild.target.control import BASE_UPDATE, LOOP_OVERHEAD, PATCH_PER_WORD, PHASE_OVERHEAD


class Timing(NamedTuple):
    """One superstep."""

    compute: int
    """The slowest tile's kernels, copies and fills."""
    exchange: int | None
    """The horizon and any address updates, if there is an exchange."""
    cadence: Cadence


def add_up(timings: Iterable[Timing]) -> Cycles:
    compute, exchange, loops = 0, 0, set()
    for slowest, length, cadence in timings:
        compute += cadence.per_call * slowest
        exchange += 0 if length is None else cadence.per_call * (length + PHASE_OVERHEAD)
        if cadence.loop is not None:
            loops.add(cadence)
    return Cycles(compute, exchange + LOOP_OVERHEAD * sum(cadence.per_call for cadence in loops))


def address_update_cycles(tile: Ints, stride_bytes: Ints, tile_count: int) -> int:
    """What the slowest tile spends before an exchange in a Repeat, given the words that hold a source's address.

    A tile whose sends all move by one stride sets its outgoing base register instead of patching them.
    """
    some_stride = np.zeros(tile_count, np.int64)
    some_stride[tile] = stride_bytes
    mixed = totals(tile, stride_bytes != some_stride[tile], tile_count) > 0
    patched = totals(tile, stride_bytes != 0, tile_count)
    return int(np.where(mixed, PATCH_PER_WORD * patched, BASE_UPDATE * (patched > 0)).max())
