"""How phases add up to a call's modelled cycles. Estimates and final scores both go through here."""

from collections.abc import Iterable
from typing import NamedTuple

from ipubuild.ir.outline import Cadence
from ipubuild.ir.score import Cycles
from ipubuild.target.control import LOOP_OVERHEAD, PHASE_OVERHEAD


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
