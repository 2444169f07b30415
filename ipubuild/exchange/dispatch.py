"""The greedy pass: whichever port is free first takes the transfer that costs least."""

from typing import NamedTuple

import numpy as np

from ipubuild.arrays import Array, Ints, boundaries
from ipubuild.engine.jit import compiled
from ipubuild.exchange.claims import Claims
from ipubuild.exchange.problem import Order
from ipubuild.exchange.timeline import Timeline, book, earliest_start, empty_timeline

_NEVER = 1 << 40
_PORT_BITS = 12


class Policy(NamedTuple):
    side: int = 1
    window: int = 48
    slack_events: int = 32
    idle: float = 1.0
    far_idle: float = 0.0
    urgency: float = 0.0
    far_urgency: float = 0.3
    length: float = 0.0
    continuation: float = 1.0


_TASK = np.dtype(
    [
        ("first", np.int32),
        ("end", np.int32),
        ("bound", np.int32),
        ("release", np.int32),
        ("waiting", np.int32),
        ("bias", np.float32),
    ],
    align=True,
)
_PORT = np.dtype(
    [("free", np.int32), ("left", np.int32), ("last", np.int32), ("first", np.int32), ("end", np.int32)],
    align=True,
)


class _State(NamedTuple):
    claims: Array
    tasks: Array
    ports: Array
    ready: Ints
    clock: Ints


class _Successors(NamedTuple):
    first: Ints
    later: Ints
    lag_events: Ints


def dispatch(claims: Claims, order: Order, policy: Policy, bias: Array) -> Ints:
    table, count = claims.table, len(claims.release)
    tasks, ports = np.zeros(count, _TASK), np.zeros(claims.port_count, _PORT)
    tasks["first"], tasks["end"] = claims.first[:-1], claims.first[1:]
    tasks["bound"] = tasks["release"] = claims.release
    tasks["waiting"], tasks["bias"] = np.bincount(order.later, minlength=count), bias
    ports["left"], ports["last"] = np.bincount(table["port"], table["items"], len(ports)), -2
    ports["first"] = ports["end"] = boundaries(np.bincount(table["port"], minlength=len(ports)))[:-1]
    leaves = 1 << (len(ports) - 1).bit_length()
    clock = np.full(2 * leaves, _NEVER << _PORT_BITS, np.int64)
    state = _State(table, tasks, ports, np.empty(len(table), np.int32), clock)
    successors = _Successors(
        boundaries(np.bincount(order.earlier, minlength=count)),
        order.later.astype(np.int32),
        order.lag_events.astype(np.int32),
    )
    distance = (table["port"][claims.first[1:] - 1] - table["port"][claims.first[:-1]]) % claims.port_count
    arrival = np.argsort(distance, kind="stable")[::-1].copy()
    start = np.empty(count, np.int64)
    _run(state, empty_timeline(claims), successors, arrival, policy, start)
    return start


@compiled
def _run(
    state: _State, timeline: Timeline, successors: _Successors, arrival: Ints, policy: Policy, start: Ints
) -> None:
    for transfer in arrival:
        if state.tasks[transfer].waiting == 0:
            _offer(state, transfer, policy.side)
    while state.clock[1] >> _PORT_BITS < _NEVER:
        now, port = state.clock[1] >> _PORT_BITS, state.clock[1] & (1 << _PORT_BITS) - 1
        if state.ports[port].free > now:
            _set_clock(state.clock, port, np.int64(state.ports[port].free))
            continue
        index, soonest = _choose(state, port, now, policy)
        if index < 0:
            _set_clock(state.clock, port, soonest)
            continue
        claim = state.claims[index]
        task = state.tasks[claim.transfer]
        event = earliest_start(timeline, np.int64(task.first), np.int64(task.end), np.int64(task.bound))
        if event > task.bound + policy.slack_events:
            task.bound = event
            continue
        book(timeline, np.int64(task.first), np.int64(task.end), event)
        start[claim.transfer] = event
        task.waiting = -1
        for index in range(task.first, task.end):
            held = state.claims[index]
            used = state.ports[held.port]
            used.free = max(used.free, event + held.offset + held.items)
            used.left -= held.items
            used.last = index
        for edge in range(successors.first[claim.transfer], successors.first[claim.transfer + 1]):
            later = state.tasks[successors.later[edge]]
            later.release = max(later.release, event + successors.lag_events[edge])
            later.bound = later.release
            later.waiting -= 1
            if later.waiting == 0:
                _offer(state, np.int64(successors.later[edge]), policy.side)


@compiled
def _offer(state: _State, transfer: int, side: int) -> None:
    task = state.tasks[transfer]
    for index in range(task.first, task.end):
        number = np.int64(state.claims[index].port)
        if number & 1 == side:
            port = state.ports[number]
            state.ready[port.end] = index
            port.end += 1
            if state.clock[len(state.clock) // 2 + number] >> _PORT_BITS > port.free:
                _set_clock(state.clock, number, np.int64(port.free))


@compiled
def _set_clock(clock: Ints, port: int, event: int) -> None:
    node = len(clock) // 2 + port
    clock[node] = event << _PORT_BITS | port
    while node > 1:
        clock[node >> 1] = min(clock[node], clock[node ^ 1])
        node >>= 1


@compiled
def _choose(state: _State, number: int, now: int, policy: Policy) -> tuple[int, int]:
    port = state.ports[number]
    best, best_cost, soonest = -1, np.inf, _NEVER
    at, seen = port.end, 0
    while at > port.first and seen < policy.window:
        at -= 1
        index = state.ready[at]
        claim = state.claims[index]
        task = state.tasks[claim.transfer]
        if task.waiting < 0:
            port.end -= 1
            for position in range(at, port.end):
                state.ready[position] = state.ready[position + 1]
            continue
        seen += 1
        if task.bound + claim.offset <= now + policy.slack_events:
            cost = _cost(state, task, policy)
            if cost < best_cost and task.bound + claim.offset <= now + policy.slack_events:
                best, best_cost = index, cost
        soonest = min(soonest, task.bound + claim.offset)
    return best, soonest


@compiled
def _cost(state: _State, task: Array, policy: Policy) -> float:
    start = task.bound
    near = near_free = near_left = far_free = far_left = continued = 0
    for index in range(task.first, task.end):
        claim = state.claims[index]
        port = state.ports[claim.port]
        free = port.free - claim.offset
        start = max(start, free)
        continued += claim.continues == port.last
        if claim.port & 1 == policy.side:
            near += 1
            near_free += free
            near_left += port.left
        else:
            far_free += free
            far_left += port.left
    task.bound = start
    far = task.end - task.first - near
    per_near, per_far = 1.0 / max(near, 1), 1.0 / max(far, 1)
    return (
        policy.idle * (start - near_free * per_near)
        + policy.far_idle * (start - far_free * per_far)
        - policy.urgency * near_left * per_near
        - policy.far_urgency * far_left * per_far
        - policy.length * state.claims[task.first].items
        - policy.continuation * continued * per_near * per_far
        - task.bias
    )
