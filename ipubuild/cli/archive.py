"""`ipubuild archive`: `create`, `verify`, `reproduce` and `compare`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ipubuild.cli.failure import FAILED, reported
from ipubuild.cli.options import CacheOption, JsonOption, ParamsOption, SetOption, settings_of
from ipubuild.driver.tracking import track
from ipubuild.support.errors import CheckError, InputError

if TYPE_CHECKING:
    from ipubuild.driver.settings.params import Settings
    from ipubuild.tools.archive.comparison import Change
    from ipubuild.tools.archive.recipe import Recipe

archive_app = typer.Typer(
    help="Keep measurements with all that is needed to make them again.",
    epilog="Example: ipubuild archive create before mlp",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_ARCHIVE_HELP = "An archive's name in this project, or its folder."
ArchiveArgument = Annotated[str, typer.Argument(metavar="ARCHIVE", help=_ARCHIVE_HELP)]
SnapshotsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Snapshots to schedule. An archive keeps only their digests.")
]
_DEFAULT_SAMPLES = 3


@archive_app.command()
@reported()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The archive goes to artifacts/archives/NAME/.")],
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Default: every model of the parameter file.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"Timed builds of each model. Default: {_DEFAULT_SAMPLES}.")
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure what this file lists, in place of models.")
    ] = None,
    snapshots: SnapshotsOption = None,
    no_dvc: Annotated[bool, typer.Option("--no-dvc", help="Do not run `dvc add` on the archive.")] = False,
    params: ParamsOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build, validate and profile models from an empty cache, and keep the results with the compiler's source.

    The exit status is 1 if a validation fails. Example: ipubuild archive create before mlp attention
    """
    from ipubuild.tools.archive.contents import open_archive
    from ipubuild.tools.archive.create import create_archive
    from ipubuild.tools.archive.recipe import read_recipe

    if recipe and (models or samples):
        raise InputError(f"{recipe}: a recipe names its own models and samples; leave them off the command line")
    settings = settings_of(params, assignments)
    wanted = read_recipe(recipe) if recipe else _plain_recipe(settings, models, samples, snapshots is not None)
    folder = create_archive(name, settings, wanted, snapshots)
    tracked, found = not no_dvc and track(folder), open_archive(folder).measurements
    summary = {"archive": str(folder), "dvc": tracked, "measurements": {k: it.model_dump() for k, it in found.items()}}
    print(json.dumps(summary) if as_json else f"Wrote {folder}" + f", and {folder}.dvc for git" * tracked)
    if failed := [name for name, it in found.items() if it.figures.get("passed") is False]:
        raise CheckError(f"{folder}: {', '.join(failed)} failed validation; the logs are in its builds/")


@archive_app.command()
@reported()
def verify(archive: ArchiveArgument, cache: CacheOption = None, as_json: JsonOption = False) -> None:
    """Check every file of an archive against its manifest. Needs no network, and runs none of its code.

    The exit status is 1 if any is changed, missing or added. Example: ipubuild archive verify before
    """
    from ipubuild.support.table import table
    from ipubuild.tools.archive import contents, manifest, source

    folder = _folder(archive)
    if not (faults := manifest.faults(folder)):
        contents.open_archive(folder)
        source.unpack(folder / contents.SOURCE_NAME)
    if as_json:
        print(json.dumps({"archive": str(folder), "intact": not faults, "faults": faults}))
    elif faults:
        print(table(("file", "fault"), [(folder / name, fault) for name, fault in faults.items()]))
        print(f"\nFAIL: restore {folder} with `dvc checkout`, or from git")
    else:
        print(f"PASS: all {len(manifest.names_in(folder))} files of {folder} are as its manifest lists them")
    if faults:
        raise typer.Exit(FAILED)


