"""The cost model: a program plan's price, from the same calls and transfers that will be emitted."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import CodeRoom, PeakMemory, peaks
from ipubuild.ir.program_plan import LoopContext, Part, ProgramPlan, Task
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.work import Work
from ipubuild.kernels.cycles import Timing, add_up, exchange_overhead, iteration_cycles
from ipubuild.kernels.prices import tile_cycles
from ipubuild.planner.convert.traffic import PHASE_ROW_BYTES, Traffic, predicted_horizon
from ipubuild.planner.cost import Cost
from ipubuild.support.arrays import Ints
from ipubuild.target import memory
from ipubuild.target.chip import Target
from ipubuild.target.control import BASE_UPDATE, PATCH_PER_WORD

# Bytes that a task, a superstep, a variant or a tensor that the host writes adds to a tile, in typical programs.
_CALL_BYTES, _EXCHANGE_BYTES, _KERNEL_BYTES, _DESCRIPTOR_BYTES, _HOST_TABLE_BYTES = 12, 16, 1024, 48, 96
_FREE_CODE_BYTES = 10 * 1024
"""What the runtime, the host's code and the kernels that copy leave of the first element."""


class Price(NamedTuple):
    cost: Cost
    compute_cycles: int
    peak: PeakMemory
    """The tile and moment with the least room."""
    excess_bytes: int
    """Negative if there is room to spare."""
    transfers: int


def price(program_plan: ProgramPlan, target: Target, traffic: Callable[[Reshard], Traffic]) -> Price:
    nothing = np.zeros(program_plan.tile_count, np.int64)
    timings, row_bytes, moving_words = [], nothing, dict[LoopContext, Ints]()
    transfers = 0
    for compute, exchange, loop_context in program_plan.supersteps:
        traffics = [traffic(task.subject) for task in exchange if isinstance(task.subject, Reshard)]
        transfers += sum(part.messages for part in traffics)
        moving = [program_plan.buffers[task.buffers[-1]].stride_bytes is not None for task in exchange]
        slowest, length = int(np.max(sum(_cycles(task, target, traffic) for task in compute))), 0
        if traffics:
            length = predicted_horizon(traffics) + exchange_overhead(target, loop_context, moving=any(moving))
            row_bytes = row_bytes + sum(part.row_bytes for part in traffics) + PHASE_ROW_BYTES
        if target.prices == "peer":
            length += _patching_cycles(traffics, moving)
        if loop_context.loop is not None:
            words = _moving_operands(program_plan, compute) + _moving_sources(traffics, moving)
            moving_words[loop_context] = moving_words.get(loop_context, nothing) + words
        timings.append(Timing(slowest, length, loop_context))
    timings += [
        Timing(0, iteration_cycles(target, words), loop_context) for loop_context, words in moving_words.items()
    ]
    cycles = add_up(timings, target)
    overall, interleaved = peaks(program_plan.buffers, row_bytes, _estimated_code(program_plan))
    resident = sum((buffer.size_bytes for buffer in program_plan.buffers if buffer.role.persistent), nothing)
    standard_bytes = max(overall.needed_bytes - overall.reserved_bytes - interleaved.needed_bytes, 0)
    cost = Cost(cycles.total, standard_bytes, interleaved.needed_bytes, int(row_bytes.max()), int(resident.max()))
    worst = max(overall, interleaved, key=lambda peak: peak.excess_bytes)
    row_excess = cost.row_bytes + memory.LOOKAHEAD_BYTES - memory.MAX_ROW_BYTES
    if row_excess > 0:
        excess_bytes = max(worst.excess_bytes, 0) + row_excess + program_plan.unwalked * memory.MAX_ROW_BYTES
        return Price(cost, cycles.compute, overall, excess_bytes, transfers)
    return Price(cost, cycles.compute, worst, worst.excess_bytes, transfers)


def _estimated_code(program_plan: ProgramPlan) -> CodeRoom:
    """The same on every tile. Placement counts the real code."""
    tasks = [task for superstep in program_plan.supersteps for task in superstep.compute]
    variants = {task.subject.variant for task in tasks if not isinstance(task.subject, Reshard)}
    control_bytes = _CALL_BYTES * len(tasks) + _EXCHANGE_BYTES * len(program_plan.supersteps)
    code_bytes = max(_KERNEL_BYTES * len(variants) + control_bytes - _FREE_CODE_BYTES, 0)
    constant_bytes = _DESCRIPTOR_BYTES * len(tasks) + _HOST_TABLE_BYTES * len(program_plan.writes)
    return CodeRoom(np.full(program_plan.tile_count, code_bytes), np.full(program_plan.tile_count, constant_bytes))


def _moving_operands(program_plan: ProgramPlan, compute: tuple[Task, ...]) -> Ints | int:
    strides = (program_plan.buffers[index].stride_bytes for task in compute for index in task.buffers)
    return sum(np.sign(stride_bytes) for stride_bytes in strides if stride_bytes is not None)


def _moving_sources(traffics: list[Traffic], moving: list[bool]) -> Ints | int:
    """By tile: one outgoing base if it sends from one source alone, or else a patch for each message that moves."""
    if not any(moving):
        return 0
    sent = np.array([traffic.sent_messages for traffic in traffics])
    patched = sent[moving].sum(axis=0)
    return np.asarray(np.where(np.count_nonzero(sent, axis=0) == 1, patched > 0, patched))


def _patching_cycles(traffics: list[Traffic], moving: list[bool]) -> int:
    """What the peer's slowest tile of a loop's exchange spends on the addresses of the sources that move."""
    if not any(moving):
        return 0
    sent = np.array([traffic.sent_messages for traffic in traffics])
    patched, one_source = sent[moving].sum(axis=0), np.count_nonzero(sent, axis=0) == 1
    return int(np.where(one_source, BASE_UPDATE * (patched > 0), PATCH_PER_WORD * patched).max())


def _cycles(task: Task, target: Target, traffic: Callable[[Reshard], Traffic]) -> Ints:
    if not isinstance(task.subject, Reshard):
        return _work_cycles(task.subject, target)
    return traffic(task.subject).before_cycles if task.part is Part.BEFORE else traffic(task.subject).after_cycles


@functools.lru_cache(maxsize=4096)
def _work_cycles(work: Work, target: Target) -> Ints:
    return tile_cycles(target, work.calls())
