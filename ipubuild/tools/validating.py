"""Validating a package file, for the command and for the DVC stage."""

from pathlib import Path
from typing import Any

from ipubuild.driver.artifacts import json_bytes, write_artifact
from ipubuild.driver.files import open_package
from ipubuild.driver.layers import VALIDATION_LAYERS
from ipubuild.driver.progress import progress, step_counts
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.validating import DeviceRun, Machine, Validation
from ipubuild.engine.run import Run
from ipubuild.tools.reports.validation import verdict_text


def run_validation(
    validation: Validation,
    settings: Settings,
    log: Path | None,
    cache: Path | None = None,
    device: DeviceRun | None = None,
    *,
    machine: Machine | None = None,
    trace: bool = False,
) -> tuple[dict[str, Any], dict[str, dict[str, int]]]:
    """The validation log, and the counts of steps."""
    with (
        Run(project.cache_folder(cache), "validate", settings.resolved(), project.default_jobs()) as run,
        progress(run, VALIDATION_LAYERS),
    ):
        if device:
            found = validation.of_device(run, device)
        elif machine:
            found = validation.executed(run, machine)
        else:
            found = validation.simulated(run, trace=trace)
        if log:
            write_artifact(run, log, json_bytes(found))
    return found, step_counts(run, VALIDATION_LAYERS)


def validate_stage(package: Path, log: Path, settings: Settings) -> bool:
    """Whether the package passes."""
    found, _ = run_validation(Validation(*open_package(package), None, settings, None, package.stem), settings, log)
    print(verdict_text(found))
    return bool(found["passed"])
