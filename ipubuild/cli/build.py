"""`ipubuild build`."""

import json
import shlex
import time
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
    from ipubuild.driver.pipeline import Build, Candidate
    from ipubuild.driver.settings.params import Settings
    from ipubuild.engine.run import Run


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
            state = start_build(run, model, settings, plan)
            for layer in state.layers():
                if check:
                    _audit(state, layer)
                done(layer)
                if snapshot and layer in (Layer.PHASES, Layer.SCORE):
                    _capture(state, state.winner if layer == Layer.SCORE else state.candidates[0], snapshot)
                if layer == last:
                    break
        path = state.package and write_package(run, state.package, out or project.artifacts_folder(model), model)
    summary = {**_summary(state), "package": path and str(path), "run": run.id, "steps": step_counts(run, layers)}
    summary["seconds"] = round(time.perf_counter() - started, 3)
    print(json.dumps(summary) if as_json else _text(state, summary, last))


def start_build(run: "Run", model: str, settings: "Settings", plan: Path | None = None) -> "Build":
    from ipubuild.driver import pipeline
    from ipubuild.driver.settings.request import Request

    chosen = settings.model(model)
    request = Request(model, chosen.tiles, chosen.seed, settings, plan)
    return pipeline.Build(run, pipeline.model_of(run, model, chosen), request)


def _plan_parameter(plan: Path | None) -> dict[str, str]:
    """For the log, so that `explain` can name an edited plan file."""
    from ipubuild.engine.encoding import digest

    return {"--plan": f"{plan} ({digest(plan.read_bytes())[:8]})"} if plan and plan.is_file() else {}


def _audit(state: "Build", layer: str) -> None:
    from ipubuild.driver.audit import audit

    audit(state, layer)


def _capture(state: "Build", candidate: "Candidate", path: Path) -> None:
    from ipubuild.tools.schedule.snapshot import snapshot_json, write_json

    write_json(path, snapshot_json([state.run.load(it) for it in candidate.phases], state.request.tiles))


def _summary(state: "Build") -> dict[str, Any]:
    finalists = [
        {"estimate": it.finalist.estimate, "cycles": it.score and it.score.cycles.total}
        for it in (*state.scored, *state.candidates)
    ]
    if state.package is None:
        return {"digest": None, "cycles": None, "peak_tile_bytes": None, "finalists": finalists}
    return {"digest": state.package.digest, **state.package.metrics, "finalists": finalists}


def _text(state: "Build", summary: dict[str, Any], last: str) -> str:
    from ipubuild.tools.reports.inspection import figures_text
    from ipubuild.tools.reports.progress import step_table

    outcome = f"{figures_text(summary)}\nWrote {summary['package']}" if state.package else f"Stopped after {last}"
    text = f"{step_table(state.run, list(Layer))}\n\n{outcome} in {summary['seconds']:.2f} s"
    if state.package and state.request.settings.model(state.request.name).kind == "onnx":
        text += f"\nCompare it with onnxruntime: ipubuild validate {shlex.quote(summary['package'])}"
    return text
