"""The cost model: an outline's price, from the same calls and transfers that will be emitted."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import CodeRoom, Crowding, crowdings
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import Cadence, Outline, Part, Task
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
    crowding: Crowding
    """The tile and moment with the least room."""
    excess_bytes: int
    """Negative if there is room to spare."""


def price(outline: Outline, target: Target, traffic: Callable[[Hop], Traffic]) -> Price:
    nothing = np.zeros(outline.tile_count, np.int64)
    timings, row_bytes, moving_words = [], nothing, dict[Cadence, Ints]()
    for compute, exchange, cadence in outline.supersteps:
        traffics = [traffic(task.subject) for task in exchange if isinstance(task.subject, Hop)]
        moving = [outline.buffers[task.buffers[-1]].stride_bytes is not None for task in exchange]
        slowest, length = int(np.max(sum(_cycles(task, target, traffic) for task in compute))), 0
        if traffics:
            length = predicted_horizon(traffics) + exchange_overhead(target, cadence, moving=any(moving))
            row_bytes = row_bytes + sum(part.row_bytes for part in traffics) + PHASE_ROW_BYTES
        if target.prices == "peer":
            length += _patching_cycles(traffics, moving)
        if cadence.loop is not None:
            words = _moving_operands(outline, compute) + _moving_sources(traffics, moving)
            moving_words[cadence] = moving_words.get(cadence, nothing) + words
        timings.append(Timing(slowest, length, cadence))
    timings += [Timing(0, iteration_cycles(target, words), cadence) for cadence, words in moving_words.items()]
    cycles = add_up(timings, target)
    overall, interleaved = crowdings(outline.buffers, row_bytes, _estimated_code(outline))
    resident = sum((buffer.size_bytes for buffer in outline.buffers if buffer.role.persistent), nothing)
    standard_bytes = max(overall.needed_bytes - overall.reserved_bytes - interleaved.needed_bytes, 0)
    cost = Cost(cycles.total, standard_bytes, interleaved.needed_bytes, int(row_bytes.max()), int(resident.max()))
    worst = max(overall, interleaved, key=lambda peak: peak.excess_bytes)
    row_excess = cost.row_bytes + memory.LOOKAHEAD_BYTES - memory.MAX_ROW_BYTES
    if row_excess > 0:
        excess_bytes = max(worst.excess_bytes, 0) + row_excess + outline.unwalked * memory.MAX_ROW_BYTES
        return Price(cost, cycles.compute, overall, excess_bytes)
    return Price(cost, cycles.compute, worst, worst.excess_bytes)


def _estimated_code(outline: Outline) -> CodeRoom:
    """The same on every tile. Placement counts the real code."""
    tasks = [task for superstep in outline.supersteps for task in superstep.compute]
    variants = {task.subject.variant for task in tasks if not isinstance(task.subject, Hop)}
    control_bytes = _CALL_BYTES * len(tasks) + _EXCHANGE_BYTES * len(outline.supersteps)
    code_bytes = max(_KERNEL_BYTES * len(variants) + control_bytes - _FREE_CODE_BYTES, 0)
    constant_bytes = _DESCRIPTOR_BYTES * len(tasks) + _HOST_TABLE_BYTES * len(outline.writes)
    return CodeRoom(np.full(outline.tile_count, code_bytes), np.full(outline.tile_count, constant_bytes))


def _moving_operands(outline: Outline, compute: tuple[Task, ...]) -> Ints | int:
    strides = (outline.buffers[index].stride_bytes for task in compute for index in task.buffers)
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


def _cycles(task: Task, target: Target, traffic: Callable[[Hop], Traffic]) -> Ints:
    if not isinstance(task.subject, Hop):
        return _work_cycles(task.subject, target)
    return traffic(task.subject).before_cycles if task.part is Part.BEFORE else traffic(task.subject).after_cycles


@functools.lru_cache(maxsize=4096)
def _work_cycles(work: Work, target: Target) -> Ints:
    return tile_cycles(target, work.calls())
