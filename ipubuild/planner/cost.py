"""The cost model: an outline's price, from the same calls and transfers that will be emitted."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from ipubuild.ir.buffers import ROW_LOOKAHEAD_BYTES, Crowding, crowdings, row_room
from ipubuild.ir.cycles import Timing, add_up
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import Outline, Part, Task
from ipubuild.ir.work import Work
from ipubuild.planner.convert.traffic import PHASE_ROW_BYTES, predicted_horizon, traffic_of
from ipubuild.support.arrays import Ints
from ipubuild.target import memory

T = TypeVar("T")


class PlanMetrics(NamedTuple):
    """Less is better in every field. Bytes are those of the fullest tile."""

    cycles: int
    standard_bytes: int
    """What the peak adds to `interleaved_bytes`. It may lie in either kind of memory."""
    interleaved_bytes: int
    row_bytes: int
    resident_bytes: int
    """The part of the peak that stays between calls, and so weighs on every other operator too."""

    @property
    def peak_bytes(self) -> int:
        return self.standard_bytes + self.interleaved_bytes

    def dominates(self, other: "PlanMetrics") -> bool:
        return all(mine <= theirs for mine, theirs in zip(self, other, strict=True))


class Price(NamedTuple):
    metrics: PlanMetrics
    compute_cycles: int
    crowding: Crowding
    """The tile and moment with the least room."""
    excess_bytes: int
    """Negative if there is room to spare."""


def price(outline: Outline) -> Price:
    timings, row_bytes = [], np.zeros(outline.tile_count, np.int64)
    for compute, exchange, cadence in outline.supersteps:
        traffics = [traffic_of(it.subject) for it in exchange if isinstance(it.subject, Hop)]
        slowest = int(np.max(sum(map(_cycles, compute))))
        timings.append(Timing(slowest, predicted_horizon(traffics) if traffics else None, cadence))
        row_bytes += sum(it.row_bytes for it in traffics) + PHASE_ROW_BYTES * bool(traffics)
    cycles = add_up(timings)
    room = row_room(row_bytes)
    overall, interleaved = crowdings(outline.buffers, room)
    resident = sum((it.size_bytes for it in outline.buffers if it.role.persistent), 0 * room)
    standard_bytes = max(overall.needed_bytes - overall.reserved_bytes - interleaved.needed_bytes, 0)
    most_row_bytes = int(row_bytes.max())
    metrics = PlanMetrics(cycles.total, standard_bytes, interleaved.needed_bytes, most_row_bytes, int(resident.max()))
    worst = max(overall, interleaved, key=lambda it: it.excess_bytes)
    row_excess = most_row_bytes + ROW_LOOKAHEAD_BYTES - memory.MAX_ROW_BYTES
    if row_excess > 0:
        return Price(
            metrics,
            cycles.compute,
            overall,
            max(worst.excess_bytes, 0) + row_excess + outline.unwalked * memory.MAX_ROW_BYTES,
        )
    return Price(metrics, cycles.compute, worst, worst.excess_bytes)


def pareto(items: Iterable[T], metrics: Callable[[T], PlanMetrics], family: Callable[[T], Hashable]) -> list[T]:
    """The items that no other of their family dominates, fastest first. Of equals, the first stays."""
    kept: list[T] = []
    fronts: dict[Hashable, list[PlanMetrics]] = {}
    for item in sorted(items, key=metrics):
        front = fronts.setdefault(family(item), [])
        if not any(other.dominates(metrics(item)) for other in front):
            front.append(metrics(item))
            kept.append(item)
    return kept


def _cycles(task: Task) -> Ints:
    if not isinstance(task.subject, Hop):
        return _work_cycles(task.subject)
    traffic = traffic_of(task.subject)
    return traffic.before_cycles if task.part is Part.BEFORE else traffic.after_cycles


@functools.lru_cache(maxsize=4096)
def _work_cycles(work: Work) -> Ints:
    return work.calls().tile_cycles(work.result.layout.tile_count)
