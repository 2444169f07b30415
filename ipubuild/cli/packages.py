"""The commands that take a package: `run`, `export` and `inspect`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.machines import (
    AmpFlagsOption,
    CardConfigOption,
    KeepOption,
    On,
    OnOption,
    RunnerOption,
    SdkOption,
    TimeoutOption,
    machine_of,
    warn_of_stand_ins,
)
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
    on: OnOption = On.SIMULATOR,
    runner: RunnerOption = None,
    sdk: SdkOption = None,
    amp_flags: AmpFlagsOption = None,
    card_config: CardConfigOption = None,
    timeout: TimeoutOption = None,
    keep: KeepOption = None,
    cache: CacheOption = None,
) -> None:
    """Run a package once, by default on the simulator.

    Example: ipubuild run artifacts/mlp/mlp.ipupkg --inputs in.npz --outputs out.npz
    """
    import numpy as np

    from ipubuild.driver.playing import moves_to_run
    from ipubuild.driver.settings.project import cache_folder
    from ipubuild.driver.validation_log import overflow_warning
    from ipubuild.engine.run import Run
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.ir.image import machine_code_of
    from ipubuild.support.text import printable
    from ipubuild.verify.simulate.call_tensors import call_tensors, named_outputs
    from ipubuild.verify.simulate.device import Device
    from ipubuild.verify.simulate.npz import npz_bytes
    from ipubuild.verify.simulate.tensors import Tensors

    refuse_overwriting((package, inputs), (outputs,))
    machine = machine_of(on, runner, sdk, amp_flags, card_config, timeout, keep)
    contents, _ = open_package(package)
    (named,), (supplied,) = call_tensors(contents, given_in(inputs), 1)
    with Run(cache_folder(cache), "run") as this_run:
        if machine:
            machine_code_of(contents)
            (answer,), findings = machine.execute(this_run, contents, (supplied,), package.stem)
            overflows, done = findings.overflows, f"Ran one call on the {on}"
            if findings.emulated_cycles:
                done = f"Emulated one call of {findings.emulated_cycles:,} cycles"
            if findings.runner:
                done = f"Ran one call with `{findings.runner}`, which counted {findings.measured_cycles:,} cycles"
        else:
            try:
                moves = moves_to_run(this_run, contents, package.stem)
            except CheckError as error:
                raise CheckError(f"{package}: {error}; build it again") from None
            tensors = Tensors(contents.weights, supplied)
            device = Device(contents.host, contents.calls, moves, tensors)
            answer, overflows, done = device.call(tensors), device.overflows, "Simulated one call"
    results = named_outputs(contents, named, answer)
    write_atomically(outputs, npz_bytes(results))
    if overflows:
        print(f"warning: {overflow_warning(overflows, contents.names)}", file=sys.stderr)
    if spoilt := sum(int((~np.isfinite(result)).sum()) for result in results.values()):
        print(
            f"warning: {spoilt:,} output elements are not finite; `validate --checkpoints` finds where", file=sys.stderr
        )
    print(printable(f"{done}, and wrote {', '.join(results)} to {outputs}"))


def export(
    package: PackageArgument,
    snapshot: Annotated[Path | None, typer.Option(metavar="FILE", help="The intended transfers, as JSON.")] = None,
    rows: Annotated[Path | None, typer.Option(metavar="FILE", help="The exchange rows, as JSON.")] = None,
    calls: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Every kernel call, copy and fill, as CSV.")
    ] = None,
    ipuexe: Annotated[Path | None, typer.Option(metavar="FILE", help="The program, for the peer's loader.")] = None,
    assembly: Annotated[Path | None, typer.Option(metavar="DIR", help="All machine code, as text.")] = None,
    sdk: SdkOption = None,
    amp_flags: AmpFlagsOption = None,
    cache: CacheOption = None,
) -> None:
    """Write a package's transfers, rows, calls or machine code for other tools. JSON named *.xz is compressed.

    Example: ipubuild export artifacts/mlp/mlp.ipupkg --snapshot phases.json --rows rows.json
    """
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.ir.image import machine_code_of
    from ipubuild.tools.device.assembly import write_assembly
    from ipubuild.tools.device.ipuexe import ipuexe_bytes
    from ipubuild.tools.device.sdk import STAND_IN, amp_flags_of
    from ipubuild.tools.reports.calls import calls_csv
    from ipubuild.tools.schedule.snapshot import rows_json, snapshot_json, write_json

    if not (snapshot or rows or calls or ipuexe or assembly):
        raise InputError("there is nothing to export; give --snapshot, --rows, --calls, --ipuexe or --assembly")
    refuse_overwriting((package,), (snapshot, rows, calls, ipuexe, assembly))
    contents, _ = open_package(package)
    if ipuexe or assembly:
        machine_code_of(contents)
        # A listing is only read, so stand-ins will do.
        flags = amp_flags_of(amp_flags if ipuexe or sdk or amp_flags is not None else STAND_IN, sdk)
        if ipuexe:
            write_atomically(ipuexe, ipuexe_bytes(contents, flags))
            warn_of_stand_ins(flags)
        if assembly:
            write_assembly(assembly, contents, flags)
    elif sdk or amp_flags is not None:
        raise InputError("--sdk and --amp-flags are for --ipuexe and --assembly; add one of those, or leave them out")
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
