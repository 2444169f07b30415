"""Which sends of a Repeat follow the outgoing base register. Other sends of moving sources are patched.

A row is entered on the moving base, and can switch between that and 0 wherever it would only wait. Such a switch costs
nothing, while every patch costs its tile some cycles in each iteration. Times are as in `encoder.py`.

A switch takes 13 events, and goes only where the row would wait for 15. A patch takes about 6 cycles.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import MovingBases
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target import fabric

_GAP_EVENTS = fabric.SWITCH_EVENTS + 2
"""A switch cannot be split to align a later `sendpicp`, so it leaves a delay that can."""


class BaseUse(NamedTuple):
    bases: MovingBases
    based: Bools
    """By transfer: whether it is sent on the moving base."""
    switch_time: Ints
    switch_on: Bools


def use_bases(phase: Phase, stride_bytes: Ints, send_time: Ints, row_time: Ints, control_time: Ints) -> BaseUse:
    """`send_time` and `row_time`, when its row starts, are by transfer. `control_time` is sorted."""
    order = np.argsort(send_time)
    tile, stride, start = phase.source_tile[order], stride_bytes[order], send_time[order]
    opens_row = np.diff(tile, prepend=-1) != 0
    free_from = np.where(opens_row, row_time[order], np.roll(start + phase.items[order], 1))
    switch_time = _first_quiet(control_time, free_from)
    can_switch = switch_time + _GAP_EVENTS <= start

    # The sends between two chances to switch are a run. It can follow the base if they all move alike.
    opens_run = can_switch | opens_row
    first, run = np.flatnonzero(opens_run), np.cumsum(opens_run) - 1
    alike = np.minimum.reduceat(stride, first) == np.maximum.reduceat(stride, first)
    common_stride = stride * alike[run]
    base_stride = _commonest(tile, common_stride, phase.tile_count)
    stuck = opens_row & ~can_switch
    base_stride[tile[stuck]] = common_stride[stuck]
    based = (common_stride == base_stride[tile]) & (common_stride > 0)

    lowest = np.full(phase.tile_count, np.iinfo(np.int32).max, np.int32)
    np.minimum.at(lowest, tile[based], phase.source_address[order][based])
    bases = MovingBases(lowest // 8 * 8 * (base_stride > 0), base_stride)  # Paired sends count items of 8 bytes.
    switches = based != np.where(opens_row, base_stride[tile] > 0, np.roll(based, 1))
    return BaseUse(bases, based[np.argsort(order)], switch_time[switches], based[switches])


def _first_quiet(control_time: Ints, time: Ints) -> Ints:
    """The earliest time, from each of `time` on, that no control follows within a gap."""
    quiet = np.append(control_time[:-1][np.diff(control_time) > _GAP_EVENTS], control_time[-1])
    following = control_time[np.searchsorted(control_time, time, "right")]
    return np.where(following > time + _GAP_EVENTS, time, quiet[np.searchsorted(quiet, time, "right")])


def _commonest(tile: Ints, stride: Ints, tile_count: int) -> Ints:
    """By tile: the stride, other than 0, that the most sends have."""
    pairs, counts = np.unique((tile.astype(np.int64) << 32 | stride)[stride > 0], return_counts=True)
    best = np.zeros(tile_count, np.int64)
    np.maximum.at(best, pairs >> 32, counts << 32 | pairs & 0xFFFFFFFF)
    return (best & 0xFFFFFFFF).astype(np.int32)
