"""Which model a command line means: a name in the parameters, or an ONNX file."""

import re
from collections.abc import Sequence
from pathlib import Path

from ipubuild.driver.settings.params import Override, Settings, load_settings, parse_overrides
from ipubuild.driver.settings.schema import RESERVED_NAMES, OnnxSettings
from ipubuild.support.errors import InputError


def is_path(model: str) -> bool:
    return model.lower().endswith(".onnx") or ("/" in model and Path(model).is_file())


def choose_model(
    model: str, params: Path | None, assignments: Sequence[str], shapes: Sequence[str], state: Sequence[str] = ()
) -> tuple[str, Settings]:
    """The model's name, and settings that have it."""
    name, overrides = model, parse_overrides(assignments)
    if is_path(model):
        name = _name_for(Path(model), load_settings(params))
        overrides.insert(0, Override(("models", name), {"kind": "onnx", "file": model}, model))
    settings = load_settings(params, overrides)
    if shapes and settings.model(name).kind != "onnx":
        raise InputError(f"--shape is for ONNX files, and {name} is built in; use --set models.{name}.batch=2")
    if settings.model(name).kind != "onnx" and state:
        raise InputError(f"--state is for ONNX files, and {name} is built in; leave it out")
    overrides = [_shape(name, assignment) for assignment in shapes]
    if state:
        overrides.append(Override(("models", name, "state"), list(state), "--state"))
    return name, settings.overridden(overrides) if overrides else settings


def _name_for(path: Path, settings: Settings) -> str:
    """The file's stem, unless that is the name of another model."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-_")[:80] or "model"
    own = {key for key, it in settings.models.items() if isinstance(it, OnnxSettings) and _same(it.file, path)}
    while name in {*RESERVED_NAMES, *settings.models} - own:
        name += "-onnx"
    return name


def _same(file: str, path: Path) -> bool:
    return Path(file).resolve() == path.resolve()


def _shape(model: str, assignment: str) -> Override:
    name, _, text = assignment.rpartition("=")
    if not name:
        raise InputError(f"--shape {assignment}: write it as INPUT=SHAPE, such as input_ids=2x128")
    return Override(("models", model, "shapes", name), text, f"--shape {assignment}")
