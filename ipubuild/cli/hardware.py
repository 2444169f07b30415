"""`ipubuild hardware`, with its `import` and `report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.failure import reported
from ipubuild.cli.options import CacheOption, JobsOption, JsonOption, ParamsOption, SetOption, settings_of
from ipubuild.driver.tracking import track
from ipubuild.support.errors import InputError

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
    from ipubuild.tools.hardware.importing import read_measurements
    from ipubuild.tools.hardware.measurement import Effect, keep
    from ipubuild.tools.hardware.reading import Subject

    if profile and len(files) > 1:
        raise InputError(f"--profile {profile}: it is of one run, but there are {len(files)} files; give only its log")
    subject, folder = Subject(settings_of(params, assignments), model, plan), _folder(folder)
    measurements = [found for path in files for found in read_measurements(path, subject, profile)]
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
    from ipubuild.driver.site import site_of
    from ipubuild.tools.hardware import modelling
    from ipubuild.tools.reports.hardware import comparison, comparison_text

    overrides = modelling.tuning(assignments or [])
    measurements = modelling.measurements_of(_folder(folder), model)
    with site_of(cache, jobs, None, False, None) as site:
        found = comparison(modelling.model_all(site, measurements, overrides))
    print(json.dumps(found) if as_json else comparison_text(found))


def _folder(chosen: Path | None) -> Path:
    from ipubuild.driver.settings.project import artifacts_folder

    return chosen or artifacts_folder("hardware")
