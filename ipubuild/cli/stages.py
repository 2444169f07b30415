"""What the DVC stages do, and the code that each depends on."""

import json
import sys
from pathlib import Path

import typer

from ipubuild.cli.failure import reported
from ipubuild.cli.options import settings_of
from ipubuild.cli.profile import profile_stage
from ipubuild.cli.validate import validate
from ipubuild.driver import installation
from ipubuild.driver.artifacts import json_bytes
from ipubuild.driver.model_files import files_of
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.engine.code import sources
from ipubuild.engine.code.fingerprint import Fingerprint, fingerprint_of_module
from ipubuild.engine.encoding import digest
from ipubuild.engine.store.files import write_atomically
from ipubuild.frontend.digests import hashed
from ipubuild.ir.package.container import SUFFIX
from ipubuild.support.errors import InputError

_BUILDING = "ipubuild.cli.build_stages"
_MODULES = {
    "plan": _BUILDING,
    "place": _BUILDING,
    "package": _BUILDING,
    "validate": validate.__module__,
    "profile": profile_stage.__module__,
}
"""By stage: the module that does its work."""


@reported()
def fingerprint_stage() -> None:
    """Write down the code that each later stage depends on, so that DVC reruns only those that an edit touches."""
    settings = settings_of(None, None)
    for stage in _MODULES:
        write_atomically(_fingerprint_path(stage), json_bytes(_fingerprint(stage)))
    write_atomically(_fingerprint_path("models"), json_bytes(_models_read_by_all(settings)))
    if not project.root().samefile(sources.PACKAGE_ROOT):
        write_atomically(_fingerprint_path(installation.RECORD_NAME), installation.record())
    _require_unedited(settings, {})


@reported()
def model_stage(stage: str) -> None:
    """Run a stage for the model that the command line names."""
    if len(sys.argv) != 2:
        raise InputError(f"the {stage} stage takes one model's name; run it through `dvc repro`")
    name, recorded, settings = sys.argv[1], _fingerprint_path(stage), settings_of(None, None)
    if not recorded.is_file() or recorded.read_bytes() != json_bytes(_fingerprint(stage)):
        raise InputError(
            f"{recorded}: the code or the libraries of {sys.executable} are not the ones recorded here; "
            "activate the project's environment and run `dvc repro --force fingerprint`, then `dvc repro`"
        )
    folder = project.artifacts_folder(name)
    package, log = folder / f"{name}{SUFFIX}", folder / "validation.json"
    if stage == "validate":
        inputs = _digests([package])
        try:
            # The limits are passed on, since the file may hold others by the time that the command reads it.
            validate(package, log=log, assignments=[f"validate={json.dumps(settings.resolved()['validate'])}"])
        except typer.Exit as failure:
            sys.exit(failure.exit_code)
    elif stage == "profile":
        inputs = _digests([package, log])
        profile_stage(package, log)
    else:
        from ipubuild.cli.build_stages import build_stage

        inputs = _digests(_watched_files(name, settings))
        build_stage(stage, name, settings)
    _require_unedited(settings, inputs)


def _models_read_by_all(settings: Settings) -> dict[str, str]:
    """A forced GEMM may belong to any model of the file, so while there is one, each model's plan reads them all."""
    if not (settings.file and settings.params.diagnostics.gemm):
        return {}
    models = settings.resolved()["models"]
    return {name: digest(json_bytes(models[name])) for name in settings.file.data.get("models") or ()}


def _watched_files(name: str, settings: Settings) -> list[Path]:
    """The model's files. DVC would not notice a change to one elsewhere, and would call a stale package up to date."""
    folder, files = project.root() / project.MODELS_NAME, files_of(settings.model(name))
    watched = {it.resolve() for it in folder.rglob("*")}
    for path in files:
        if path.resolve() not in watched:
            raise InputError(
                f"{settings.place('models', name)}: {path} is outside {folder}/, where DVC would miss its changes; "
                "move it there, or link to it from there"
            )
    return files


def _digests(paths: list[Path]) -> dict[Path, str]:
    return {path: hashed(path).digest for path in paths if path.is_file()}


def _fingerprint(stage: str) -> Fingerprint:
    """This module and all that it imports, less what only other stages use."""
    unused = set(_MODULES.values()) - {_MODULES[stage]}
    if _MODULES[stage] == _BUILDING:
        from ipubuild.cli.build_stages import unused_modules

        unused |= unused_modules(stage)
    code = fingerprint_of_module(__name__, without=unused)
    if stage != "profile":
        return code
    return code | {name: digest(it) for name, it in installation.source_files().items() if "/profile/assets/" in name}


def _fingerprint_path(name: str) -> Path:
    return project.artifacts_folder("_fingerprints") / f"{name}.json"


def _require_unedited(settings: Settings, inputs: dict[Path, str]) -> None:
    """DVC hashes dependencies after a stage, so it would take an edit made meanwhile for done."""
    digests = _digests(list(inputs))
    edited = [*sources.edited_since_read(), *(path for path in inputs if digests.get(path) != inputs[path])]
    if settings_of(None, None).resolved() != settings.resolved():
        edited.append(project.root() / project.PARAMS_NAME)
    for path in edited:
        raise InputError(f"{path} changed while the stage ran; run `dvc repro` again")
