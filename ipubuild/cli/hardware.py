"""`ipubuild hardware`, with its `import` and `report`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.cli.failure import reported
from ipubuild.cli.options import CacheOption, JobsOption, JsonOption, ParamsOption, SetOption, settings_of
from ipubuild.cli.tracking import track
from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.cli.site import Site
    from ipubuild.driver.settings.params import Override
    from ipubuild.tools.hardware.measurement import Measurement
    from ipubuild.tools.hardware.reading import Subject
    from ipubuild.tools.reports.hardware import Modelled

hardware_app = typer.Typer(
    help="Keep cycle counts that were measured on an IPU, and set modelled cycles against them.\n\n"
    "Example: ipubuild hardware import cycles.csv && ipubuild hardware report",
    no_args_is_help=True,
    rich_markup_mode=None,
)

FolderOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The measurements. Default: artifacts/hardware in the project.")
]


@hardware_app.command("import")
@reported()
def import_measurements(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The peer's logs, or CSV files.")],
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that ran. A CSV's own column overrules it.")
    ] = None,
    plan: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The plan that ran, as GEMM=GRID words. The same goes for it.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="JSON", help="What the peer's `profile-query --json` printed for the log.")
    ] = None,
    folder: FolderOption = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep logs or CSV rows as measurements of a model and a forced plan. They validate no package.

    Example: ipubuild hardware import run.log --model mlp --plan 'up=4x92x4/4x1 down=4x24x15/15x1 std'
    """
    from ipubuild.support.table import table
    from ipubuild.support.text import printable
    from ipubuild.support.units import counted
    from ipubuild.tools.hardware.forcing import obstacle
    from ipubuild.tools.hardware.measurement import Effect, keep
    from ipubuild.tools.hardware.reading import Subject

    if profile and len(files) > 1:
        raise InputError(f"--profile {profile}: it is of one run, but there are {len(files)} files; give only its log")
    subject, folder = Subject(settings_of(params, assignments), model, plan), _folder(folder)
    measurements = [it for path in files for it in _read(path, subject, profile)]
    effects = keep(folder, measurements)
    track(folder)
    rows = [
        {"file": it.file_name, **it.model_dump(mode="json", exclude={"log", "log_tail"}), "reason": obstacle(it)}
        for it in measurements
    ]
    if as_json:
        print(json.dumps({"folder": str(folder), **{it: effects[it] for it in Effect}, "measurements": rows}))
        return
    columns = "file", "outcome", "cycles", "cycles_with_barrier", "reason"
    header = "file", "outcome", "measured", "with barrier", "cannot be compared because"
    print(table(header, [[row[it] or "" for it in columns] for row in rows]))
    counts = ", ".join(f"{effects[it]:,} {it}" for it in Effect if effects[it])
    print("\n" + printable(f"{counted(len(rows), 'measurement')} in {folder}: {counts}"))


@hardware_app.command()
@reported()
def report(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Only this model's measurements.")] = None,
    folder: FolderOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build each measured plan, with one copy of the weights and no pairing, and compare the cycles.

    Example: ipubuild hardware report mlp --set schedule.effort=best
    """
    from ipubuild.cli.site import site_of
    from ipubuild.support.errors import suggestion
    from ipubuild.support.text import printable
    from ipubuild.tools.hardware.measurement import kept
    from ipubuild.tools.reports.hardware import comparison, comparison_text

    folder, overrides = _folder(folder), _tuning(assignments or [])
    if not (everything := kept(folder)):
        raise InputError(f"{folder}: there is no measurement; add some with `ipubuild hardware import FILE`")
    chosen = {file: it for file, it in everything.items() if model in (None, it.model)}
    if not chosen:
        models = sorted({it.model for it in everything.values()})
        raise InputError(f"{folder}: there is no measurement of {model}; {suggestion(model, models)}")
    results = []
    with site_of(cache, jobs, None, False, None) as site:
        for number, (file, measurement) in enumerate(chosen.items(), 1):
            built = _build(site, measurement, overrides)
            results.append((file, measurement, built))
            if built.modelled_cycles:
                line = f"{number}/{len(chosen)} {file}: {built.modelled_cycles:,} modelled cycles"
                print(printable(line), file=sys.stderr)
    found = comparison(results)
    print(json.dumps(found) if as_json else comparison_text(found))


def _folder(chosen: Path | None) -> Path:
    from ipubuild.driver.settings.project import artifacts_folder

    return chosen or artifacts_folder("hardware")


def _read(path: Path, subject: "Subject", profile: Path | None) -> list["Measurement"]:
    from ipubuild.tools.hardware.peer_log import SPAN_KEY, is_peer_log, read_peer_log
    from ipubuild.tools.hardware.reading import read_text
    from ipubuild.tools.hardware.sheet import is_sheet, read_sheet

    text = read_text(path)
    if is_peer_log(text):
        return read_peer_log(path, text, subject, profile)
    if is_sheet(text):
        if profile:
            raise InputError(f"--profile {profile}: it goes with a log, but {path} is a CSV; leave it out")
        return read_sheet(path, text, subject)
    if SPAN_KEY in text:
        raise InputError(f"{path}: this is a profile, which has no verdict; import its run's log with --profile {path}")
    raise InputError(
        f"{path}: it has no result line such as `workload=...`, and no heading `cycles`; "
        "give a log of the peer's, or a CSV that starts with `model,plan,cycles`"
    )


def _tuning(assignments: list[str]) -> list["Override"]:
    """How to build may be changed, but not what was measured."""
    from ipubuild.driver.settings.params import load_settings, parse_overrides

    overrides = parse_overrides(assignments)
    load_settings(None, overrides)
    for keys, _, place in overrides:
        if keys[0] not in ("search", "schedule"):
            raise InputError(f"{place}: a measurement fixes its model and plan; set only `search` and `schedule` keys")
    return overrides


def _build(site: "Site", measurement: "Measurement", overrides: list["Override"]) -> "Modelled":
    from ipubuild.driver import pipeline
    from ipubuild.driver.catalog import model_of
    from ipubuild.driver.settings.request import Request
    from ipubuild.engine.store.objects import Store
    from ipubuild.ir.graph import Op
    from ipubuild.tools.hardware.forcing import forced_settings
    from ipubuild.tools.reports.hardware import Modelled

    Store(site.cache)  # An unusable cache is no fault of any one measurement.
    try:
        settings = forced_settings(measurement).overridden(overrides)
        with site.run(f"hardware report {measurement.model}", settings.resolved()) as run:
            model = model_of(run, measurement.model, settings.model(measurement.model))
            package = pipeline.build(run, Request.of(measurement.model, settings), model).package
            graph, names = run.load(model.graph), run.load(model.names)
    except InputError as error:
        return Modelled(reason=str(error))
    assert package
    gridded = (
        names.nodes[index]
        for index in graph.needed_for(graph.outputs)
        if graph.nodes[index].op in (Op.GEMM, Op.ATTENTION)
    )
    searched = tuple(name for name in gridded if name not in settings.params.diagnostics.gemm)
    return Modelled(package.metrics["cycles"]["total"], package.digest, searched)
