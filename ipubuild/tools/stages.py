"""Which module does each DVC stage's work, and so what code the stage depends on. A stage imports only its own."""

import sys
from pathlib import Path
from typing import Any

from ipubuild.driver import installation
from ipubuild.driver.artifacts import json_bytes
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.stages import guards
from ipubuild.engine.code import sources
from ipubuild.engine.code.fingerprint import fingerprint_of_module
from ipubuild.engine.encoding import digest
from ipubuild.engine.store.files import write_atomically
from ipubuild.support.errors import InputError

_BUILDING = "ipubuild.driver.stages.building"
_MODULES = {
    "plan": _BUILDING,
    "place": _BUILDING,
    "package": _BUILDING,
    "validate": "ipubuild.tools.validating",
    "profile": "ipubuild.tools.profile.files",
}


def record_fingerprints() -> None:
    """Write down what each later stage depends on, so that DVC reruns only those that an edit touches."""
    settings = guards.project_settings()
    for stage in _MODULES:
        write_atomically(_fingerprint_path(stage), json_bytes(_fingerprint(stage, settings)))
    write_atomically(_fingerprint_path("models"), json_bytes(_models_read_by_all(settings)))
    if not project.root().samefile(sources.PACKAGE_ROOT):
        write_atomically(_fingerprint_path(installation.RECORD_NAME), installation.record())
    guards.require_unedited(settings, {})


def run_stage(stage: str, name: str) -> bool:
    """False if a validation fails."""
    recorded, settings = _fingerprint_path(stage), guards.project_settings()
    if not recorded.is_file() or recorded.read_bytes() != json_bytes(_fingerprint(stage, settings)):
        raise InputError(
            f"{recorded}: the code, the `target` parameters or the libraries of {sys.executable} are not the ones "
            "recorded here; activate the project's environment and run `dvc repro --force fingerprint`, "
            "then `dvc repro`"
        )
    package = project.package_path(project.artifacts_folder(name), name)
    log = package.with_name("validation.json")
    if stage == "validate":
        from ipubuild.tools.validating import validate_stage

        inputs = guards.digests([package])
        if not validate_stage(package, log, settings):
            return False
    elif stage == "profile":
        from ipubuild.tools.profile.files import profile_stage

        inputs = guards.digests([package, log])
        profile_stage(package, log)
    else:
        from ipubuild.driver.stages.building import build_stage

        inputs = guards.digests(guards.watched_files(name, settings))
        build_stage(stage, name, settings)
    guards.require_unedited(settings, inputs)
    return True


def _fingerprint(stage: str, settings: Settings) -> dict[str, Any]:
    """This module and all that it imports, less what only other stages use."""
    unused = set(_MODULES.values()) - {_MODULES[stage]}
    if _MODULES[stage] == _BUILDING:
        from ipubuild.driver.stages.building import unused_modules

        unused |= unused_modules(stage)
    code = fingerprint_of_module(__name__, without=unused)
    if stage == "plan":  # dvc.yaml cannot name the section: DVC fails if params.yaml lacks it.
        return {**code, "target": settings.resolved()["target"]}
    if stage == "profile":
        files = installation.source_files()
        return code | {name: digest(data) for name, data in files.items() if "/profile/assets/" in name}
    return code


def _models_read_by_all(settings: Settings) -> dict[str, str]:
    """A forced plan may belong to any model of the file, so while there is one, each model's plan reads them all."""
    if not (settings.file and (settings.params.diagnostics.gemm or settings.params.diagnostics.plan)):
        return {}
    models = settings.resolved()["models"]
    return {name: digest(json_bytes(models[name])) for name in settings.file.data.get("models") or ()}


def _fingerprint_path(name: str) -> Path:
    return project.artifacts_folder("_fingerprints") / f"{name}.json"
