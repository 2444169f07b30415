"""Making an archive. It appears whole or not at all, and replaces nothing."""

import fnmatch
import os
import re
import shutil
from pathlib import Path

from ipubuild.driver import installation
from ipubuild.driver.artifacts import json_bytes
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.engine.store.files import partial_name
from ipubuild.support.errors import InputError
from ipubuild.tools.archive import contents, source
from ipubuild.tools.archive.inputs import described, snapshots_in
from ipubuild.tools.archive.manifest import seal
from ipubuild.tools.archive.parameters import portable_parameters
from ipubuild.tools.archive.provenance import provenance_here
from ipubuild.tools.archive.recipe import Recipe
from ipubuild.tools.archive.scratch import measured
from ipubuild.tools.reports.evidence import Status, read_evidence

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}(?<!\.dvc)")


def folder_of(name: str) -> Path:
    return project.artifacts_folder("archives") / name


def pointer_of(folder: Path) -> Path:
    """The file that `dvc add` writes."""
    return folder.with_name(f"{folder.name}.dvc")


def create_archive(name: str, settings: Settings, recipe: Recipe, snapshots: Path | None) -> Path:
    if not NAME.fullmatch(name):
        raise InputError(f"{name!a} cannot name an archive; use letters, digits, -, _ and ., such as before-relays")
    folder = folder_of(name)
    _require_free(folder)
    parameters, model_files = portable_parameters(settings, recipe)
    inputs = described(model_files | _wanted_snapshots(recipe, snapshots))
    partial = folder.with_name(partial_name())
    partial.mkdir(parents=True)
    try:
        provenance = provenance_here({name: file for name, (_, file) in inputs.items()})
        contents.write_json(provenance, partial / contents.PROVENANCE_NAME)
        contents.write_json(recipe, partial / contents.RECIPE_NAME)
        (partial / contents.PARAMS_NAME).write_bytes(json_bytes(parameters))
        (partial / contents.SOURCE_NAME).write_bytes(source.pack(installation.source_files()))
        with measured(partial, inputs) as results:
            shutil.copytree(results, partial, dirs_exist_ok=True)
        _add_device_logs(partial, recipe)
        seal(partial)
        _require_free(folder)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def _require_free(folder: Path) -> None:
    for path in filter(os.path.lexists, (folder, pointer_of(folder))):
        raise InputError(f"{path}: this exists, and an archive is never overwritten; choose another name")


def _wanted_snapshots(recipe: Recipe, folder: Path | None) -> dict[str, Path]:
    patterns = [it.snapshots for it in recipe.schedules.values() if it.snapshots]
    found = snapshots_in(folder)
    wanted = {name: it for name, it in found.items() if any(fnmatch.fnmatchcase(it.name, p) for p in patterns)}
    if found and not wanted:
        raise InputError(f"{folder}: the recipe schedules none of these snapshots; add an entry under `schedules`")
    return wanted


def _add_device_logs(folder: Path, recipe: Recipe) -> None:
    """The project's logs from devices, if they are about the very packages that were built."""
    results = contents.read_json(contents.Results, folder / contents.RESULTS_NAME).measurements
    for name, build in recipe.builds.items():
        logs = sorted(project.artifacts_folder(build.model).glob("validation-*.json"))
        for path, evidence in zip(logs, read_evidence(logs, str(results[name].figures.get("package"))), strict=True):
            if evidence.status in (Status.PASS, Status.FAIL):
                shutil.copyfile(path, folder / contents.BUILDS_NAME / name / path.name)
