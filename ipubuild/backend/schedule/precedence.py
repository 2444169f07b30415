"""Longest paths through the order between transfers."""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.schedule import Order
from ipubuild.support.arrays import Ints


def push_forward(order: Order, values: Ints) -> Ints:
    """Raise each transfer's value to that of every earlier one plus the lag between them."""
    return _longest(values, order.earlier, order.later, order.lag_events)


def push_backward(order: Order, values: Ints) -> Ints:
    """Raise each transfer's value to that of every later one plus the lag between them."""
    return _longest(values, order.later[::-1], order.earlier[::-1], order.lag_events[::-1])


def _longest(values: Ints, source: Ints, target: Ints, lag: Ints) -> Ints:
    raised = values.astype(np.int64)
    if len(source):
        _relax(raised, source.astype(np.int64), target.astype(np.int64), lag.astype(np.int64))
    return raised


@compiled
def _relax(values: Ints, source: Ints, target: Ints, lag: Ints) -> None:
    """One pass is enough, because order only ever points forward in the list."""
    for edge in range(len(source)):
        values[target[edge]] = max(values[target[edge]], values[source[edge]] + lag[edge])
