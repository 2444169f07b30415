"""What each tile does in each phase of a package, and whose cycles those are."""

import enum
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.bounds import endpoint_bound, lower_bound
from ipubuild.backend.schedule.claims import claim_ports
from ipubuild.backend.schedule.problem import pose
from ipubuild.ir.kernels import Variant
from ipubuild.ir.outline import Cadence
from ipubuild.ir.package.contents import Batch, BufferTable, CodeStep, Contents, TaskNote
from ipubuild.ir.package.metrics import timings_of
from ipubuild.ir.phase import Phase, owners
from ipubuild.kernels.prices import PHASE_OVERHEAD
from ipubuild.support.arrays import Ints, totals


class Activity(enum.StrEnum):
    MATRIX = "matrix"
    KERNEL = "kernel"
    COPY = "copy"
    """The copies, fills and reorderings of a conversion."""


class Span(NamedTuple):
    """Consecutive calls of one kernel for one operator."""

    node: int
    kernel: str
    activity: Activity
    cycles: Ints
    """By tile."""


class Exchange(NamedTuple):
    horizon: int
    overhead: int
    """The barrier, and a Repeat's address updates."""
    lower_bound: int
    endpoint_bound: int
    transfers: int
    received_bytes: int
    sending: Ints
    receiving: Ints
    """These two are by tile: the cycles for which its port is held."""
    shares: dict[int, int]
    """Its cycles, divided among the nodes that it serves."""

    @property
    def cycles(self) -> int:
        return self.horizon + self.overhead


class ProfiledPhase(NamedTuple):
    """A compute phase and the exchange after it."""

    cadence: Cadence
    compute: int
    spans: list[Span]
    exchange: Exchange | None

    @property
    def shares(self) -> Counter[int]:
        """Its compute cycles by node: what the slowest tile, which all others wait for, spends on each."""
        slowest = np.argmax(sum(it.cycles for it in self.spans))
        shares = Counter[int]()
        for span in self.spans:
            shares[span.node] += int(span.cycles[slowest])
        return shares


def is_matrix_product(variant: Variant) -> bool:
    return variant.kernel.shape_names == ["R", "K", "C"]


def profile_phases(contents: Contents) -> list[ProfiledPhase]:
    tasks: list[list[TaskNote]] = [[] for _ in contents.calls]
    for task in contents.notes.tasks:
        tasks[task.superstep].append(task)
    exchanges, phases = zip(contents.phases(), contents.rows.exchanges, strict=True), []
    for code_step, own_tasks, timing in zip(contents.calls, tasks, timings_of(contents), strict=True):
        exchange = None
        if timing.exchange is not None:
            transfers, rows = next(exchanges)
            sends = [it for it in own_tasks if it.moment == own_tasks[-1].moment]
            exchange = _exchange(transfers, rows.horizon, timing.exchange + PHASE_OVERHEAD, sends, contents.buffers)
        spans = list(_spans(code_step, own_tasks, contents.host.tile_count))
        phases.append(ProfiledPhase(timing.cadence, timing.compute, spans, exchange))
    return phases


def _spans(code_step: CodeStep, tasks: Sequence[TaskNote], tile_count: int) -> Iterator[Span]:
    planned = {(it.node, it.what) for it in tasks}

    def identity(batch: Batch) -> tuple[int, str, Activity]:
        node, variant = batch.node, batch.calls.variant
        if is_matrix_product(variant):
            return node, variant.name, Activity.MATRIX
        return node, variant.name, Activity.KERNEL if (node, variant.name) in planned else Activity.COPY

    for key, batches in itertools.groupby(code_step.batches, identity):
        yield Span(*key, np.sum([it.calls.tile_cycles(tile_count) for it in batches], axis=0))


def _exchange(phase: Phase, horizon: int, cycles: int, sends: Sequence[TaskNote], buffers: BufferTable) -> Exchange:
    claims = claim_ports(pose(phase))
    held = totals(claims.table["port"], claims.table["items"], claims.port_count)
    return Exchange(
        horizon,
        cycles - horizon,
        lower_bound(claims),
        endpoint_bound(claims),
        len(phase.words),
        4 * int(phase.words.astype(np.int64) @ np.diff(phase.destination_first)),
        held[0::2],
        held[1::2],
        _apportion(cycles, _loads(phase, sends, buffers)),
    )


def _loads(phase: Phase, sends: Sequence[TaskNote], buffers: BufferTable) -> dict[int, int]:
    """By node: the most items that one tile receives into that node's buffers."""
    tile, items = phase.destination_tile, phase.items[owners(phase.destination_first)]
    received: dict[int, Ints] = {}
    for node, buffer in dict.fromkeys((it.node, it.buffers[0]) for it in sends):
        offset = phase.destination_address - buffers.address[buffer, tile]
        inside = (offset >= 0) & (offset < buffers.size_bytes[buffer, tile])
        received[node] = totals(tile, items * inside, phase.tile_count) + received.get(node, 0)
    return {node: max(1, int(it.max())) for node, it in received.items()}


def _apportion(cycles: int, weights: dict[int, int]) -> dict[int, int]:
    """Whole parts that add up to `cycles`."""
    ends = [cycles * it // sum(weights.values()) for it in itertools.accumulate(weights.values())]
    return {node: end - start for node, (start, end) in zip(weights, itertools.pairwise([0, *ends]), strict=True)}
