"""`ipubuild validate`."""

import json
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.failure import FAILED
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
)
from ipubuild.cli.options import (
    CacheOption,
    InputsOption,
    JsonOption,
    PackageArgument,
    ParamsOption,
    SetOption,
    settings_of,
)
from ipubuild.driver.files import given_in, open_package, refuse_overwriting
from ipubuild.driver.tracking import track
from ipubuild.support.errors import InputError


def validate(
    package: PackageArgument,
    inputs: InputsOption = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The ONNX file that it was built from. Default: found by its digest."),
    ] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also compare every operator's result, and name the first wrong one.")
    ] = False,
    outputs: Annotated[
        Path | None, typer.Option(metavar="OUT.npz", help="Judge these outputs of a real device, and simulate nothing.")
    ] = None,
    backend: Annotated[str | None, typer.Option(metavar="NAME", help="The device that gave --outputs.")] = None,
    cycles: Annotated[int | None, typer.Option(min=1, metavar="N", help="The cycles that the device measured.")] = None,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the log here. A device's otherwise goes beside the package."),
    ] = None,
    on: OnOption = On.SIMULATOR,
    runner: RunnerOption = None,
    sdk: SdkOption = None,
    amp_flags: AmpFlagsOption = None,
    card_config: CardConfigOption = None,
    timeout: TimeoutOption = None,
    keep: KeepOption = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a package's rows and simulate it, or run it elsewhere, and compare every output with the reference.

    That is onnxruntime for an imported model, and otherwise the graph in F32. The exit status is 1 if it fails.

    Example: ipubuild validate artifacts/mlp/mlp.ipupkg
    """
    started = time.perf_counter()
    from ipubuild.driver.validating import DeviceRun, Validation
    from ipubuild.tools.reports.validation import verdict_text
    from ipubuild.tools.validating import run_validation
    from ipubuild.verify.simulate.call_tensors import checked_outputs

    if on is not On.SIMULATOR and (outputs or backend is not None or cycles or checkpoints):
        raise InputError(f"--on {on} takes none of --outputs, --backend, --cycles and --checkpoints; leave them out")
    if on is On.DEVICE:
        # A run on something else must not replace the log of a card.
        log = log or package.parent / f"validation-{'device' if runner is None else 'runner'}.json"
    if outputs or backend is not None or cycles:
        _require_device(outputs, backend, checkpoints)
        log = log or package.parent / f"validation-{backend}.json"
    refuse_overwriting((package, inputs, model, outputs), (log,))
    machine = machine_of(on, runner, sdk, amp_flags, card_config, timeout, keep)
    settings, (contents, digest), answer = settings_of(params, assignments), open_package(package), given_in(outputs)
    device = DeviceRun(backend, checked_outputs(contents, answer), cycles) if answer and backend else None
    validation = Validation(contents, digest, given_in(inputs), settings, model, package.stem)
    found, steps = run_validation(validation, settings, log, cache, device, machine=machine, trace=checkpoints)
    is_evidence = bool(device) or on is On.DEVICE
    if is_evidence and log:
        track(log)
    timing = {"seconds": round(time.perf_counter() - started, 3), "steps": steps}
    print(json.dumps(found | timing) if as_json else verdict_text(found) + f"\nWrote {log}" * is_evidence)
    if not found["passed"]:
        raise typer.Exit(FAILED)


def _require_device(outputs: Path | None, backend: str | None, checkpoints: bool) -> None:
    if outputs is None or backend is None:
        raise InputError(
            "a device's run needs both --outputs and --backend; a simulated one takes neither, nor --cycles"
        )
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", backend):
        raise InputError(f"--backend {backend}: this becomes part of a file's name; use letters, digits, ., - and _")
    if "simulat" in backend.lower():
        raise InputError(f"--backend {backend}: --outputs is for real devices; leave both out to simulate")
    if backend.lower() == On.EMULATOR:
        raise InputError(f"--backend {backend}: --outputs is for real devices; use --on emulator instead of both")
    if checkpoints:
        raise InputError("--checkpoints needs the simulator, since a device gives only its outputs; leave it out")
