"""Linking: a finalist's program plan, its expansions and its transfer plans become one program."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.calls import Activity, Calls
from ipubuild.ir.kernels import Variant
from ipubuild.ir.moving_words import table_bytes
from ipubuild.ir.program import Launch, PlacementConstraints, Program, ProgramStep, Send, Separation
from ipubuild.ir.program_plan import Part, ProgramPlan, Task
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.transfers import TransferPlan
from ipubuild.ir.work import Product
from ipubuild.planner.convert.copies import calls_before
from ipubuild.planner.convert.traffic import PHASE_ROW_BYTES, estimated_row_bytes
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target.chip import Target


class Linked(NamedTuple):
    program: Ref[Program]
    constraints: Ref[PlacementConstraints]
    variants: tuple[Variant, ...]


@step(layer="link")
def link(
    program_plan: ProgramPlan,
    expansions: tuple[tuple[Calls, ...], ...],
    plans: tuple[TransferPlan, ...],
    target: Target,
) -> Linked:
    """`expansions` and `plans` answer `program_plan.works()` and `program_plan.reshards()`, in order."""
    program = link_program(program_plan, expansions, plans, target)
    constraints = PlacementConstraints(program_plan.buffers, _separations(program), _row_bytes(program))
    return Linked(refer(program), refer(constraints), program.variants())


def link_program(
    program_plan: ProgramPlan,
    expansions: tuple[tuple[Calls, ...], ...],
    plans: tuple[TransferPlan, ...],
    target: Target,
) -> Program:
    calls = dict(zip(itertools.chain(*program_plan.works()), itertools.chain(*expansions), strict=True))
    transfers = dict(zip(program_plan.reshards(), plans, strict=True))

    def launches(task: Task) -> list[Launch]:
        if isinstance(task.subject, Reshard):
            plan = transfers[task.subject]
            before, activity = task.part is Part.BEFORE, Activity.COPY
            batches = tuple(calls_before(plan, task.subject.precision, target)) if before else plan.after
        else:
            batches = (calls[task.subject],)
            activity = Activity.MATRIX if isinstance(task.subject, Product) else Activity.KERNEL
        return [Launch(batch, task.buffers[: batch.operands.shape[1]], task.node, activity) for batch in batches]

    def send(task: Task, reshard: Reshard) -> Send:
        landing, source = task.buffers
        return Send(transfers[reshard], landing, source, task.node)

    steps = tuple(
        ProgramStep(
            tuple(launch for task in compute for launch in launches(task)),
            tuple(send(task, task.subject) for task in exchange if isinstance(task.subject, Reshard)),
            loop_context,
        )
        for compute, exchange, loop_context in program_plan.supersteps
    )
    strides = {
        index: buffer.stride_bytes
        for index, buffer in enumerate(program_plan.buffers)
        if buffer.stride_bytes is not None
    }
    return Program(program_plan.tile_count, steps, strides)


def _row_bytes(program: Program) -> Ints:
    row_bytes = np.zeros(program.tile_count, np.int64)
    for _, sends, _ in program.steps:
        row_bytes += PHASE_ROW_BYTES * bool(sends)
        row_bytes += sum(estimated_row_bytes(send.plan, program.tile_count) for send in sends)
    for steps in program.repeats():
        row_bytes += table_bytes(sum(map(program.moving_messages, steps), program.moving_operands(steps)))
    return row_bytes


def _separations(program: Program) -> tuple[Separation, ...]:
    found: dict[tuple[int, int, bool], Bools] = {}
    for program_step in program.steps:
        for first, second, tiles, required in _wishes(program_step, program.tile_count):
            if first != second and tiles.any():
                key = min(first, second), max(first, second), required
                found[key] = found.get(key, tiles) | tiles
    return tuple(Separation(first, second, tiles, required) for (first, second, required), tiles in found.items())


def _wishes(program_step: ProgramStep, tile_count: int) -> Iterator[Separation]:
    def mask(tiles: Ints) -> Bools:
        return np.bincount(tiles.ravel(), minlength=tile_count) > 0

    for calls, buffers, *_ in program_step.launches:
        for first, second in calls.variant.kernel.apart:
            yield Separation(buffers[first], buffers[second], mask(calls.tile), required=True)
    readers, writers = [], []
    for plan, target, source, _ in program_step.sends:
        yield Separation(source, target, mask(plan.messages.source_tile[plan.loopback]), required=True)
        readers.append((source, mask(plan.messages.source_tile)))
        writers.append((target, mask(plan.receivers[np.unique(plan.messages.holder)])))
    for (source, senders), (target, receivers) in itertools.product(readers, writers):
        yield Separation(source, target, senders & receivers, required=False)
