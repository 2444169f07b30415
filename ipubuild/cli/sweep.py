"""`ipubuild sweep`."""

import itertools
import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.cli.failure import FAILED
from ipubuild.cli.options import (
    CacheOption,
    ClusterOption,
    JobsOption,
    JsonOption,
    ModelArgument,
    ParamsOption,
    ReadOnlyOption,
    RemoteOption,
    ShapeOption,
    model_and_settings,
)
from ipubuild.support.errors import CheckError, InputError

if TYPE_CHECKING:
    from ipubuild.cli.site import Site
    from ipubuild.driver.settings.params import Settings
    from ipubuild.tools.reports.sweep import Point

_Choose = Callable[[dict[str, str]], tuple[str, "Settings"]]
_MAX_POINTS = 100_000
_POINTS_IN_FLIGHT = 8
"""On a cluster, where one point's layers are too narrow to occupy the workers."""


def sweep(
    model: ModelArgument,
    assignments: Annotated[
        list[str], typer.Option("--set", metavar="KEY=A,B,C", help="The values to try for a parameter.")
    ],
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: artifacts/MODEL/sweep.csv.")] = None,
    params: ParamsOption = None,
    shapes: ShapeOption = None,
    cache: CacheOption = None,
    jobs: JobsOption = None,
    remote: RemoteOption = None,
    remote_read_only: ReadOnlyOption = False,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build every combination of some parameters through one cache, and rank them by modelled cycles.

    The exit status is 1 if the compiler miscompiles a point or crashes on one, or if no point can be built.

    Example: ipubuild sweep mlp --set diagnostics.gemm.down=3x18x27,4x24x15 --set search.pairing=true,false
    """
    from ipubuild.cli.site import site_of
    from ipubuild.driver.settings.project import artifacts_folder
    from ipubuild.engine.run import in_parallel
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.engine.store.objects import Store
    from ipubuild.tools.reports.sweep import Outcome, ranked, sweep_csv, sweep_text

    combinations = _combinations(assignments)

    def choose(values: dict[str, str]) -> tuple[str, "Settings"]:
        return model_and_settings(model, params, _spelt(values), shapes)

    name = _name_at_a_valid_point(choose, combinations)
    path, lock = csv or artifacts_folder(name) / "sweep.csv", threading.Lock()
    points: dict[int, Point] = {}

    def visit(number: int) -> None:
        point = _build(site, choose, combinations[number])
        with lock:
            points[number] = point
            write_atomically(path, sweep_csv(ranked(points[it] for it in sorted(points))))
            outcome = (
                f"{point.outcome}: {point.reason}" if point.cycles is None else f"{point.cycles:,} modelled cycles"
            )
            print(f"{len(points)}/{len(combinations)} {' '.join(_spelt(point.values))}: {outcome}", file=sys.stderr)

    with site_of(cache, jobs, remote, remote_read_only, cluster) as site:
        Store(site.cache)  # An unusable cache is no fault of any one point.
        in_parallel(visit, range(len(combinations)), _POINTS_IN_FLIGHT if cluster else 1)
    rows = ranked(points[it] for it in sorted(points))
    print(json.dumps({"csv": str(path), "points": rows}) if as_json else f"{sweep_text(rows)}\n\nWrote {path}")
    if faults := sum(point.outcome in (Outcome.MISCOMPILED, Outcome.CRASHED) for point in points.values()):
        raise CheckError(f"the compiler is at fault in {faults} of {len(points)} points; {path} has the reasons")
    if rows[0]["rank"] is None:
        raise typer.Exit(FAILED)


def _combinations(assignments: list[str]) -> list[dict[str, str]]:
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
    return [it.strip() for it in values]


def _spelt(values: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _name_at_a_valid_point(choose: _Choose, combinations: list[dict[str, str]]) -> str:
    """A mistake that every point shares, such as a misspelt key, is bad input rather than a table of failures."""
    mistakes = []
    for values in combinations:
        try:
            return choose(values)[0]
        except InputError as error:
            mistakes.append(error)
    raise mistakes[0]


def _build(site: "Site", choose: _Choose, values: dict[str, str]) -> "Point":
    from ipubuild.driver import pipeline
    from ipubuild.driver.settings.request import Request
    from ipubuild.engine.remote.worker import ClusterError
    from ipubuild.tools.reports.sweep import Outcome, Point

    point, started, run = Point(values), time.perf_counter(), None
    try:
        model, settings = choose(values)
        with site.run(" ".join(["sweep", model, *_spelt(values)]), settings.resolved()) as run:
            package = pipeline.build(run, Request.of(model, settings)).package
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
        point.steps_ran = sum(it.ran for it in run.tallies.values())
        point.steps_shared = sum(it.reused for it in run.tallies.values())
    return point
