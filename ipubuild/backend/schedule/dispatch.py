"""The greedy pass: whichever port is free first takes the transfer that costs least."""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.claims import Claims, Successors
from ipubuild.backend.schedule.directions import direction_lean
from ipubuild.backend.schedule.parts import restore, select
from ipubuild.backend.schedule.streams import next_in_stream
from ipubuild.backend.schedule.timeline import Timeline, book, earliest_start, empty_timeline
from ipubuild.engine.jit import Record, tight, wide
from ipubuild.support.arrays import Array, Bools, Ints, boundaries, stable_order

SENDERS, RECEIVERS = 0, 1

_NEVER = 1 << 40
_PORT_BITS = 12
_BOOKED = -1
_LONG_AGO = -(1 << 30)
_HASTY_WINDOW = 8
_STEPS_TO_WEIGH = 3
_WEIGHINGS_TO_WAKE = 2
_MOST_WEIGHINGS = 25_000_000
_WIDE_CLAIMS = 256
"""Pricing a multicast visits all its claims. With this many, the price stands until as many have been booked."""


class Policy(NamedTuple):
    """How a port chooses. A transfer costs the events that it leaves the choosing side's ports idle.

    Each weight takes that many events off the cost for one unit of what it names. Near ports are a
    transfer's ports on the choosing side, far ones are the others, and each side counts by its mean.
    """

    side: int
    """Who chooses: `SENDERS` or `RECEIVERS`."""
    slack_events: int
    """How long a port may wait for the transfer that it prefers."""
    far_idle: float = 0.0
    """Events for which the far ports will have been idle."""
    near_load: float = 0.0
    """Items that the near ports have left."""
    far_load: float = 0.0
    length: float = 0.0
    """The transfer's own items."""
    continuation: float = 1.0
    """Following the transfer that ends at this one's address, which saves a pointer."""
    path: float = 1.0
    """Events that the transfers which must follow this one need."""
    window: int = 48
    """How many transfers a port weighs at a time."""
    tolerance_events: int = 8
    """A port chooses again if exact timing delays its choice by more than this."""
    direction: float = 0.0
    """Being paired and in direction 1 rather than 2. Finishing one direction first saves handovers."""


_TASK = np.dtype(
    [
        ("first", np.int32),  # Its claims.
        ("end", np.int32),
        ("start", np.int32),  # Only a lower bound until it is booked.
        ("waiting", np.int32),  # For how many transfers, or `_BOOKED`.
        ("next", np.int32),  # In its stream.
        ("bonus", np.float32),
        ("priced", np.int32),  # How many claims had been booked when `cost` was found.
        ("cost", np.float64),
    ]
)
_PORT = np.dtype(
    [
        ("free", np.int32),
        ("load", np.int32),
        ("last", np.int32),  # The claim that it carried last.
        ("first", np.int32),  # Its span of `_State.offered`.
        ("end", np.int32),
    ]
)
_OFFER = np.dtype(
    [
        ("claim", np.int32),  # The choosing port's.
        ("arrival", np.int32),  # The earliest that this claim can begin, as far as is known.
        # The rest is all that it takes to weigh an ordinary unicast, so that a port reads one run of memory.
        ("far_port", np.int16),  # -1 for any other transfer.
        ("lead", np.int16),  # How long before this claim the far one begins.
        ("continues", np.int32),
        ("bonus", np.float32),
    ]
)


class _State(NamedTuple):
    claims: Array
    tasks: Array
    ports: Array
    offered: Array
    """For each choosing port, the transfers that wait for no other, the newest last."""
    clock: Ints
    """A tournament tree of `event << 12 | port`: when each port chooses next. Node 1 has the soonest."""


class _Parts(NamedTuple):
    heads: Ints
    """The transfers that wait for no other, part by part."""
    first: Ints
    limit: int
    given_up: Bools


