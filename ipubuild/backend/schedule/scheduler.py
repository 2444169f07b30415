"""Choose when each transfer of a phase starts, so that its longest row is short.

This file is the strategy: which attempts are made, in what order, and for how long. Every attempt is timed
exactly by timeline.py, so no change here can break a rule of the fabric. docs/scheduler.md has the whole.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ipubuild.backend.schedule.bounds import lower_bound
from ipubuild.backend.schedule.bundles import bundle_runs
from ipubuild.backend.schedule.chain import critical_chain
from ipubuild.backend.schedule.claims import Claims, claim_ports
from ipubuild.backend.schedule.directions import direction_rank, has_handovers
from ipubuild.backend.schedule.dispatch import RECEIVERS, SENDERS, Policy
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.refill import justify, refill
from ipubuild.backend.schedule.rotation import rotation_rank
from ipubuild.backend.schedule.search import Focus, Search
from ipubuild.engine.step import step
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.support.arrays import Ints

SLACK_EVENTS = 32
"""How long a free receiver may wait for a better transfer, in the first greedy pass."""

SEED = 0
"""Of the random attempts."""

POLICIES = (
    Policy(RECEIVERS, SLACK_EVENTS, far_load=0.003, continuation=16.0),
    Policy(RECEIVERS, 256, far_idle=0.1, far_load=0.03, window=128),
    Policy(SENDERS, 8, far_idle=-0.1, far_load=0.003, length=-0.1),
    Policy(RECEIVERS, 128, far_idle=0.1, near_load=1.0, far_load=0.003, length=0.1, window=128),
    Policy(SENDERS, 256, far_idle=-0.01, near_load=0.1, far_load=0.03, length=1.0, window=128),
    Policy(RECEIVERS, 0, far_idle=-1.0, near_load=1.0, far_load=0.03),
)
"""Greedy passes, in the order in which they are tried."""

HANDOVER_POLICIES = (POLICIES[0]._replace(direction=-30.0), POLICIES[0]._replace(direction=30.0))
"""Tried after the first, if some pair receives paired payloads from both directions."""

DIRECTION_DEPTH = 160
"""Sorting by direction books all short transfers first, so a port's holes lie this far back."""

