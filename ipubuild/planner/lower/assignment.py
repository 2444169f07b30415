"""The buffer planner: lifetimes, and which results take over a buffer that is no longer needed."""

import dataclasses
import itertools

import numpy as np

from ipubuild.ir.buffers import Buffer, Role
from ipubuild.ir.program_plan import ProgramPlan, Reuse, Superstep, Task, moments

_RECYCLING_MOMENTS = 3
"""Holding a freed buffer for longer would waste it. Placement reuses such addresses instead."""


def assign_buffers(draft: ProgramPlan) -> ProgramPlan:
    """Turn a program plan with one buffer per result into one with lifetimes and as few buffers as is safe.

    Views and aliases share their owner's buffer already, so a read through any of them extends its life.
    """
    timeline = moments(draft.supersteps)
    wanted = _with_lifetimes(draft, timeline)
    buffers: list[Buffer] = []
    became: dict[int, int] = {}
    reuse: dict[int, Reuse] = {}

    def settle(index: int, taken: int | None, how: Reuse) -> None:
        became[index], reuse[index] = (len(buffers), Reuse.FRESH) if taken is None else (taken, how)
        if taken is None:
            buffers.append(wanted[index])
        else:
            buffers[taken] = joined(buffers[taken], wanted[index])

    for binding in draft.writes:
        settle(binding.buffer, None, Reuse.FRESH)
    recent: list[int] = []
    for moment, tasks in enumerate(timeline):
        for task, index in [(writer, written) for writer in tasks for written in writer.written]:
            if index in became:
                continue
            operands = [became[source] for source in task.may_overwrite if index == task.buffers[0]]
            taken = _first_free(operands, buffers, wanted[index], moment)
            if taken is not None:
                settle(index, taken, Reuse.IN_PLACE)
                continue
            request = wanted[index]
            recent = [held for held in recent if buffers[held].last >= moment - _RECYCLING_MOMENTS]
            alike = [
                held for held in recent if (buffers[held].node, buffers[held].label) == (request.node, request.label)
            ]
            settle(index, _first_free(alike, buffers, wanted[index], moment - 1), Reuse.RECYCLED)
            recent.append(became[index])
    return _renumbered(draft, tuple(buffers), became, reuse)


def _with_lifetimes(draft: ProgramPlan, timeline: list[tuple[Task, ...]]) -> list[Buffer]:
    first: dict[int, int] = {binding.buffer: 0 for binding in draft.writes}
    last, written_by_host = dict(first), set(first)
    for moment, tasks in enumerate(timeline):
        for index in (index for task in tasks for index in task.buffers):
            first.setdefault(index, moment)
            last[index] = moment
    # What a Repeat takes from outside, it needs again in every iteration.
    end = 0
    for loop_context, supersteps in itertools.groupby(draft.supersteps, lambda superstep: superstep.loop_context):
        start, end = end, end + len(moments(tuple(supersteps)))
        if loop_context.loop is not None:
            outside = written_by_host | {index for index, moment in first.items() if moment < start}
            last.update({index: end - 1 for index in outside if start <= last[index] < end})
    last.update({binding.buffer: end for binding in draft.reads})
    return [
        buffer._replace(first=0, last=end)
        if buffer.role.persistent or (buffer.role is Role.ACTIVATION and buffer.stride_bytes is not None)
        else buffer._replace(first=first.get(index, 0), last=last.get(index, 0))
        for index, buffer in enumerate(draft.buffers)
    ]


def _first_free(candidates: list[int], buffers: list[Buffer], wanted: Buffer, moment: int) -> int | None:
    """A candidate that nothing needs after `moment`, and that has the wanted size, give or take an overread."""
    if wanted.role is not Role.ACTIVATION:
        return None
    for index in candidates:
        if buffers[index].last <= moment and np.abs(buffers[index].size_bytes - wanted.size_bytes).max() <= 32:
            return index
    return None


def joined(buffer: Buffer, successor: Buffer) -> Buffer:
    """One buffer that serves both."""
    return buffer._replace(
        size_bytes=np.maximum(buffer.size_bytes, successor.size_bytes),
        alignment=max(buffer.alignment, successor.alignment),
        interleaved=buffer.interleaved or successor.interleaved,
        last=successor.last,
    )


def _renumbered(
    draft: ProgramPlan, buffers: tuple[Buffer, ...], became: dict[int, int], reuse: dict[int, Reuse]
) -> ProgramPlan:
    def tasks(old: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(
            Task(task.node, task.part, task.subject, tuple(became[index] for index in task.buffers)) for task in old
        )

    return dataclasses.replace(
        draft,
        supersteps=tuple(
            Superstep(tasks(step.compute), tasks(step.exchange), step.loop_context) for step in draft.supersteps
        ),
        buffers=buffers,
        writes=tuple(binding._replace(buffer=became[binding.buffer]) for binding in draft.writes),
        reads=tuple(binding._replace(buffer=became[binding.buffer]) for binding in draft.reads),
        results={
            node: result._replace(
                buffer=became[result.buffer],
                reuse=result.reuse if result.reuse is Reuse.REFERENCE else reuse[result.buffer],
            )
            for node, result in draft.results.items()
        },
    )
