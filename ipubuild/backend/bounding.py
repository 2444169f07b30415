"""Cycles that a program's exchanges must take, however it is placed and scheduled."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.encoding import refer
from ipubuild.engine.step import step
from ipubuild.ir.program import Program, ProgramStep
from ipubuild.kernels.cycles import Timing, add_up, address_update_cycles
from ipubuild.support.arrays import totals
from ipubuild.target import control, topology


class ExchangeBound(NamedTuple):
    runs: int
    """In each call but the first."""
    horizon: int
    overhead_cycles: int
    """The barrier and any address updates."""
    strides: str
    """A digest of how its sources move in a Repeat. With the scheduler's problem, that fixes what it costs."""
    destinations: int
    """What the work of scheduling it grows with."""


class Bounds(NamedTuple):
    loop_cycles: int
    exchanges: tuple[ExchangeBound, ...]


@step(layer="link")
def bound_exchanges(program: Program) -> Bounds:
    loops = add_up(Timing(0, None, program_step.cadence) for program_step in program.steps)
    exchanges = (_bound(program, program_step) for program_step in program.steps if program_step.sends)
    return Bounds(loops.total, tuple(exchanges))


def _bound(program: Program, program_step: ProgramStep) -> ExchangeBound:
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
    # Each transfer has at least one word that holds its source's address.
    overhead = control.PHASE_OVERHEAD + address_update_cycles(np.concatenate(senders), stride_bytes, tile_count)
    horizon = int(max(sent.max(), received.max()))
    return ExchangeBound(program_step.cadence.per_call, horizon, overhead, refer(stride_bytes).digest, destinations)
