"""`ipubuild sweep`."""

import functools
import json
from pathlib import Path
from typing import Annotated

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
    StateOption,
    model_and_settings,
)
from ipubuild.support.errors import CheckError


def sweep(
    model: ModelArgument,
    assignments: Annotated[
        list[str], typer.Option("--set", metavar="KEY=A,B,C", help="The values to try for a parameter.")
    ],
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: artifacts/MODEL/sweep.csv.")] = None,
    params: ParamsOption = None,
    shapes: ShapeOption = None,
    state: StateOption = None,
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
    from ipubuild.driver.settings.project import artifacts_folder
    from ipubuild.driver.site import site_of
    from ipubuild.tools import sweep as sweeping
    from ipubuild.tools.reports.sweep import Outcome, ranked, sweep_text

    combinations = sweeping.combinations_of(assignments)
    choose = functools.partial(model_and_settings, model, params, shapes=shapes, state=state)
    name = sweeping.name_at_a_valid_point(choose, combinations)
    path = csv or artifacts_folder(name) / "sweep.csv"
    with site_of(cache, jobs, remote, remote_read_only, cluster) as site:
        points = sweeping.build_points(site, choose, combinations, path)
    rows = ranked(points)
    print(json.dumps({"csv": str(path), "points": rows}) if as_json else f"{sweep_text(rows)}\n\nWrote {path}")
    if faults := sum(point.outcome in (Outcome.MISCOMPILED, Outcome.CRASHED) for point in points):
        raise CheckError(f"the compiler is at fault in {faults} of {len(points)} points; {path} has the reasons")
    if all(point.cycles is None for point in points):
        raise typer.Exit(FAILED)
