"""`ipubuild show`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.cli.options import RUN_HELP, CacheOption, JsonOption, history_of
from ipubuild.ir.package import PACKAGE_SUFFIX
from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.tools.show.report import Report


def show(
    subject: Annotated[str, typer.Argument(metavar="RUN|PACKAGE", help=f"{RUN_HELP} Or a package's file.")],
    address: Annotated[
        str | None, typer.Argument(metavar="[LAYER[/LABEL]]", help="One of a run's layers, or one step of it.")
    ] = None,
    tile: Annotated[int | None, typer.Option(metavar="N", help="Print a package's program for this tile.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="RUN|PACKAGE", help="Print only what differs from this one.")
    ] = None,
    whole: Annotated[bool, typer.Option("--all", help="Print every row of long tables.")] = False,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print what a layer made, why an operator got its plan, or a tile's program.

    Examples: ipubuild show last schedule --against last~1; ipubuild show last plan/up

    Example: ipubuild show artifacts/mlp/mlp.ipupkg --tile 0. Without --tile it lists what fills the fullest tile.
    """
    from ipubuild.tools.show.report import difference, report_json, report_text

    is_package = subject.endswith(PACKAGE_SUFFIX) or (address is None and Path(subject).is_file())
    if is_package and address:
        raise InputError(f"{subject} is a package, which has no layers; give a run, as in `show last {address}`")
    if not is_package and tile is not None:
        raise InputError(f"--tile is for a package, but {subject} is none; give a {PACKAGE_SUFFIX} file")
    if against and not Path(against).is_file() and is_package and not against.endswith(PACKAGE_SUFFIX):
        raise InputError(f"--against {against}: {subject} is a package, so give another {PACKAGE_SUFFIX} file")
    if against and not is_package and against.endswith(PACKAGE_SUFFIX):
        raise InputError(f"--against {against}: {subject} is a run, so give another run, such as last~1")

    def report_on(name: str) -> "Report":
        return _package_report(Path(name), tile, bool(against)) if is_package else _run_report(cache, name, address)

    report = report_on(subject)
    if against:
        report = difference(report_on(against), report)
    if as_json:
        print(json.dumps({"tables": report_json(report)}))
    elif tile is not None and not against:
        from ipubuild.tools.show.tile import assembly_text

        print(assembly_text(report, tile))
    else:
        print(report_text(report, whole=whole) or "No difference")


def _run_report(cache: Path | None, name: str, address: str | None) -> "Report":
    from ipubuild.tools.show.catalog import layer_report, layers_report
    from ipubuild.tools.show.past import PastBuild

    history = history_of(cache)
    build = PastBuild(history, history.find(name))
    return layer_report(build, address) if address else layers_report(build)


def _package_report(path: Path, tile: int | None, for_comparing: bool) -> "Report":
    from ipubuild.ir.package.container import read_package, unpack
    from ipubuild.tools.show.memory import fullest_tile
    from ipubuild.tools.show.tile import tile_report, without_addresses

    contents = unpack(read_package(path), str(path))
    if tile is None:
        return fullest_tile(contents)
    if not 0 <= tile < contents.host.tile_count:
        raise InputError(f"--tile {tile}: {path} has tiles 0 to {contents.host.tile_count - 1}; choose one of them")
    report = tile_report(contents, tile)
    return without_addresses(report) if for_comparing else report
