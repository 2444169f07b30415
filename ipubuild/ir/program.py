"""A linked program: every tile's work in every phase, at offsets into buffers that have no address yet."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import Buffer
from ipubuild.ir.calls import Activity, Calls
from ipubuild.ir.graph import Numbering
from ipubuild.ir.outline import Cadence
from ipubuild.ir.transfers import TransferPlan
from ipubuild.support.arrays import Bools, Ints


class Launch(NamedTuple):
    calls: Calls
    buffers: tuple[int, ...]
    """One for each operand."""
    node: int
    activity: Activity


class Send(NamedTuple):
    plan: TransferPlan
    target: int
    source: int
    node: int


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

    def in_model(self, numbering: Numbering) -> "Program":
        """The same with the model's numbers for nodes, in place of the planner's."""
        steps = tuple(
            step._replace(
                launches=tuple(launch._replace(node=numbering.nodes[launch.node]) for launch in step.launches),
                sends=tuple(send._replace(node=numbering.nodes[send.node]) for send in step.sends),
            )
            for step in self.steps
        )
        return Program(self.tile_count, steps, self.strides)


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