class Dispatcher:
    """Runs greedy passes over one set of claims. `part` labels the transfers as `label_parts` does."""

    def __init__(self, claims: Claims, part: Ints) -> None:
        # The loop waits for memory unless it takes one part at a time, and a receiver's transfers lie
        # together. Ordering those by distance gives neighbouring receivers different senders to weigh.
        sender, receiver = (ports.astype(np.int64) for ports in claims.end_ports)
        distance = (receiver - sender) % claims.port_count
        self._layout = stable_order((part << _PORT_BITS | receiver) << _PORT_BITS | distance)
        claims, part = select(claims, self._layout), part[self._layout]
        self._part = part
        port, count = claims.table["port"], len(claims.release)
        self._claims, self._successors = claims, claims.successors()
        self._timeline = empty_timeline(claims)

        self._tasks = tasks = np.zeros(count, _TASK)
        tasks["first"], tasks["end"], tasks["start"] = claims.first[:-1], claims.first[1:], claims.release
        tasks["priced"] = _LONG_AGO
        tasks["next"] = following = next_in_stream(claims)
        blocked = np.append(claims.order.later, following[following >= 0])
        tasks["waiting"] = np.bincount(blocked, minlength=count)

        self._ports = ports = np.zeros(claims.port_count, _PORT)
        ports["load"] = np.bincount(port, claims.table["items"], len(ports))
        ports["first"] = ports["end"] = boundaries(np.bincount(port, minlength=len(ports)))[:-1]
        ports["last"] = len(port)

        heads = np.flatnonzero(tasks["waiting"] == 0)[::-1]
        self._heads = heads[stable_order((part[heads] << _PORT_BITS) - distance[self._layout[heads]])]
        self._part_first = boundaries(np.bincount(part[heads]))

    def run(self, policy: Policy, limit: int = _NEVER) -> Ints:
        """Each transfer's start event. A part is given up once it cannot end by `limit`, and then starts there."""
        claims, tasks = self._claims, self._tasks.copy()
        items, leads = claims.items, np.diff(self._successors.first) > 0
        tasks["bonus"] = policy.length * items + policy.path * leads * (claims.tail - items)
        if policy.direction:
            tasks["bonus"] += policy.direction * direction_lean(claims)
        clock = np.full(2 << (claims.port_count - 1).bit_length(), _NEVER << _PORT_BITS, np.int64)
        state = _State(claims.table, tasks, self._ports.copy(), np.empty(len(claims.table), _OFFER), clock)
        timeline = self._timeline._replace(lists=self._timeline.lists.copy())
        # A weight written as an integer would make numba compile everything again.
        typed = Policy._make(kind(x) for kind, x in zip(Policy.__annotations__.values(), policy, strict=True))
        given_up = np.zeros(len(self._part_first) - 1, bool)
        _run(state, timeline, self._successors, _Parts(self._heads, self._part_first, limit, given_up), typed)
        return restore(np.where(given_up[self._part], limit, tasks["start"].astype(np.int64)), self._layout)


