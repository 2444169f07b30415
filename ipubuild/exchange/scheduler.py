"""Choose when each transfer of a phase starts, so that its longest row is short.

This file is the strategy: which attempts are made, in what order, and for how long. Every attempt is timed
exactly by timeline.py, so no change here can break a rule of the fabric. docs/scheduler.md has the whole.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ipubuild.arrays import Ints
from ipubuild.engine.step import step
from ipubuild.exchange.bounds import lower_bound
from ipubuild.exchange.chain import critical_chain
from ipubuild.exchange.claims import Claims, claim_ports
from ipubuild.exchange.dispatch import RECEIVERS, SENDERS, Policy
from ipubuild.exchange.effort import Effort
from ipubuild.exchange.problem import Problem, Schedule
from ipubuild.exchange.refill import justify, refill
from ipubuild.exchange.rotation import rotation_rounds
from ipubuild.exchange.search import Focus, Search

SLACK_EVENTS = 32
"""How long a free receiver may wait for a better transfer, in the first greedy pass."""

HOLE_DEPTH = 64
"""How many of a port's latest bookings are searched for a hole."""

SEED = 0

POLICIES = (
    Policy(RECEIVERS, SLACK_EVENTS, far_load=0.003),
    Policy(RECEIVERS, 256, far_idle=0.1, far_load=0.03, window=128),
    Policy(SENDERS, 8, far_idle=-0.1, far_load=0.003, length=-0.1),
    Policy(RECEIVERS, 128, far_idle=0.1, near_load=1.0, far_load=0.003, length=0.1, window=128),
    Policy(SENDERS, 256, far_idle=-0.01, near_load=0.1, far_load=0.03, length=1.0, window=128),
    Policy(RECEIVERS, 0, far_idle=-1.0, near_load=1.0, far_load=0.03),
)
"""Greedy passes, in the order in which they are tried."""

POLICY_CHOICES = {
    "side": (RECEIVERS, RECEIVERS, RECEIVERS, SENDERS),
    "slack_events": (0, 8, 16, 32, 64, 128, 256, 512),
    "far_idle": (-1.0, -0.1, -0.01, 0.0, 0.01, 0.1),
    "near_load": (0.0, 0.1, 1.0),
    "far_load": (0.0, 0.003, 0.03, 0.3, 1.0),
    "length": (-0.1, -0.01, 0.0, 0.01, 0.1, 1.0),
    "continuation": (1.0, 30.0),
    "path": (0.03, 0.3, 1.0),
    "window": (48, 128),
}
"""What later passes draw their policies from."""


class Budget(NamedTuple):
    """The work allowed after the first attempt. A unit is one pass over one claim, about 0.3 microseconds."""

    work: int
    least_passes: int
    """A large phase gets this many passes over all its claims, even if that is more than `work`."""
    most_passes: int
    """A small phase gets no more than this many."""
    full_gap: float
    """A horizon that is less than this fraction above the lower bound gets less work, in proportion."""


BUDGETS = {
    Effort.FAST: Budget(work=80_000, least_passes=0, most_passes=3, full_gap=0.1),
    Effort.DEFAULT: Budget(work=700_000, least_passes=2, most_passes=32, full_gap=0.1),
    Effort.BEST: Budget(work=50_000_000, least_passes=16, most_passes=2_000, full_gap=0.02),
}

PASS_OVERHEAD_WORK = 1_000
"""What setting up a pass costs, however few its claims."""


class _Attempt(NamedTuple):
    run: Callable[[Focus, Ints], Ints]
    """From some parts and their best start events so far, to new ones."""
    passes: int
    share: float
    """It works on the parts whose horizons are in this top share of the gap to the lower bound."""


@step(layer="schedule")
def schedule(problem: Problem, effort: Effort) -> Schedule:
    """Start events that obey every rule of the fabric."""
    if not len(problem.items):
        return Schedule(np.zeros(0, np.int32), 0, 0, 0)
    claims, budget = claim_ports(problem), BUDGETS[effort]
    search, bound, attempts = Search(claims), lower_bound(claims), _attempts(claims)
    first = next(attempts).run(search.everything, search.start)
    search.offer(search.everything, first)

    initial_horizon, improvements, spent = search.horizon, 0, 0
    allowed = min(max(budget.work, budget.least_passes * _work(claims)), budget.most_passes * _work(claims))
    for attempt in attempts:
        horizon = search.horizon
        focus = search.focus(horizon - int(attempt.share * (horizon - bound)))
        spent += attempt.passes * _work(focus.claims)
        if spent > allowed * min(1, (horizon - bound) / (budget.full_gap * bound)):
            break
        search.offer(focus, attempt.run(focus, search.start[focus.transfers]))
        improvements += search.horizon < horizon

    # Only the longest part sets the horizon. The others may trade their lead for shorter rows.
    search.offer_for_rows(first)
    if effort == Effort.BEST:
        search.offer_for_rows(_greedy(POLICIES[0]._replace(continuation=1e6), search.everything, first))
        search.offer_for_rows(refill(claims, np.arange(len(first)), HOLE_DEPTH))
    return Schedule(search.start.astype(np.int32), search.horizon, initial_horizon, improvements)


def _work(claims: Claims) -> int:
    return len(claims.table) + PASS_OVERHEAD_WORK


def _attempts(claims: Claims) -> Iterator[_Attempt]:
    """The most promising first, and then random ones without end."""
    greedy = [_Attempt(partial(_greedy, policy), passes=1, share=0.75) for policy in POLICIES]
    rotate, tighten = _Attempt(_rotate, passes=1, share=0.9), _Attempt(_tighten, passes=3, share=0.5)
    yield greedy[0]
    if len(claims.table) < 3 * len(claims.release):  # Most transfers have one receiver.
        yield rotate
    yield from (*greedy[1:3], tighten, *greedy[3:], tighten)
    chance = random.Random(SEED)
    while True:
        yield _Attempt(partial(_restart, chance), passes=4, share=0.25)
        yield _Attempt(partial(_repair, chance), passes=5, share=0)


def _greedy(policy: Policy, focus: Focus, _: Ints) -> Ints:
    return focus.dispatcher.run(policy)


def _rotate(focus: Focus, _: Ints) -> Ints:
    return refill(focus.claims, rotation_rounds(focus.claims), HOLE_DEPTH)


def _tighten(focus: Focus, start: Ints) -> Ints:
    return justify(focus.claims, start, HOLE_DEPTH)


def _restart(chance: random.Random, focus: Focus, start: Ints) -> Ints:
    policy = POLICIES[0]._replace(**{name: chance.choice(values) for name, values in POLICY_CHOICES.items()})
    return _tighten(focus, _greedy(policy, focus, start))


def _repair(chance: random.Random, focus: Focus, start: Ints) -> Ints:
    """Let some transfers of the critical chain overtake those that they waited for."""
    claims, rank = focus.claims, start.copy()
    items, share = claims.items, chance.choice((0.1, 0.3, 1.0))
    gap = claims.horizon(start) - lower_bound(claims)
    for link in critical_chain(claims, start):
        if chance.random() < share:
            rank[link.transfer] -= int(chance.random() * (gap + items[link.transfer]))
    return _tighten(focus, refill(claims, rank, HOLE_DEPTH))
