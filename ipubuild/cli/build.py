"""`ipubuild build`."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated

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
    StateOption,
)
from ipubuild.driver.layers import Layer
from ipubuild.support.errors import InputError

_NO_FIGURES = {"digest": None, "cycles": None, "peak_tile_bytes": None}


def build(
    model: ModelArgument,
    params: ParamsOption = None,
    assignments: SetOption = None,
    shapes: ShapeOption = None,
    state: StateOption = None,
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
    rerun: Annotated[
        str | None, typer.Option(metavar="LAYER[/LABEL]", help="Execute these steps although they are cached.")
    ] = None,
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
    from ipubuild.driver.progress import figures_text, step_counts, step_table
    from ipubuild.driver.settings.project import params_file
    from ipubuild.driver.site import site_of
    from ipubuild.tools.building import BuildCommand, build_model

    # No package is written unchecked, so stopping at `package` means the same as not stopping.
    last, layers = Layer.CHECK if until in (None, Layer.PACKAGE) else until, list(Layer)
    if snapshot and layers.index(last) < layers.index(Layer.PHASES):
        raise InputError(f"--snapshot needs the phases, but --until stops at {last}; use --until phases")
    command = BuildCommand(
        model,
        params_file(params),
        assignments or [],
        shapes or [],
        state or [],
        plan,
        out,
        last,
        snapshot,
        check,
        rerun,
    )
    if rerun is not None and rerun.partition("/")[0] not in layers:
        from ipubuild.support.wording import suggestion

        raise InputError(f"--rerun {rerun}: there is no such layer; {suggestion(rerun.partition('/')[0], layers)}")
    with site_of(cache, jobs or (1 if rerun else None), remote, remote_read_only, cluster) as site:
        run, finalists, package, path, imported = build_model(site, command)
    seconds = round(time.perf_counter() - started, 3)
    if as_json:
        figures = {"digest": package.digest, **package.metrics} if package else _NO_FIGURES
        about_run = {"run": run.id, "steps": step_counts(run, layers), "seconds": seconds}
        print(json.dumps({**figures, "finalists": finalists, "package": path and str(path), **about_run}))
        return
    outcome = f"{figures_text(package.metrics)}\nWrote {path}" if package else f"Stopped after {last}"
    print(f"{step_table(run, layers)}\n\n{outcome} in {seconds:.2f} s")
    if package and imported:
        print(f"Compare it with onnxruntime: ipubuild validate {shlex.quote(str(path))}")
