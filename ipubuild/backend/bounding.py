"""Cycles that a program's exchanges must take, however it is placed and scheduled."""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.overlap import exposed_events, slacks, tile_cycles
from ipubuild.engine.encoding import refer
from ipubuild.engine.step import step
from ipubuild.ir.program import Program, ProgramStep
from ipubuild.kernels.cycles import Timing, add_up, address_update_cycles, exchange_overhead, iteration_cycles
from ipubuild.support.arrays import Ints, totals
from ipubuild.target import topology
from ipubuild.target.chip import Target


class ExchangeBound(NamedTuple):
    runs: int
    """In each call but the first."""
    horizon: int
    exposed_events: int
    """What the work after it leaves of that horizon."""
    slack: Ints
    """By tile; see `overlap.py`."""
    overhead_cycles: int
    """The control code."""
    context: str
    """A digest of how its sources move and of what follows it. With the scheduler's problem, that fixes its cost."""
    destinations: int
    """What the work of scheduling it grows with."""

    def least_cycles(self, row_events: Ints | None = None) -> int:
        """`row_events` is by tile, once the exchange has rows."""
        exposed = self.exposed_events if row_events is None else exposed_events(row_events, self.slack)
        return self.overhead_cycles + exposed


class Bounds(NamedTuple):
    loop_cycles: int
    """The control code of the call and of its Repeats."""
    exchanges: tuple[ExchangeBound, ...]


@step(layer="link")
def bound_exchanges(program: Program, target: Target) -> Bounds:
    loops = (
        Timing(0, iteration_cycles(target, program.least_moving_words(steps)), steps[0].loop_context)
        for steps in program.repeats()
    )
    compute = [tile_cycles(program_step, target) for program_step in program.steps]
    exchanging = (program_step for program_step in program.steps if program_step.sends)
    pairs = zip(exchanging, slacks(program, compute, target), strict=True)
    exchanges = (_bound(program, program_step, slack, target) for program_step, slack in pairs)
    return Bounds(add_up(loops, target).total, tuple(exchanges))


def _bound(program: Program, program_step: ProgramStep, slack: Ints, target: Target) -> ExchangeBound:
    """A tile sends one item at a time, and receives one at a time. A paired message borrows its partner's lane."""
    tile_count, destinations, senders, strides = program.tile_count, 0, [], []
    sent, received = np.zeros((2, tile_count), np.int64)
    for send in program_step.sends:
        plan, sender, items = send.plan, send.plan.messages.source_tile, send.plan.items
        sent += totals(sender, items, tile_count)
        sent += totals(topology.partner(sender[plan.paired]), items[plan.paired], tile_count)
        received[plan.receivers] += totals(plan.messages.holder, items, len(plan.receivers))[:, None]
        destinations += len(sender) * plan.receivers.shape[1]
        senders.append(sender)
        strides.append(program.stride_bytes(send.source)[sender])
    stride_bytes = np.concatenate(strides)
    overhead = exchange_overhead(target, program_step.loop_context, moving=bool(stride_bytes.any()))
    if target.prices == "peer":  # Each transfer has at least one word that holds its source's address.
        overhead += address_update_cycles(np.concatenate(senders), stride_bytes, tile_count)
    events, context = np.maximum(sent, received), refer((overhead, stride_bytes, slack)).digest
    runs, exposed = program_step.loop_context.per_call, exposed_events(events, slack)
    return ExchangeBound(runs, int(events.max()), exposed, slack, overhead, context, destinations)
