"""A placed program's exchanges, as lists of transfers between addresses."""

import numpy as np

from ipubuild.backend.place.placement import Placement
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.phase import Phase
from ipubuild.ir.program import Program, ProgramStep, Send
from ipubuild.ir.repeat import SteppedPhase
from ipubuild.support.arrays import Array, Ints, boundaries


@step(layer="phases")
def address_phases(program: Program, placement: Placement) -> tuple[Ref[Phase], ...]:
    """One phase for each exchange of the program, in order."""
    return tuple(refer(_phase(program, it, placement.address)) for it in program.steps if it.sends)


def _phase(program: Program, program_step: ProgramStep, address: Ints) -> Phase:
    columns = zip(*(_columns(program, send, address) for send in program_step.sends), strict=True)
    tile, source, stride, words, paired, fan_out, receiver, target = (
        np.concatenate(it).astype(np.int32) for it in columns
    )
    source_first, first = np.arange(len(tile) + 1, dtype=np.int32), boundaries(fan_out).astype(np.int32)
    phase = Phase(program.tile_count, tile, source_first, source, words, paired > 0, first, receiver, target)
    return SteppedPhase(phase, stride if stride.any() else None).during(range(program_step.cadence.iterations))


def _columns(program: Program, send: Send, address: Ints) -> tuple[Array, ...]:
    messages = send.plan.messages
    receivers = send.plan.receivers[messages.holder]
    return (
        messages.source_tile,
        address[send.source, messages.source_tile] + messages.source_offset,
        program.stride_bytes(send.source)[messages.source_tile],
        messages.size_bytes // 4,
        send.plan.paired,
        np.full(len(receivers), receivers.shape[1]),
        receivers.ravel(),
        (address[send.target, receivers] + messages.target_offset[:, None]).ravel(),
    )
