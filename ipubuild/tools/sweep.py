"""Building every combination of some parameters' values through one cache."""

import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ipubuild.driver import pipeline
from ipubuild.driver.layers import Layer
from ipubuild.driver.pipeline import Watch
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.settings.request import Request
from ipubuild.driver.site import Site
from ipubuild.engine.remote.worker import ClusterError
from ipubuild.engine.run import in_parallel
from ipubuild.engine.store.files import write_atomically
from ipubuild.engine.store.objects import Store
from ipubuild.support.errors import CheckError, InputError
from ipubuild.tools.reports.sweep import Outcome, Point, ranked, sweep_csv

Choose = Callable[[list[str]], tuple[str, Settings]]
"""From a point's assignments to the model's name and its settings."""

_MAX_POINTS = 100_000
_POINTS_IN_FLIGHT = 8
"""On a cluster, where one point's layers are too narrow to occupy the workers."""


class _Turns:
    """Lets each point be planned while the one before it goes through the later layers.

    The search keeps only one core busy. No layer has two points in it, so which point runs a shared step is fixed.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._planned = self._finished = 0

    @contextlib.contextmanager
    def of(self, number: int) -> Iterator[Watch]:
        def finish_planning() -> None:
            with self._changed:
                self._planned = max(self._planned, number + 1)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._finished == number)

        with self._changed:
            self._changed.wait_for(lambda: self._planned == number)
        try:
            yield lambda outcome: finish_planning() if outcome.layer == Layer.PLAN else None
        finally:
            finish_planning()
            with self._changed:
                self._finished += 1
                self._changed.notify_all()


def build_points(site: Site, choose: Choose, combinations: list[dict[str, str]], csv: Path) -> list[Point]:
    """The CSV file is written again after each point, so that an interrupted sweep keeps its results."""
    finished: dict[int, Point] = {}
    lock, turns = threading.Lock(), _Turns()

    def visit_in_turn(number: int) -> Point:
        with turns.of(number) as watch:
            return visit(number, watch)

    def visit(number: int, watch: Watch = lambda _: None) -> Point:
        point = _build(site, choose, combinations[number], watch)
        outcome = f"{point.outcome}: {point.reason}" if point.cycles is None else f"{point.cycles:,} modelled cycles"
        with lock:
            finished[number] = point
            write_atomically(csv, sweep_csv(ranked(finished[done] for done in sorted(finished))))
            print(f"{len(finished)}/{len(combinations)} {' '.join(_spelt(point.values))}: {outcome}", file=sys.stderr)
        return point

    Store(site.cache)  # An unusable cache is no fault of any one point.
    if site.cluster:
        return in_parallel(visit, range(len(combinations)), _POINTS_IN_FLIGHT)
    return in_parallel(visit_in_turn, range(len(combinations)), min(site.jobs, 2))


def combinations_of(assignments: list[str]) -> list[dict[str, str]]:
    axes: dict[str, list[str]] = {}
    count = 1
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        values = list(dict.fromkeys(_split(text)))
        if not (equals and all(values)):
            raise InputError(f"--set {assignment}: write it as KEY=A,B,C, such as models.mlp.tiles=64,128")
        if key in axes:
            raise InputError(f"--set {assignment}: {key} is given twice; list all its values in one --set")
        axes[key], count = values, count * len(values)
    if count > _MAX_POINTS:
        raise InputError(f"these values make {count:,} points, and a sweep takes {_MAX_POINTS:,}; give fewer")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _split(text: str) -> list[str]:
    """At the commas that are outside YAML's brackets and quotes."""
    values, depth, quote = [""], 0, ""
    for character in text:
        if quote or character in "'\"":
            quote = "" if character == quote else quote or character
        else:
            depth += (character in "[{") - (character in "]}")
        if character == "," and not (depth or quote):
            values.append("")
        else:
            values[-1] += character
    return [value.strip() for value in values]


def _spelt(values: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def name_at_a_valid_point(choose: Choose, combinations: list[dict[str, str]]) -> str:
    """A mistake that every point shares, such as a misspelt key, is bad input rather than a table of failures."""
    mistakes = []
    for values in combinations:
        try:
            name, _ = choose(_spelt(values))
            return name
        except InputError as error:
            mistakes.append(error)
    raise mistakes[0]


def _build(site: Site, choose: Choose, values: dict[str, str], watch: Watch) -> Point:
    point, started, run = Point(values), time.perf_counter(), None
    try:
        model, settings = choose(_spelt(values))
        with site.run(" ".join(["sweep", model, *_spelt(values)]), settings.resolved()) as run:
            package = pipeline.build(run, Request.of(model, settings), watch=watch).package
        assert package
        cycles = package.metrics["cycles"]
        point.cycles, point.compute_cycles, point.exchange_cycles = (
            cycles["total"],
            cycles["compute"],
            cycles["exchange"],
        )
        point.peak_tile_bytes, point.digest = package.metrics["peak_tile_bytes"], package.digest
    except (ClusterError, OSError, SyntaxError):
        raise
    except InputError as error:
        point.outcome, point.reason = Outcome.REFUSED, str(error)
    except CheckError as error:
        point.outcome, point.reason = Outcome.MISCOMPILED, str(error)
    except Exception as error:  # A fault of the compiler's at one point is no reason to lose the others.
        point.outcome = Outcome.CRASHED
        point.reason = f"{type(error).__name__}: {error}; `ipubuild build` with these values shows where"
    if run:
        point.run, point.seconds = run.id, round(time.perf_counter() - started, 3)
        point.steps_ran = sum(tally.ran for tally in run.tallies.values())
        point.steps_shared = sum(tally.reused for tally in run.tallies.values())
    return point
