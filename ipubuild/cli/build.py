"""`ipubuild build`."""

import json
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ipubuild.cli.options import (
    CacheOption,
    ClusterOption,
    JobsOption,
    JsonOption,
    ModelArgument,
    ParamsOption,
    ReadOnlyOption,
    RemoteOption,
    SetOption,
    ShapeOption,
    model_and_settings,
)
from ipubuild.driver.layers import Layer

if TYPE_CHECKING:
    from ipubuild.driver.outcome import Outcome
    from ipubuild.driver.settings.request import Request
    from ipubuild.engine.run import Run

_NO_FIGURES = {"digest": None, "cycles": None, "peak_tile_bytes": None}


def build(
    model: ModelArgument,
    params: ParamsOption = None,
    assignments: SetOption = None,
    shapes: ShapeOption = None,
    cache: CacheOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: artifacts/MODEL in the project.")] = None,
    until: Annotated[
        Layer | None, typer.Option(metavar="LAYER", help=f"Stop after one of: {', '.join(Layer)}.")
    ] = None,
    jobs: JobsOption = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the decisions of a plan file.")] = None,
    snapshot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Capture the exchange phases before they are scheduled."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Run each layer's own checker on its output.")] = False,
    remote: RemoteOption = None,
    remote_read_only: ReadOnlyOption = False,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compile a model into a checked package, its metrics and its plan file.

    Example: ipubuild build mlp --set search.weight_copies=1

    Example: ipubuild build model.onnx --shape input_ids=1x128
    """
    started = time.perf_counter()
    from ipubuild.cli.site import site_of
    from ipubuild.driver.artifacts import write_package
    from ipubuild.driver.settings import project
    from ipubuild.driver.settings.request import Request
    from ipubuild.support.errors import InputError
    from ipubuild.tools.reports.progress import progress, step_counts

    (model, settings), layers = model_and_settings(model, params, assignments, shapes), list(Layer)
    # No package is written unchecked, so stopping at `package` means the same as not stopping.
    last = Layer.CHECK if until in (None, Layer.PACKAGE) else until
    if snapshot and layers.index(last) < layers.index(Layer.PHASES):
        raise InputError(f"--snapshot needs the phases, but --until stops at {last}; use --until phases")
    with (
        site_of(cache, jobs, remote, remote_read_only, cluster) as site,
        site.run(f"build {model}", settings.resolved() | _plan_parameter(plan)) as run,
    ):
        with progress(run, layers) as done:
            outcome = _build(run, Request.of(model, settings, plan), last, done, snapshot, check=check)
        package = outcome.package
        path = package and write_package(run, package, out or project.artifacts_folder(model), model)
    figures = {"digest": package.digest, **package.metrics} if package else _NO_FIGURES
    summary: dict[str, Any] = {**figures, "finalists": [standing.json for standing in outcome.finalists]}
    summary |= {"package": path and str(path), "run": run.id, "steps": step_counts(run, layers)}
    summary["seconds"] = round(time.perf_counter() - started, 3)
    print(json.dumps(summary) if as_json else _text(run, summary, last, settings.model(model).kind))


def _build(
    run: "Run", request: "Request", last: Layer, done: Callable[[str], None], snapshot: Path | None, *, check: bool
) -> "Outcome":
    from ipubuild.driver import pipeline

    if check:
        from ipubuild.driver import audit

        run.observer = audit.audit_step

    def watch(outcome: "Outcome") -> None:
        if check:
            audit.audit_scores(outcome)
        done(outcome.layer)
        if snapshot and outcome.layer in (Layer.PHASES, Layer.SCORE):
            from ipubuild.tools.schedule.snapshot import snapshot_json, write_json

            write_json(snapshot, snapshot_json([run.load(phase) for phase in outcome.phases], request.tiles))

    return pipeline.build(run, request, until=last, watch=watch)


def _plan_parameter(plan: Path | None) -> dict[str, str]:
    """For the log, so that `explain` can name an edited plan file."""
    from ipubuild.engine.encoding import digest

    return {"--plan": f"{plan} ({digest(plan.read_bytes())[:8]})"} if plan and plan.is_file() else {}


def _text(run: "Run", summary: dict[str, Any], last: str, kind: str) -> str:
    from ipubuild.tools.reports.inspection import figures_text
    from ipubuild.tools.reports.progress import step_table

    path = summary["package"]
    outcome = f"{figures_text(summary)}\nWrote {path}" if path else f"Stopped after {last}"
    text = f"{step_table(run, list(Layer))}\n\n{outcome} in {summary['seconds']:.2f} s"
    if path and kind == "onnx":
        text += f"\nCompare it with onnxruntime: ipubuild validate {shlex.quote(path)}"
    return text
