"""A linked program: every tile's work in every phase, at offsets into buffers that have no address yet."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import Buffer
from ipubuild.ir.calls import Calls
from ipubuild.ir.outline import Cadence
from ipubuild.planner.convert.transfers import TransferPlan
from ipubuild.support.arrays import Bools, Ints


class Launch(NamedTuple):
    calls: Calls
    buffers: tuple[int, ...]
    """One for each operand."""
    node: int


class Send(NamedTuple):
    plan: TransferPlan
    target: int
    source: int


class ProgramStep(NamedTuple):
    """A compute phase and the exchange after it. Either may be empty."""

    launches: tuple[Launch, ...]
    sends: tuple[Send, ...]
    cadence: Cadence


@dataclass(frozen=True)
class Program:
    tile_count: int
    steps: tuple[ProgramStep, ...]
    strides: dict[int, Ints]
    """For the buffers with a part for each iteration."""

    def stride_bytes(self, buffer: int) -> Ints:
        """By tile: what each iteration adds to the addresses in a buffer."""
        return self.strides.get(buffer, np.zeros(self.tile_count, np.int32))


class Separation(NamedTuple):
    """Two buffers that should share no memory element on some tiles."""

    first: int
    second: int
    tiles: Bools
    required: bool
    """If not, sharing one only makes a send wait for a receive."""


@dataclass(frozen=True)
class Demands:
    """All that placement needs to know of a program."""

    buffers: tuple[Buffer, ...]
    separations: tuple[Separation, ...]
    row_bytes: Ints
    """By tile: an estimate from the transfers, on the high side."""
