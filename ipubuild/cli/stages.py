"""What the DVC stages do. Each builds as far as its layer, and writes what the next one depends on."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from ipubuild.cli.build import build, start_build
from ipubuild.cli.failure import reported
from ipubuild.cli.options import settings_of
from ipubuild.cli.profile import profile_stage
from ipubuild.cli.validate import validate
from ipubuild.driver import installation, packaging, pipeline, planning, validating
from ipubuild.driver.artifacts import json_bytes, write_artifact
from ipubuild.driver.layers import VALIDATION_LAYERS, Layer
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.engine.code import sources
from ipubuild.engine.code.fingerprint import Fingerprint, fingerprint_of_module
from ipubuild.engine.encoding import Ref, digest, refer
from ipubuild.engine.run import Run
from ipubuild.engine.step import Step
from ipubuild.engine.store.files import write_atomically
from ipubuild.frontend import catalog
from ipubuild.frontend.files import files_of
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.package.container import SUFFIX
from ipubuild.support.errors import InputError
from ipubuild.tools.reports.progress import step_table

_LAYERS = list(Layer)
STAGE_LAYERS: dict[str, Sequence[str]] = {
    "plan": _LAYERS[: _LAYERS.index(Layer.EXPAND)],
    "place": _LAYERS[_LAYERS.index(Layer.EXPAND) : _LAYERS.index(Layer.SCHEDULE)],
    "package": _LAYERS[_LAYERS.index(Layer.SCHEDULE) :],
    "validate": VALIDATION_LAYERS,
    "profile": (),
}
_PROFILING = "ipubuild.cli.profile"


@reported()
def fingerprint_stage() -> None:
    """Write down the code that each later stage depends on, so that DVC reruns only those that an edit touches."""
    for stage in STAGE_LAYERS:
        write_atomically(_fingerprint_path(stage), json_bytes(_fingerprint(stage)))
    if not project.root().samefile(sources.PACKAGE_ROOT):
        write_atomically(_fingerprint_path(installation.RECORD_NAME), installation.record())
    _require_unedited()


@reported()
def model_stage(stage: str) -> None:
    """Run a stage for the model that the command line names."""
    if len(sys.argv) != 2:
        raise InputError(f"the {stage} stage takes one model's name; run it through `dvc repro`")
    name, recorded = sys.argv[1], _fingerprint_path(stage)
    folder, params = project.artifacts_folder(name), project.root() / project.PARAMS_NAME
    sources.read(params)
    if not recorded.is_file() or recorded.read_bytes() != json_bytes(_fingerprint(stage)):
        raise InputError(
            f"{recorded}: the code or the libraries of {sys.executable} are not the ones recorded here; "
            "activate the project's environment and run `dvc repro --force fingerprint`, then `dvc repro`"
        )
    if stage == "package":
        build(name)
    elif stage == "validate":
        try:
            validate(folder / f"{name}{SUFFIX}", log=folder / "validation.json")
        except typer.Exit as failure:
            sys.exit(failure.exit_code)
    elif stage == "profile":
        profile_stage(folder / f"{name}{SUFFIX}", folder / "validation.json")
    else:
        _build_until(STAGE_LAYERS[stage][-1], name, folder / f"{stage}.json")
    _require_unedited()


def _build_until(last: str, name: str, path: Path) -> None:
    settings = settings_of(None, None)
    _require_watched(name, settings)
    with Run(project.cache_folder(None), f"build {name}", settings.resolved(), project.default_jobs()) as run:
        state = start_build(run, name, settings)
        next(layer for layer in state.layers() if layer == last)
        finalists = [
            {"plans": it.finalist.plans, "outline": it.finalist.outline}
            | ({"linked": it.linked, "placement": it.placement, "problems": it.problems} if last != Layer.PLAN else {})
            for it in state.candidates
        ]
        write_artifact(run, path, json_bytes(_digests({"model": _model_refs(state.model), "finalists": finalists})))
    print(step_table(run, _LAYERS))


def _require_watched(name: str, settings: Settings) -> None:
    """DVC would not notice a change to a file elsewhere, and would call a stale package up to date."""
    folder = project.root() / project.MODELS_NAME
    watched = {it.resolve() for it in folder.rglob("*")}
    for path in files_of(settings.model(name)):
        if path.resolve() not in watched:
            raise InputError(
                f"{settings.place('models', name)}: {path} is outside {folder}/, where DVC would miss its changes; "
                "move it there, or link to it from there"
            )


def _model_refs(model: ModelRefs) -> list[Any]:
    return [model.graph, model.names, refer(model.data), model.tolerance, model.front]


def _digests(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _digests(item) for key, item in value.items()}
    return value.digest if isinstance(value, Ref) else list(map(_digests, value))


def _fingerprint(stage: str) -> Fingerprint:
    """The code of the stage's own steps, and of everything that wires steps together. A profile has no steps."""
    if stage == "profile":
        assets = {name: digest(it) for name, it in installation.source_files().items() if "/profile/assets/" in name}
        return fingerprint_of_module(_PROFILING) | assets
    steps = [
        it
        for module in (pipeline, packaging, planning, validating)
        for it in vars(module).values()
        if isinstance(it, Step)
    ]
    steps += catalog.all_steps()
    parts = dict(fingerprint_of_module(__name__, without=[_PROFILING, *(it.function.__module__ for it in steps)]))
    for step in steps:
        if step.layer in STAGE_LAYERS[stage]:
            parts |= step.fingerprint
    return parts


def _fingerprint_path(stage: str) -> Path:
    return project.artifacts_folder("_fingerprints") / f"{stage}.json"


def _require_unedited() -> None:
    """DVC hashes dependencies after a stage, so it would take an edit made meanwhile for done."""
    for path in sources.edited_since_read():
        raise InputError(f"{path} changed while the stage ran; run `dvc repro` again")
