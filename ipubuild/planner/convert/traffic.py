"""What a hop costs: its transfer plan summed by tile, and the horizon that such sums predict."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.hop import WORD_BYTES, Hop
from ipubuild.planner.convert.transfers import TransferPlan, plan_transfers
from ipubuild.support.arrays import Ints, totals

# Fitted to the scheduler's horizons; `ipubuild bench estimates` measures the fit.
ROUTE_EVENTS = 200
"""From the barrier to the first word's arrival, and from the last to the end of the row."""
UNICAST_GAP_EVENTS = 8
MULTICAST_GAP_EVENTS = 16
"""What an endpoint idles between messages, on average, because routes differ in length."""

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
    send_events: Ints
    receive_events: Ints
    row_bytes: Ints
    before_cycles: Ints
    after_cycles: Ints
    staging_bytes: Ints


def summarize(plan: TransferPlan, tile_count: int) -> Traffic:
    source, holder, items = plan.messages.source_tile, plan.messages.holder, plan.items
    events = items + (MULTICAST_GAP_EVENTS if plan.receivers.shape[1] > 1 else UNICAST_GAP_EVENTS)

    def received(amounts: Ints) -> Ints:
        by_tile = np.zeros(tile_count, np.int64)
        by_tile[plan.receivers] = totals(holder, amounts, len(plan.receivers))[:, None]
        return by_tile

    def cycles(batches: tuple[Calls, ...]) -> Ints:
        return sum((calls.tile_cycles(tile_count) for calls in batches), np.zeros(tile_count, np.int64))

    # A paired message borrows the lane of its sender's partner.
    sent = totals(source, events, tile_count) + totals(source[plan.paired] ^ 1, events[plan.paired], tile_count)
    long_bytes = WORD_BYTES * (items > LONG_MESSAGE_ITEMS)
    row_bytes = totals(source, SEND_ROW_BYTES + long_bytes, tile_count)
    row_bytes += received(np.where(plan.paired, PAIRED_RECEIVE_ROW_BYTES, RECEIVE_ROW_BYTES + long_bytes))
    staging = np.zeros(tile_count, np.int64)
    for calls in plan.after[:1]:
        np.maximum.at(staging, calls.tile, calls.operands[:, 1] + calls.operand_bytes[:, 1])
    arrays = sent, received(events), row_bytes, cycles(plan.before), cycles(plan.after), staging
    return Traffic(len(source), bool(plan.before), *(array.astype(np.int32) for array in arrays))


@functools.lru_cache(maxsize=4096)
def traffic_of(hop: Hop) -> Traffic:
    return summarize(plan_transfers(hop), hop.target.layout.tile_count)


def predicted_horizon(traffics: Iterable[Traffic]) -> int:
    """The horizon of one exchange that carries all of these."""
    busy = [(it.send_events, it.receive_events) for it in traffics if it.messages]
    return int(np.sum(busy, axis=0).max()) + ROUTE_EVENTS if busy else 0
