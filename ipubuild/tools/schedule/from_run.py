"""Exchange phases out of a past build's cache entries, for `schedule --run`."""

from typing import NamedTuple

from ipubuild.backend.schedule.effort import Effort
from ipubuild.ir.phase import Phase
from ipubuild.support.arrays import Array
from ipubuild.tools.show.catalog import find_label
from ipubuild.tools.show.exchanges import operators_of
from ipubuild.tools.show.past import PastBuild


class PastExchange(NamedTuple):
    label: str
    number: int
    phase: Phase
    operators: Array
    """By transfer."""


def past_exchange(build: PastBuild, label: str) -> PastExchange:
    latest = {done.label: done for done in build.steps if done.layer == "phases"}
    known = [label for label, done in latest.items() if build.function(done) == "build_problem"]
    done = latest[find_label(build, "phases", label, known)]
    return PastExchange(done.label, done.number, build.argument(done, "phase"), operators_of(build, done))


def past_effort(build: PastBuild) -> Effort:
    return Effort((build.run.parameters or {}).get("schedule", {}).get("effort", Effort.DEFAULT))
