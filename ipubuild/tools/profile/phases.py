"""What each tile does in each phase of a package, and whose cycles those are."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.bounds import endpoint_bound, lower_bound
from ipubuild.backend.schedule.claims import claim_ports
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.ir.calls import Activity, Calls
from ipubuild.ir.package.contents import Batch, Contents, Owner
from ipubuild.ir.phase import Phase, owners
from ipubuild.ir.program_plan import LoopContext
from ipubuild.support.arrays import Ints, totals


class Span(NamedTuple):
    """Consecutive calls of one kernel for one operator."""

    node: int
    kernel: str
    activity: Activity
    cycles: Ints
    """By tile."""
    batches: tuple[tuple[Calls, Ints], ...]
    """The calls, and the cycles of each."""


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

    loop_context: LoopContext
    compute: int
    spans: list[Span]
    exchange: Exchange | None

    @property
    def slowest_tile(self) -> int:
        return int(np.argmax(sum(span.cycles for span in self.spans)))

    @property
    def shares(self) -> Counter[int]:
        """Its compute cycles by node: what the slowest tile, which all others wait for, spends on each."""
        slowest, shares = self.slowest_tile, Counter[int]()
        for span in self.spans:
            shares[span.node] += int(span.cycles[slowest])
        return shares


def profile_phases(contents: Contents) -> list[ProfiledPhase]:
    exchanges, phases = zip(contents.transfers, contents.rows, contents.owners, strict=True), []
    for code_step, cycles, call_cycles in zip(
        contents.calls, contents.cycles.phases, contents.call_cycles, strict=True
    ):
        exchange = None
        if code_step.exchanges:
            transfers, rows, served = next(exchanges)
            exchange = _exchange(transfers, rows.horizon, cycles.exchange, served)
        spans = list(_spans(code_step.batches, iter(call_cycles), contents.host.tile_count))
        phases.append(ProfiledPhase(code_step.loop_context, cycles.compute, spans, exchange))
    return phases


def _spans(batches: Sequence[Batch], call_cycles: Iterator[Ints], tile_count: int) -> Iterator[Span]:
    for key, run in itertools.groupby(batches, lambda batch: (batch.node, batch.calls.variant.label, batch.activity)):
        priced = tuple((batch.calls, next(call_cycles)) for batch in run)
        yield Span(*key, np.sum([totals(calls.tile, cycles, tile_count) for calls, cycles in priced], axis=0), priced)


def _exchange(phase: Phase, horizon: int, cycles: int, served: Sequence[Owner]) -> Exchange:
    claims = claim_ports(build_problem(phase))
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
        _apportion(cycles, _loads(phase, served)),
    )


def _loads(phase: Phase, served: Sequence[Owner]) -> dict[int, int]:
    """By node: the most items that one tile receives for it."""
    transfer, nodes = owners(phase.destination_first), [owner.node for owner in served]
    node_of, items = np.repeat(nodes, [owner.transfers for owner in served])[transfer], phase.items[transfer]
    return {
        node: int(totals(phase.destination_tile, items * (node_of == node), phase.tile_count).max())
        for node in dict.fromkeys(nodes)
    }


def _apportion(cycles: int, weights: dict[int, int]) -> dict[int, int]:
    """Whole parts that add up to `cycles`."""
    ends = [cycles * total // sum(weights.values()) for total in itertools.accumulate(weights.values())]
    return {node: end - start for node, (start, end) in zip(weights, itertools.pairwise([0, *ends]), strict=True)}
