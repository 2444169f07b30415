"""The commands that take a package: `run`, `export` and `inspect`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.options import (
    CacheOption,
    InputsOption,
    JsonOption,
    PackageArgument,
)
from ipubuild.driver.files import given_in, open_package, refuse_overwriting
from ipubuild.support.errors import CheckError, InputError


def run(
    package: PackageArgument,
    outputs: Annotated[Path, typer.Option(metavar="OUT.npz", help="Where to write the outputs.")],
    inputs: InputsOption = None,
    cache: CacheOption = None,
) -> None:
    """Run a package once on the simulator.

    Example: ipubuild run artifacts/mlp/mlp.ipupkg --inputs in.npz --outputs out.npz
    """
    import numpy as np

    from ipubuild.driver.playing import moves_to_run
    from ipubuild.driver.settings.project import cache_folder
    from ipubuild.driver.validation_log import overflow_warning
    from ipubuild.engine.run import Run
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.support.text import printable
    from ipubuild.verify.simulate.device import Device
    from ipubuild.verify.simulate.host_nodes import typed_outputs
    from ipubuild.verify.simulate.npz import npz_bytes
    from ipubuild.verify.simulate.tensors import Tensors
    from ipubuild.verify.simulate.trial import trial_of

    refuse_overwriting((package, inputs), (outputs,))
    contents, _ = open_package(package)
    tensors = Tensors(contents.weights, trial_of(contents, given_in(inputs), 1).supplied[0])
    with Run(cache_folder(cache), "run") as this_run:
        try:
            moves = moves_to_run(this_run, contents, package.stem)
        except CheckError as error:
            raise CheckError(f"{package}: {error}; build it again") from None
    device = Device(contents.host, contents.calls, moves, tensors)
    results = typed_outputs(contents.source, device.call(tensors))
    write_atomically(outputs, npz_bytes(dict(zip(contents.names.outputs, results, strict=True))))
    if device.overflows:
        print(f"warning: {overflow_warning(device.overflows, contents.names)}", file=sys.stderr)
    if spoilt := sum(int((~np.isfinite(it)).sum()) for it in results):
        print(
            f"warning: {spoilt:,} output elements are not finite; `validate --checkpoints` finds where", file=sys.stderr
        )
    print(printable(f"Simulated one call, and wrote {', '.join(contents.names.outputs)} to {outputs}"))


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
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.tools.reports.calls import calls_csv
    from ipubuild.tools.schedule.snapshot import rows_json, snapshot_json, write_json

    if not (snapshot or rows or calls):
        raise InputError("there is nothing to export; give --snapshot, --rows or --calls a file")
    refuse_overwriting((package,), (snapshot, rows, calls))
    contents, _ = open_package(package)
    if snapshot:
        write_json(snapshot, snapshot_json(contents.transfers, contents.host.tile_count))
    if rows:
        write_json(rows, rows_json(contents.rows))
    if calls:
        write_atomically(calls, calls_csv(contents.calls, contents.call_cycles))


def inspect(
    package: PackageArgument,
    tile: Annotated[
        int | None, typer.Option(metavar="N", help="List the buffers of this tile, with addresses.")
    ] = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a package's host steps, plans, layouts, phases and buffers, and its validation logs.

    Example: ipubuild inspect artifacts/mlp/mlp.ipupkg --tile 0
    """
    from ipubuild.tools.reports.evidence import evidence_text, logs_beside, read_evidence
    from ipubuild.tools.reports.inspection import inspection, inspection_text

    contents, digest = open_package(package)
    if tile is not None and not 0 <= tile < contents.host.tile_count:
        raise InputError(f"--tile {tile}: {package} has tiles 0 to {contents.host.tile_count - 1}; choose one of them")
    found, evidence = inspection(contents, tile), read_evidence(logs_beside(package), digest)
    if as_json:
        print(json.dumps(found | {"evidence": [it._asdict() for it in evidence]}))
    else:
        print(f"{inspection_text(found)}\n\n{evidence_text(evidence)}")
