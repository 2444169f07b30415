"""The cost model: an outline's price, from the same calls and transfers that will be emitted."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import ROW_LOOKAHEAD_BYTES, Crowding, crowdings, row_room
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import Outline, Part, Task
from ipubuild.ir.work import Work
from ipubuild.kernels.cycles import Timing, add_up
from ipubuild.kernels.prices import tile_cycles
from ipubuild.planner.convert.traffic import PHASE_ROW_BYTES, Traffic, predicted_horizon
from ipubuild.planner.cost import Cost
from ipubuild.support.arrays import Ints
from ipubuild.target import memory
from ipubuild.target.chip import Target
from ipubuild.target.control import BASE_UPDATE, PATCH_PER_WORD


class Price(NamedTuple):
    cost: Cost
    compute_cycles: int
    crowding: Crowding
    """The tile and moment with the least room."""
    excess_bytes: int
    """Negative if there is room to spare."""


def price(outline: Outline, target: Target, traffic: Callable[[Hop], Traffic]) -> Price:
    timings, row_bytes = [], np.zeros(outline.tile_count, np.int64)
    for compute, exchange, cadence in outline.supersteps:
        traffics = [traffic(task.subject) for task in exchange if isinstance(task.subject, Hop)]
        moving = [outline.buffers[task.buffers[-1]].stride_bytes is not None for task in exchange]
        slowest = int(np.max(sum(_cycles(task, target, traffic) for task in compute)))
        length = predicted_horizon(traffics) + _patching_cycles(traffics, moving) if traffics else None
        timings.append(Timing(slowest, length, cadence))
        row_bytes += sum(part.row_bytes for part in traffics) + PHASE_ROW_BYTES * bool(traffics)
    cycles, room = add_up(timings), row_room(row_bytes)
    overall, interleaved = crowdings(outline.buffers, room)
    resident = sum((buffer.size_bytes for buffer in outline.buffers if buffer.role.persistent), 0 * room)
    standard_bytes = max(overall.needed_bytes - overall.reserved_bytes - interleaved.needed_bytes, 0)
    cost = Cost(cycles.total, standard_bytes, interleaved.needed_bytes, int(row_bytes.max()), int(resident.max()))
    worst = max(overall, interleaved, key=lambda peak: peak.excess_bytes)
    row_excess = cost.row_bytes + ROW_LOOKAHEAD_BYTES - memory.MAX_ROW_BYTES
    if row_excess > 0:
        excess_bytes = max(worst.excess_bytes, 0) + row_excess + outline.unwalked * memory.MAX_ROW_BYTES
        return Price(cost, cycles.compute, overall, excess_bytes)
    return Price(cost, cycles.compute, worst, worst.excess_bytes)


def _patching_cycles(traffics: list[Traffic], moving: list[bool]) -> int:
    """What the slowest tile of a loop's exchange spends on the addresses of the sources that move."""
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
