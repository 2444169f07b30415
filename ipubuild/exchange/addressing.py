"""A placed program's exchanges, as lists of transfers between addresses."""

import numpy as np

from ipubuild.arrays import Array, Ints, boundaries
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.exchange.phase import Phase
from ipubuild.expand.program import Program, Send
from ipubuild.place.placement import Placement


@step(layer="phases")
def address_phases(program: Program, placement: Placement) -> tuple[Ref[Phase], ...]:
    """One phase for each exchange of the program, in order."""
    return tuple(refer(_phase(sends, placement.address)) for _, sends, _ in program.steps if sends)


def _phase(sends: tuple[Send, ...], address: Ints) -> Phase:
    columns = zip(*(_columns(send, address) for send in sends), strict=True)
    tile, source, words, paired, fan_out, receiver, target = (np.concatenate(it).astype(np.int32) for it in columns)
    source_first, first = np.arange(len(tile) + 1, dtype=np.int32), boundaries(fan_out).astype(np.int32)
    return Phase(address.shape[1], tile, source_first, source, words, paired > 0, first, receiver, target)


def _columns(send: Send, address: Ints) -> tuple[Array, ...]:
    messages = send.plan.messages
    receivers = send.plan.receivers[messages.holder]
    return (
        messages.source_tile,
        address[send.source, messages.source_tile] + messages.source_offset,
        messages.size_bytes // 4,
        send.plan.paired,
        np.full(len(receivers), receivers.shape[1]),
        receivers.ravel(),
        (address[send.target, receivers] + messages.target_offset[:, None]).ravel(),
    )