POLICY_CHOICES: dict[str, tuple[Any, ...]] = {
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

BUNDLED_ITEMS = 8
"""Runs of messages up to this long, from one sender to adjacent addresses, are scheduled as one."""

MULTICAST_CLAIMS = 4
"""At this many claims a transfer (three receivers), list order is tried in place of rotations."""

ROTATIONS = ((2, True), (8, False))
"""The arguments of `rotation_rank`, for the attempts before and after the first greedy pass."""

SHORT_ROWS_POLICY = Policy(RECEIVERS, SLACK_EVENTS, continuation=1e6)
"""Receives adjacent addresses in order wherever it can."""

REPAIR_SHARES = (0.1, 0.3, 1.0)
"""How much of the critical chain one repair moves."""


class Budget(NamedTuple):
    """The work allowed after the first attempt. A step looks at one booking, and takes about 20 ns."""

    steps: int
    passes: int
    """A small phase gets no more than this many passes over all its claims."""
    full_gap: float
    """A horizon that is less than this fraction above the lower bound gets less work, in proportion."""
    least_depth: int
    most_depth: int
    """How many of a port's latest bookings are searched for a hole: as many as a quarter of `steps` pays for."""


BUDGETS = {
    Effort.FAST: Budget(steps=1_500_000, passes=4, full_gap=0.1, least_depth=6, most_depth=64),
    Effort.DEFAULT: Budget(steps=12_000_000, passes=48, full_gap=0.08, least_depth=12, most_depth=64),
    Effort.BEST: Budget(steps=900_000_000, passes=4_000, full_gap=0.02, least_depth=64, most_depth=512),
}

STEPS_PER_CLAIM = 16
"""What a pass is expected to take. An attempt is not begun unless that much is left."""

PASS_OVERHEAD_STEPS = 16_000
"""What setting up a pass costs, however few its claims."""


class _Attempt(NamedTuple):
    run: Callable[[Focus, Ints, int], Ints]
    """From some parts, their best start events so far and a hole depth, to new start events."""
    passes: int
    share: float
    """It works on the parts whose horizons are in this top share of the gap to the lower bound."""


@step(layer="schedule")
def schedule(problem: Problem, effort: Effort) -> Schedule:
    """Start events that obey every rule of the fabric."""
    if not len(problem.items):
        return Schedule(np.zeros(0, np.int32), 0, 0, 0)
    bundles = bundle_runs(claim_ports(problem), BUNDLED_ITEMS)
    found = _search(bundles.claims, effort)
    return replace(found, start_event=bundles.unpack(found.start_event).astype(np.int32))


def _search(claims: Claims, effort: Effort) -> Schedule:
    budget = BUDGETS[effort]
    search, attempts, depth = Search(claims), _attempts(claims), _depth(claims, budget)
    openings = []
    # A planner lists multicasts by address, an order that needs few pointers and is often short too.
    if (_mostly_multicast(claims) or effort == Effort.BEST) and 2 * _pass_steps(claims) <= budget.steps:
        openings.append(refill(claims, np.arange(len(claims.release)), depth))
    openings.insert(0, next(attempts).run(search.everything, openings[0] if openings else search.start, depth))
    initial_horizon = min(map(claims.horizon, openings))
    if effort == Effort.BEST:
        openings += search.everything.dispatcher.run(SHORT_ROWS_POLICY), _search(claims, Effort.DEFAULT).start_event
    for start in openings:
        search.offer(search.everything, start)
    improvements = (search.horizon < initial_horizon) + _improve(search, attempts, budget)

    # Only the longest part sets the horizon. The others may trade their lead for shorter rows.
    for start in openings:
        search.offer_for_rows(start)
    return Schedule(search.start, search.horizon, initial_horizon, improvements)


def _improve(search: Search, attempts: Iterator[_Attempt], budget: Budget) -> int:
    """Make attempts until the budget is spent. Return how many shortened the phase."""
    claims = search.everything.claims
    bound, allowed = lower_bound(claims), min(budget.steps, budget.passes * _pass_steps(claims))
    improvements = spent = 0
    for attempt in attempts:
        horizon, metered = search.horizon, claims.meter[0]
        focus = search.focus(horizon - int(attempt.share * (horizon - bound)))
        expected = attempt.passes * _pass_steps(focus.claims)
        if spent + expected > allowed * min(1, (horizon - bound) / (budget.full_gap * bound)):
            break
        search.offer(focus, attempt.run(focus, search.start[focus.transfers], _depth(focus.claims, budget)))
        spent += max(expected, claims.meter[0] - metered)
        improvements += search.horizon < horizon
    return improvements


def _pass_steps(claims: Claims) -> int:
    return STEPS_PER_CLAIM * len(claims.table) + PASS_OVERHEAD_STEPS


def _depth(claims: Claims, budget: Budget) -> int:
    return min(max(budget.steps // (4 * len(claims.table)), budget.least_depth), budget.most_depth)


def _mostly_multicast(claims: Claims) -> bool:
    return len(claims.table) >= MULTICAST_CLAIMS * len(claims.release)


def _attempts(claims: Claims) -> Iterator[_Attempt]:
    """The most promising first, and then random ones without end."""
    greedy = [_Attempt(partial(_greedy, policy), passes=1, share=0.75) for policy in POLICIES]
    rotations = [_Attempt(partial(_rotate, *settings), passes=2, share=0.9) for settings in ROTATIONS]
    tighten = _Attempt(_tighten, passes=4, share=0.5)
    if has_handovers(claims):
        one, two = (_Attempt(partial(_sort_by_direction, first), passes=1, share=0.75) for first in (1, 2))
        yield from (greedy[0], one, *(() if _mostly_multicast(claims) else rotations))
        yield from (_Attempt(partial(_greedy, policy), passes=1, share=0.75) for policy in HANDOVER_POLICIES)
        yield two
    else:
        yield from greedy[:1] if _mostly_multicast(claims) else (rotations[0], greedy[0], rotations[1])
    yield from (*greedy[1:3], tighten, *greedy[3:], tighten)
    chance = random.Random(SEED)
    while True:
        yield _Attempt(partial(_restart, chance), passes=5, share=0.25)
        yield _Attempt(partial(_repair, chance), passes=6, share=0)


def _greedy(policy: Policy, focus: Focus, start: Ints, depth: int) -> Ints:
    """It gives up on a part as soon as that is sure to end later than `start` does."""
    return focus.dispatcher.run(policy, focus.claims.horizon(start))


def _rotate(lap_messages: int, by_share: bool, focus: Focus, start: Ints, depth: int) -> Ints:
    return refill(focus.claims, rotation_rank(focus.claims, lap_messages, by_share), depth)


def _sort_by_direction(first_direction: int, focus: Focus, start: Ints, depth: int) -> Ints:
    return refill(focus.claims, direction_rank(focus.claims, start, first_direction), max(depth, DIRECTION_DEPTH))


def _tighten(focus: Focus, start: Ints, depth: int) -> Ints:
    return justify(focus.claims, start, depth)


def _restart(chance: random.Random, focus: Focus, start: Ints, depth: int) -> Ints:
    policy = POLICIES[0]._replace(**{name: chance.choice(values) for name, values in POLICY_CHOICES.items()})
    return justify(focus.claims, focus.dispatcher.run(policy), depth)


def _repair(chance: random.Random, focus: Focus, start: Ints, depth: int) -> Ints:
    """Let some transfers of the critical chain overtake those that they waited for."""
    claims, rank = focus.claims, start.copy()
    items, share = claims.items, chance.choice(REPAIR_SHARES)
    gap = claims.horizon(start) - lower_bound(claims)
    for link in critical_chain(claims, start):
        if chance.random() < share:
            rank[link.transfer] -= int(chance.random() * (gap + items[link.transfer]))
    return justify(claims, refill(claims, rank, depth), depth)
