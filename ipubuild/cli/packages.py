"""The commands that take a package: `run`, `validate`, `export` and `inspect`."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.cli.failure import FAILED
from ipubuild.cli.options import (
    CacheOption,
    InputsOption,
    JsonOption,
    PackageArgument,
    ParamsOption,
    SetOption,
    settings_of,
)
from ipubuild.errors import CheckError, InputError
from ipubuild.layers import VALIDATION_LAYERS

if TYPE_CHECKING:
    from ipubuild.arrays import Array
    from ipubuild.package.contents import Contents


def run(
    package: PackageArgument,
    outputs: Annotated[Path, typer.Option(metavar="OUT.npz", help="Where to write the outputs, as F32.")],
    inputs: InputsOption = None,
    cache: CacheOption = None,
) -> None:
    """Run a package once on the simulator.

    Example: ipubuild run artifacts/mlp/mlp.ipupkg --inputs in.npz --outputs out.npz
    """
    import numpy as np

    from ipubuild import pipeline
    from ipubuild.engine.files import write_atomically
    from ipubuild.engine.run import Run
    from ipubuild.package.assemble import sections_of
    from ipubuild.settings.project import cache_folder
    from ipubuild.simulate.device import Device
    from ipubuild.simulate.npz import npz_bytes
    from ipubuild.simulate.tensors import Tensors

    _refuse_overwriting((package, inputs), (outputs,))
    contents, _ = _open(package)
    tensors = Tensors(contents.weights, _supplied(contents, inputs))
    with Run(cache_folder(cache), "run") as this_run:
        try:
            moves = this_run.load(pipeline.played(this_run, sections_of(contents), package.stem))
        except CheckError as error:
            raise CheckError(f"{package}: {error}; build it again") from None
    results = Device(contents.host, contents.calls, moves, tensors).call(tensors)
    write_atomically(outputs, npz_bytes(dict(zip(contents.names.outputs, results, strict=True))))
    if spoilt := sum(int((~np.isfinite(it)).sum()) for it in results):
        print(
            f"warning: {spoilt:,} output elements are not finite; `validate --checkpoints` finds where", file=sys.stderr
        )
    print(f"Simulated one call, and wrote {', '.join(contents.names.outputs)} to {outputs}")


def validate(
    package: PackageArgument,
    inputs: InputsOption = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also compare every operator's result, and name the first wrong one.")
    ] = False,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the validation log here.")] = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a package's rows, simulate it, and compare every output element with the F32 reference.

    The exit status is 1 if it fails. Example: ipubuild validate artifacts/mlp/mlp.ipupkg
    """
    started = time.perf_counter()
    from ipubuild import pipeline
    from ipubuild.engine.run import Run
    from ipubuild.report.artifacts import json_bytes, write_artifact
    from ipubuild.report.progress import progress, step_counts
    from ipubuild.report.validation import verdict_text
    from ipubuild.settings.project import cache_folder

    _refuse_overwriting((package, inputs), (log,))
    settings, (contents, digest) = settings_of(params, assignments), _open(package)
    supplied = _supplied(contents, inputs)
    with Run(cache_folder(cache), "validate", settings.resolved()) as this_run, progress(this_run, VALIDATION_LAYERS):
        found = pipeline.validate(
            this_run, contents, digest, supplied, settings.params.validation, package.stem, trace=checkpoints
        )
        if log:
            write_artifact(this_run, log, json_bytes(found))
    timing = {"seconds": round(time.perf_counter() - started, 3), "steps": step_counts(this_run, VALIDATION_LAYERS)}
    print(json.dumps(found | timing) if as_json else verdict_text(found))
    if not found["passed"]:
        raise typer.Exit(FAILED)


def export(
    package: PackageArgument,
    snapshot: Annotated[Path | None, typer.Option(metavar="FILE", help="The intended transfers, as JSON.")] = None,
    rows: Annotated[Path | None, typer.Option(metavar="FILE", help="The exchange rows, as JSON.")] = None,
    calls: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Every kernel call, copy and fill, as CSV.")
    ] = None,
    cache: CacheOption = None,
) -> None:
    """Write a package's transfers, rows or calls for other tools. JSON named *.xz is compressed.

    Example: ipubuild export artifacts/mlp/mlp.ipupkg --snapshot phases.json --rows rows.json
    """
    from ipubuild.engine.files import write_atomically
    from ipubuild.exchange.snapshot import rows_json, snapshot_json, write_json
    from ipubuild.report.calls import calls_csv

    if not (snapshot or rows or calls):
        raise InputError("there is nothing to export; give --snapshot, --rows or --calls a file")
    _refuse_overwriting((package,), (snapshot, rows, calls))
    contents, _ = _open(package)
    if snapshot:
        write_json(snapshot, snapshot_json(contents.phases(), contents.host.tile_count))
    if rows:
        write_json(rows, rows_json(contents.rows.exchanges))
    if calls:
        write_atomically(calls, calls_csv(contents.calls))


def inspect(
    package: PackageArgument,
    tile: Annotated[
        int | None, typer.Option(metavar="N", help="List the buffers of this tile, with addresses.")
    ] = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a package's plans, layouts, phases and buffers.

    Example: ipubuild inspect artifacts/mlp/mlp.ipupkg --tile 0
    """
    from ipubuild.report.inspection import inspection, inspection_text

    contents, _ = _open(package)
    if tile is not None and not 0 <= tile < contents.host.tile_count:
        raise InputError(f"--tile {tile}: {package} has tiles 0 to {contents.host.tile_count - 1}; choose one of them")
    found = inspection(contents, tile)
    print(json.dumps(found) if as_json else inspection_text(found))


def _open(path: Path) -> tuple["Contents", str]:
    from ipubuild.engine.encoding import digest
    from ipubuild.package.container import read_package, unpack

    data = read_package(path)
    return unpack(data, str(path)), digest(data)


def _supplied(contents: "Contents", path: Path | None) -> dict[int, "Array"]:
    from ipubuild.simulate.npz import read_npz
    from ipubuild.simulate.tensors import by_node

    return by_node(read_npz(path), contents.graph, contents.names, str(path)) if path else {}


def _refuse_overwriting(read: tuple[Path | None, ...], written: tuple[Path | None, ...]) -> None:
    taken = {path.resolve() for path in read if path}
    for path in filter(None, written):
        if path.resolve() in taken:
            raise InputError(f"{path}: this command would overwrite one of its own files; choose another name")
        taken.add(path.resolve())
