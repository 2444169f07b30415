"""What a reshard costs: its transfer plan summed by tile, and the horizon that such sums predict."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.reshard import WORD_BYTES, Reshard
from ipubuild.ir.transfers import TransferPlan
from ipubuild.kernels.moving.prices import tile_cycles
from ipubuild.planner.convert.copies import copy_cycles
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.support.arrays import Bools, Ints, writable
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision

# Fitted to the scheduler's horizons; `ipubuild bench estimates` measures the fit.
ROUTE_EVENTS = 200
"""From the barrier to the first word's arrival, and from the last to the end of the row."""
UNICAST_GAP_EVENTS = 8
MULTICAST_GAP_EVENTS = 16
"""What an endpoint idles between messages, on average, because routes differ in length."""
SAME_ROUTE_GAP_EVENTS = 4
"""For a further unicast between the same two tiles."""

# Room for rows errs on the high side: if rows outgrow it, the program must be placed again.
SEND_ROW_BYTES = 8
RECEIVE_ROW_BYTES = 12
LONG_MESSAGE_ITEMS = 64
"""A longer message takes one more word at each end."""
PAIRED_RECEIVE_ROW_BYTES = 24
PHASE_ROW_BYTES = 16


class Traffic(NamedTuple):
    """The arrays are over tiles."""

    messages: int
    has_local_work: bool
    sent_messages: Ints
    send_events: Ints
    receive_events: Ints
    row_bytes: Ints
    before_cycles: Ints
    after_cycles: Ints
    staging_bytes: Ints


@functools.lru_cache(maxsize=4096)
def traffic_of(reshard: Reshard, target: Target) -> Traffic:
    return summarize(plan_transfers(reshard), reshard.precision, target)


def summarize(plan: TransferPlan, precision: Precision, target: Target) -> Traffic:
    load = _load_of(plan, target.tile_count)
    before, after, staging = np.zeros((3, target.tile_count), np.int32)
    if len(plan.copies.holder):
        before += copy_cycles(plan.copies, precision, target)
    for calls in plan.fills:
        before += tile_cycles(target, calls)
    for calls in plan.after:
        after += tile_cycles(target, calls)
    for calls in plan.after[:1]:
        np.maximum.at(staging, calls.tile, calls.operands[:, 1] + calls.operand_bytes[:, 1].astype(np.int32))
    return Traffic(len(plan.paired), bool(plan.fills or len(plan.copies.holder)), *load, before, after, staging)


def estimated_row_bytes(plan: TransferPlan, tile_count: int) -> Ints:
    """By tile: the exchange code that the plan's messages take."""
    return _load_of(plan, tile_count).row_bytes.astype(np.int64)


class _Load(NamedTuple):
    """What a plan's messages ask of each tile."""

    sent_messages: Ints
    send_events: Ints
    receive_events: Ints
    row_bytes: Ints


def _load_of(plan: TransferPlan, tile_count: int) -> _Load:
    load = _Load(*np.zeros((len(_Load._fields), tile_count), np.int32))
    messages = plan.messages
    columns = messages.source_tile, messages.holder, messages.size_bytes, plan.paired, plan.receivers
    _add_up(load, np.full(tile_count, -1, np.int32), *map(writable, columns))
    return load


@compiled(allocates=False)
def _add_up(
    load: _Load, last_holder: Ints, source_tile: Ints, holder: Ints, size_bytes: Ints, paired: Bools, receivers: Ints
) -> None:
    """Messages are listed by holder. `last_holder` is scratch, by sender."""
    holder_events = holder_row_bytes = 0
    for message in range(len(paired)):
        items = size_bytes[message] // (2 * WORD_BYTES) if paired[message] else size_bytes[message] // WORD_BYTES
        tile, long_bytes = source_tile[message], WORD_BYTES * (items > LONG_MESSAGE_ITEMS)
        unicast_gap = SAME_ROUTE_GAP_EVENTS if last_holder[tile] == holder[message] else UNICAST_GAP_EVENTS
        events = items + (MULTICAST_GAP_EVENTS if receivers.shape[1] > 1 else unicast_gap)
        last_holder[tile] = holder[message]
        load.sent_messages[tile] += 1
        load.send_events[tile] += events
        load.row_bytes[tile] += SEND_ROW_BYTES + long_bytes
        if paired[message]:  # It borrows the lane of its sender's partner.
            load.send_events[tile ^ 1] += events
        holder_events += events
        holder_row_bytes += PAIRED_RECEIVE_ROW_BYTES if paired[message] else RECEIVE_ROW_BYTES + long_bytes
        if message + 1 == len(paired) or holder[message + 1] != holder[message]:
            for receiver in receivers[holder[message]]:
                load.receive_events[receiver] += holder_events
                load.row_bytes[receiver] += holder_row_bytes
            holder_events = holder_row_bytes = 0


def predicted_horizon(traffics: Iterable[Traffic]) -> int:
    """The horizon of one exchange that carries all of these."""
    busy = [(traffic.send_events, traffic.receive_events) for traffic in traffics if traffic.messages]
    return int(np.sum(busy, axis=0).max()) + ROUTE_EVENTS if busy else 0