@tight
def _run(state: _State, timeline: Timeline, successors: Successors, parts: _Parts, policy: Policy) -> None:
    claims, tasks, ports, offered, clock = state
    # Each booked claim pays for so much weighing. While the pass is in debt, ports take what comes first.
    income = min(policy.window, _MOST_WEIGHINGS // len(claims))
    credit, booked = len(ports) * income, wide(0)
    for part in range(len(parts.given_up)):
        for head in range(parts.first[part], parts.first[part + 1]):
            _offer(state, parts.heads[head], policy.side)
        while clock[1] >> _PORT_BITS < _NEVER:
            now, port = clock[1] >> _PORT_BITS, clock[1] & (1 << _PORT_BITS) - 1
            if ports[port].free > now or parts.given_up[part]:
                _set_clock(clock, port, _NEVER if parts.given_up[part] else wide(ports[port].free))
                continue
            window, slack = (policy.window, policy.slack_events) if credit > 0 else (_HASTY_WINDOW, _NEVER)
            chosen, soonest, weighed = _choose(state, port, now + max(slack, 0), max(window, 1), booked, policy)
            credit -= _WEIGHINGS_TO_WAKE + weighed
            timeline.meter[0] += _STEPS_TO_WEIGH * (_WEIGHINGS_TO_WAKE + weighed)
            if chosen < 0:
                _set_clock(clock, port, soonest)
                continue
            offer = offered[chosen]
            claim = claims[offer.claim]
            task = tasks[claim.transfer]
            if offer.far_port < 0 and task.priced != booked:
                task.priced = _LONG_AGO  # It won on an old price.
                continue
            first, end, estimate = wide(task.first), wide(task.end), wide(offer.arrival - claim.offset)
            task.start = exact = earliest_start(timeline, first, end, estimate)
            offer.arrival, task.priced = exact + claim.offset, _LONG_AGO
            if credit <= 0 or exact <= estimate + max(policy.tolerance_events, 0):
                credit, booked = credit + (end - first) * income, booked + end - first
                book(timeline, first, end, exact)
                _withdraw(offered, ports[port], chosen)
                parts.given_up[part] = _commit(state, successors, wide(claim.transfer), policy.side) > parts.limit


@tight
def _commit(state: _State, successors: Successors, transfer: int, side: int) -> int:
    """Occupy a booked transfer's ports, and offer those that waited for it. Gives the least horizon that they allow."""
    task, least_horizon = state.tasks[transfer], 0
    task.waiting = _BOOKED
    for index in range(task.first, task.end):
        claim = state.claims[index]
        port = state.ports[claim.port]
        port.free = task.start + claim.offset + claim.items
        port.load -= claim.items
        port.last = index
        least_horizon = max(least_horizon, port.free + port.load)
    if task.next >= 0:
        state.tasks[task.next].waiting = 0
        _offer(state, wide(task.next), side)
    for edge in range(successors.first[transfer], successors.first[transfer + 1]):
        later = state.tasks[successors.later[edge]]
        later.start = max(later.start, task.start + successors.lag_events[edge])
        later.waiting -= 1
        if later.waiting == 0:
            _offer(state, successors.later[edge], side)
    return least_horizon


@tight
def _offer(state: _State, transfer: int, side: int) -> None:
    task = state.tasks[transfer]
    for index in range(task.first, task.end):
        claim = state.claims[index]
        number = wide(claim.port)
        if number & 1 == side:
            port = state.ports[number]
            offer, far = state.offered[port.end], state.claims[task.first + task.end - 1 - index]
            offer.claim, offer.arrival, offer.bonus = index, task.start + claim.offset, task.bonus
            offer.far_port = far.port if task.end - task.first == 2 else -1
            offer.lead, offer.continues = claim.offset - far.offset, max(claim.continues, far.continues)
            port.end += 1
            if state.clock[len(state.clock) // 2 + number] >> _PORT_BITS > port.free:
                _set_clock(state.clock, number, wide(port.free))


@tight
def _withdraw(offered: Array, port: Record, at: int) -> None:
    port.end -= 1
    for position in range(at, port.end):
        offered[position] = offered[position + 1]


@tight
def _set_clock(clock: Ints, port: int, event: int) -> None:
    node, least = len(clock) // 2 + port, event << _PORT_BITS | port
    while node:
        clock[node] = least
        least = min(least, clock[node ^ 1])
        node >>= 1


@tight
def _choose(
    state: _State, number: int, deadline: int, window: int, booked: int, policy: Policy
) -> tuple[int, int, int]:
    """Where the cheapest offer that arrives by `deadline` is or -1, the soonest arrival, and how many were seen."""
    claims, tasks, ports, offered, _ = state
    port = ports[number]
    best, best_cost, soonest = -1, np.inf, _NEVER
    at, seen = wide(port.end), 0
    while at > port.first and seen < window:
        at -= 1
        offer, cost = offered[at], np.inf
        if offer.far_port >= 0:
            cost = _unicast_cost(port, ports[offer.far_port], offer, policy)
        else:
            claim = claims[offer.claim]
            task = tasks[claim.transfer]
            if task.waiting == _BOOKED:
                _withdraw(offered, port, at)
                best -= best >= 0
                continue
            if task.start + claim.offset <= deadline:
                claim_count = task.end - task.first
                if booked - task.priced >= (claim_count if claim_count >= _WIDE_CLAIMS else 1):
                    task.cost, task.priced = _cost(claims, ports, task, policy), booked
                cost = task.cost
            offer.arrival = task.start + claim.offset
        seen += 1
        if (offer.arrival <= deadline) & ((best < 0) | (cost < best_cost)):
            best, best_cost = at, cost
        soonest = min(soonest, offer.arrival)
    return best, soonest, seen


@tight
def _unicast_cost(near: Record, far: Record, offer: Record, policy: Policy) -> float:
    """What `_cost` does, for a transfer with one port on each side."""
    far_free = far.free + offer.lead
    offer.arrival = arrival = max(wide(offer.arrival), wide(near.free), far_free)
    return float(
        (arrival - near.free)
        - policy.far_idle * (arrival - far_free)
        - policy.near_load * near.load
        - policy.far_load * far.load
        - policy.continuation * ((offer.continues == near.last) | (offer.continues == far.last))
        - offer.bonus
    )


@tight
def _cost(claims: Array, ports: Array, task: Record, policy: Policy) -> float:
    """Raise the task's start to where all its ports are free, and price it there."""
    start = task.start
    near = near_free = near_load = far_free = far_load = continued = 0
    for index in range(task.first, task.end):
        claim = claims[index]
        port = ports[claim.port]
        free = port.free - claim.offset
        start = max(start, free)
        continued += claim.continues == port.last
        if claim.port & 1 == policy.side:
            near, near_free, near_load = near + 1, near_free + free, near_load + port.load
        else:
            far_free, far_load = far_free + free, far_load + port.load
    task.start = start
    per_near, per_far = 1.0 / max(near, 1), 1.0 / max(task.end - task.first - near, 1)
    return float(
        (start - near_free * per_near)
        - policy.far_idle * (start - far_free * per_far)
        - policy.near_load * near_load * per_near
        - policy.far_load * far_load * per_far
        - policy.continuation * continued * per_near * per_far
        - task.bonus
    )