@archive_app.command()
@reported()
def reproduce(
    archive: ArchiveArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Run the archive's code without asking.")] = False,
    snapshots: SnapshotsOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure everything again, by running the archive's own compiler from an empty cache.

    The exit status is 1 unless every result is identical. Example: ipubuild archive reproduce before
    """
    from ipubuild.tools.archive import contents
    from ipubuild.tools.archive.comparison import Limits, Verdict, compare
    from ipubuild.tools.archive.differences import Differences, other_conditions
    from ipubuild.tools.archive.inputs import find_again
    from ipubuild.tools.archive.provenance import provenance_here
    from ipubuild.tools.archive.scratch import measured
    from ipubuild.tools.archive.text import comparison_text, differences_text

    kept = contents.open_archive(_folder(archive))
    inputs = find_again(kept.provenance.inputs, snapshots)
    _ask_to_run(kept.folder, yes)
    with measured(kept.folder, inputs) as results:
        again = contents.read_json(contents.Results, results / contents.RESULTS_NAME).measurements
    skipped = [name for name, it in kept.measurements.items() if it.input and it.input not in inputs]
    changes = list(compare({k: it for k, it in kept.measurements.items() if k not in skipped}, again, Limits()))
    conditions = other_conditions(kept.provenance, provenance_here(kept.provenance.inputs))
    exact = [it for it in changes if not it.timed]
    wrong = sum(it.verdict is not Verdict.IDENTICAL for it in exact)
    if not exact:
        raise InputError(f"{kept.folder}: all its measurements need snapshots; give --snapshots their folder")
    if as_json:
        summary = {"identical": not wrong, "skipped": skipped, "changes": _plain(changes), "conditions": conditions}
        print(json.dumps(summary))
    else:
        print(differences_text(Differences([], [], conditions)), end="\n\n")
        print(comparison_text(changes, ("archived", "now")), end="\n\n")
        print(*[f"Left out {len(skipped)} measurements that need --snapshots\n"] * bool(skipped), end="")
        print(
            f"FAIL: {wrong} of {len(exact)} results differ"
            if wrong
            else f"PASS: all {len(exact)} results are identical"
        )
    if wrong:
        raise typer.Exit(FAILED)


@archive_app.command()
@reported()
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help=_ARCHIVE_HELP)],
    after: Annotated[str, typer.Argument(metavar="AFTER", help=_ARCHIVE_HELP)],
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table as Markdown.")] = False,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with status 1 if anything regressed.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option(min=0, metavar="PERCENT", help="Growth of cycles, memory or rows that is no regression.")
    ] = 0.0,
    max_slowdown: Annotated[
        float | None, typer.Option(min=0, metavar="PERCENT", help="Also count times that grow by more than this.")
    ] = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what differs in how two archives were made, then set their figures side by side. Runs none of their code.

    Example: ipubuild archive compare before after --markdown --fail-on-regression
    """
    import math

    from ipubuild.support.units import counted
    from ipubuild.tools.archive import comparison
    from ipubuild.tools.archive.contents import open_archive
    from ipubuild.tools.archive.differences import differences
    from ipubuild.tools.archive.text import comparison_text, differences_text

    if math.isnan(tolerance) or math.isnan(max_slowdown or 0):
        raise InputError("nan is no limit; give --tolerance and --max-slowdown a percentage, such as 2.5")
    old, new = open_archive(_folder(before)), open_archive(_folder(after))
    changes = list(comparison.compare(old.measurements, new.measurements, comparison.Limits(tolerance, max_slowdown)))
    differing = differences(old, new)
    regressions = sum(it.verdict is comparison.Verdict.REGRESSION for it in changes)
    if as_json:
        print(json.dumps({"regressions": regressions, "changes": _plain(changes), **differing._asdict()}))
    else:
        print(differences_text(differing, markdown=markdown), end="\n\n")
        print(comparison_text(changes, (old.folder.name, new.folder.name), markdown=markdown))
        print(f"\n{counted(regressions, 'regression')}. Cycles are modelled, and timings are medians.")
    if regressions and fail_on_regression:
        raise typer.Exit(FAILED)


def _plain_recipe(settings: "Settings", models: list[str] | None, samples: int | None, snapshots: bool) -> "Recipe":
    from ipubuild.tools.archive.recipe import Build, Recipe, Schedule

    in_file = settings.file.data.get("models") if settings.file else None
    names, count = models or list(in_file or ()), samples or _DEFAULT_SAMPLES
    if not names:
        raise InputError("there is no model to archive; name one, as in `ipubuild archive create before mlp`")
    builds = {name: Build(model=name, samples=count) for name in names if settings.model(name)}
    label = "snapshots"
    while label in builds:
        label += "_"
    schedules = {label: Schedule(snapshots="*", warmup=1, samples=count)} if snapshots else {}
    return Recipe(builds=builds, schedules=schedules)


def _folder(archive: str) -> Path:
    from ipubuild.support.wording import suggestion
    from ipubuild.tools.archive.create import NAME, folder_of, pointer_of

    places = [folder_of(archive)] * bool(NAME.fullmatch(archive)) + [Path(archive)] * bool(archive)
    for place in places:
        if place.is_dir():
            return place
        if place.name and pointer_of(place).is_file():
            raise InputError(f"{place}: only DVC's pointer to this archive is here; run `dvc pull {place}.dvc`")
    known = sorted(it.name for it in folder_of("").glob("*/") if NAME.fullmatch(it.name))
    remedy = suggestion(archive, known) if known else "make one with `ipubuild archive create`"
    raise InputError(f"there is no archive {archive!a} in {folder_of('')}, and no such folder; {remedy}")


def _ask_to_run(folder: Path, yes: bool) -> None:
    print(f"This runs the Python code in {folder}, with all your permissions.", file=sys.stderr, flush=True)
    if not yes:
        print("Do you trust it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin is None or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print(file=sys.stderr)
            raise InputError(f"{folder}: nothing was run; answer y, or give --yes")


def _plain(changes: Sequence["Change"]) -> list[dict[str, Any]]:
    return [change._asdict() for change in changes]
