"""Choose when each transfer of a phase starts, so that its longest row is short."""

import numpy as np

from ipubuild.engine.step import step
from ipubuild.exchange.claims import claim_ports
from ipubuild.exchange.dispatch import Policy, dispatch
from ipubuild.exchange.effort import Effort
from ipubuild.exchange.problem import Problem, Schedule

SLACK_EVENTS = 32
"""How long a free port may wait for a better transfer."""


@step(layer="schedule")
def schedule(problem: Problem, effort: Effort) -> Schedule:
    """Start events that obey every rule of the fabric."""
    claims = claim_ports(problem)
    start = dispatch(claims, problem.order, Policy(slack_events=SLACK_EVENTS), np.zeros(len(problem.items)))
    horizon = int((start + claims.tail).max(initial=0))
    return Schedule(start.astype(np.int32), horizon, horizon, 0)
