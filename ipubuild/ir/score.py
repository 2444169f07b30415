"""A scheduled program's modelled cycles. A package stores them, so that reading one needs no price list."""

from typing import NamedTuple

from ipubuild.engine.encoding import Ref
from ipubuild.support.arrays import Ints
from ipubuild.target.precision import Precision

CallCycles = tuple[tuple[Ints, ...], ...]
"""By compute phase, batch and kernel call."""


class Cycles(NamedTuple):
    compute: int
    exchange: int

    @property
    def total(self) -> int:
        return self.compute + self.exchange


class PhaseCycles(NamedTuple):
    """One run of a compute phase and the exchange after it."""

    compute: int
    """Of the slowest tile."""
    exchange: int
    """The horizon and the control code, less what the next compute phase hides; 0 if there is no exchange."""


class CycleTable(NamedTuple):
    call: Cycles
    first_call_extra: int
    phases: tuple[PhaseCycles, ...]
    loop_overhead: dict[int, int]
    """For each iteration, by the number of the Repeat."""
    peak_multiply_adds: dict[Precision, int]
    """For each tile and cycle."""


class Score(NamedTuple):
    cycles: Cycles
    table: Ref[CycleTable]
    outgrown_row_bytes: Ints | None
    """Each tile's rows and tables of moving words, if some tile's do not fit the room that placement left."""
