"""A placed program's exchanges, as lists of transfers between addresses."""

import numpy as np

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import Program, ProgramStep, Send
from ipubuild.support.arrays import Array, Ints, boundaries


@step(layer="phases")
def address_phases(program: Program, placement: Placement) -> tuple[Ref[Phase], ...]:
    """One phase for each exchange of the program, in order."""
    return tuple(refer(_phase(program, part, placement.address)) for part in program.steps if part.sends)


def _phase(program: Program, program_step: ProgramStep, address: Ints) -> Phase:
    columns = zip(*(_columns(program, send, address) for send in program_step.sends), strict=True)
    tile, source, stride, words, paired, fan_out, receiver, target = (
        np.concatenate(column).astype(np.int32) for column in columns
    )
    first = boundaries(fan_out).astype(np.int32)
    strides, iterations = (stride, program_step.loop_context.iterations) if stride.any() else (None, 1)
    return Phase(program.tile_count, tile, source, words, paired > 0, first, receiver, target, strides, iterations)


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
