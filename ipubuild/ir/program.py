"""A linked program: every tile's work in every phase, at offsets into buffers that have no address yet."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import Buffer
from ipubuild.ir.calls import Activity, Calls
from ipubuild.ir.graph import Numbering
from ipubuild.ir.kernels import Variant
from ipubuild.ir.program_plan import LoopContext
from ipubuild.ir.transfers import TransferPlan
from ipubuild.support.arrays import Bools, Ints, totals
from ipubuild.target import topology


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
    loop_context: LoopContext


@dataclass(frozen=True)
class Program:
    tile_count: int
    steps: tuple[ProgramStep, ...]
    strides: dict[int, Ints]
    """For the buffers with a part for each iteration."""

    def stride_bytes(self, buffer: int) -> Ints:
        """By tile: what each iteration adds to the addresses in a buffer."""
        return self.strides.get(buffer, np.zeros(self.tile_count, np.int32))

    def variants(self) -> tuple[Variant, ...]:
        return tuple(dict.fromkeys(launch.calls.variant for step in self.steps for launch in step.launches))

    def operand_strides(self, launch: Launch, loop_context: LoopContext) -> Ints | None:
        """By call and operand: what each iteration adds, unless none moves."""
        if loop_context.loop is None or self.strides.keys().isdisjoint(launch.buffers):
            return None
        return np.stack([self.stride_bytes(buffer)[launch.calls.tile] for buffer in launch.buffers], axis=1)

    def moving_operands(self, steps: Iterable[ProgramStep]) -> Ints:
        """By tile: how many addresses in its descriptors move."""
        counts = np.zeros(self.tile_count, np.int64)
        for step in steps:
            for launch in step.launches:
                if (strides := self.operand_strides(launch, step.loop_context)) is not None:
                    counts += totals(launch.calls.tile, np.count_nonzero(strides, axis=1), self.tile_count)
        return counts

    def moving_messages(self, step: ProgramStep) -> Ints:
        """By tile: how many of its sends have a source that moves."""
        counts = np.zeros(self.tile_count, np.int64)
        for send in step.sends:
            if send.source in self.strides and step.loop_context.loop is not None:
                sent = np.bincount(send.plan.messages.source_tile, minlength=self.tile_count)
                counts += sent * (self.strides[send.source] > 0)
        return counts

    def least_moving_words(self, steps: Sequence[ProgramStep]) -> Ints:
        """By tile: what a Repeat sets in each iteration if the outgoing base serves all sends that move."""
        return sum((np.sign(self.moving_messages(step)) for step in steps), self.moving_operands(steps))

    def repeats(self) -> list[list[ProgramStep]]:
        groups = itertools.groupby(self.steps, lambda step: step.loop_context)
        return [list(steps) for loop_context, steps in groups if loop_context.loop is not None]

    def active_tiles(self, step: ProgramStep) -> Bools:
        """Those that send, receive or lend their lane in a step's exchange."""
        active = np.zeros(self.tile_count, bool)
        for plan in (send.plan for send in step.sends):
            active[plan.messages.source_tile] = True
            active[topology.partner(plan.messages.source_tile[plan.paired])] = True
            active[plan.receivers[np.bincount(plan.messages.holder, minlength=len(plan.receivers)) > 0]] = True
        return active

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
class PlacementConstraints:
    """All that placement needs to know of a program."""

    buffers: tuple[Buffer, ...]
    separations: tuple[Separation, ...]
    row_bytes: Ints
    """By tile: an estimate of the rows and of the tables of moving words, on the high side."""
