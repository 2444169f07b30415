"""What a hop costs: its transfer plan summed by tile, and the horizon that such sums predict."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.hop import WORD_BYTES, Hop
from ipubuild.ir.transfers import TransferPlan
from ipubuild.kernels.prices import tile_cycles
from ipubuild.planner.convert.copies import calls_before
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.support.arrays import Ints, totals
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision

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
    sent_messages: Ints
    send_events: Ints
    receive_events: Ints
    row_bytes: Ints
    before_cycles: Ints
    after_cycles: Ints
    staging_bytes: Ints


@functools.lru_cache(maxsize=4096)
def traffic_of(hop: Hop, target: Target) -> Traffic:
    return summarize(plan_transfers(hop), hop.precision, target)


def summarize(plan: TransferPlan, precision: Precision, target: Target) -> Traffic:
    source, tile_count = plan.messages.source_tile, target.tile_count
    events = plan.items + (MULTICAST_GAP_EVENTS if plan.receivers.shape[1] > 1 else UNICAST_GAP_EVENTS)

    def cycles(batches: Iterable[Calls]) -> Ints:
        return sum((tile_cycles(target, calls) for calls in batches), np.zeros(tile_count, np.int64))

    # A paired message borrows the lane of its sender's partner.
    sent = totals(source, events, tile_count) + totals(source[plan.paired] ^ 1, events[plan.paired], tile_count)
    before, staging = calls_before(plan, precision, target), np.zeros(tile_count, np.int64)
    for calls in plan.after[:1]:
        np.maximum.at(staging, calls.tile, calls.operands[:, 1] + calls.operand_bytes[:, 1])
    arrays = (
        np.bincount(source, minlength=tile_count),
        sent,
        _received(plan, events, tile_count),
        estimated_row_bytes(plan, tile_count),
        cycles(before),
        cycles(plan.after),
        staging,
    )
    return Traffic(len(source), bool(before), *(array.astype(np.int32) for array in arrays))


def estimated_row_bytes(plan: TransferPlan, tile_count: int) -> Ints:
    """By tile: the exchange code that the plan's messages take."""
    long_bytes = WORD_BYTES * (plan.items > LONG_MESSAGE_ITEMS)
    receiving = np.where(plan.paired, PAIRED_RECEIVE_ROW_BYTES, RECEIVE_ROW_BYTES + long_bytes)
    sending = totals(plan.messages.source_tile, SEND_ROW_BYTES + long_bytes, tile_count)
    return sending + _received(plan, receiving, tile_count)


def _received(plan: TransferPlan, amounts: Ints, tile_count: int) -> Ints:
    by_tile = np.zeros(tile_count, np.int64)
    by_tile[plan.receivers] = totals(plan.messages.holder, amounts, len(plan.receivers))[:, None]
    return by_tile


def predicted_horizon(traffics: Iterable[Traffic]) -> int:
    """The horizon of one exchange that carries all of these."""
    busy = [(traffic.send_events, traffic.receive_events) for traffic in traffics if traffic.messages]
    return int(np.sum(busy, axis=0).max()) + ROUTE_EVENTS if busy else 0
