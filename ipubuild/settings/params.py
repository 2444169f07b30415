"""Loading parameters: the built-in models, then a file, then `--set`. A mistake is reported where it was made."""

import json
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from ipubuild.errors import InputError, suggestion
from ipubuild.settings.schema import BUILT_IN_MODELS, MlpSettings, Params, Section
from ipubuild.settings.yaml_file import YamlFile, parse_value, read_yaml

Keys = tuple[Any, ...]

_HEADINGS = {
    "models": BUILT_IN_MODELS,
    "search": {},
    "schedule": {},
    "validate": {},
    "diagnostics": {"gemm": {}},
}


class Override(NamedTuple):
    keys: Keys
    value: Any
    place: str


@dataclass(frozen=True)
class Settings:
    params: Params
    file: YamlFile | None
    overrides: tuple[Override, ...]

    def model(self, name: str) -> MlpSettings:
        if name not in self.params.models:
            place = f"{self.file.path}: " if self.file else ""
            raise InputError(
                f"{place}there is no model {name!r} under `models`; {suggestion(name, self.params.models)}"
            )
        return self.params.models[name]

    def place(self, *keys: Any) -> str:
        return _place(keys, self.file, self.overrides)

    def overridden(self, overrides: Sequence[Override]) -> "Settings":
        return _validated(self.file, (*self.overrides, *overrides))

    def resolved(self) -> dict[str, Any]:
        return self.params.model_dump(mode="json", by_alias=True)


def parse_overrides(assignments: Sequence[str]) -> list[Override]:
    overrides = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not equals or not all(key.split(".")):
            raise InputError(f"{place}: write it as KEY=VALUE, such as models.mlp.tiles=64")
        overrides.append(Override(tuple(key.strip().split(".")), parse_value(text, place), place))
    return overrides


def overrides_from(settings: Mapping[str, Any]) -> list[Override]:
    return [Override(tuple(str(key).split(".")), value, "settings") for key, value in settings.items()]


def load_settings(path: Path | None, overrides: Sequence[Override] = ()) -> Settings:
    return _validated(read_yaml(path) if path else None, overrides)


def _validated(file: YamlFile | None, overrides: Sequence[Override]) -> Settings:
    tree = _merged(_HEADINGS, file.data if file else {})
    for keys, value, _ in overrides:
        for key in reversed(keys):
            value = {key: value}
        tree = _merged(tree, value)
    try:
        return Settings(Params.model_validate(tree), file, tuple(overrides))
    except ValidationError as failure:
        # A misspelt key often makes a required one go missing too, and is the better thing to report.
        error = min(failure.errors(), key=lambda it: it["type"] != "extra_forbidden")
        keys = tuple(key for key in error["loc"] if key != "[key]")
        raise InputError(
            f"{_place(keys, file, overrides)}: {'.'.join(map(str, keys))} {_complaint(error, keys)}"
        ) from None


def _merged(base: Any, update: Any) -> Any:
    if update is None and isinstance(base, dict):
        return base  # A heading with nothing under it.
    if not isinstance(update, dict):
        return update
    base = base if isinstance(base, dict) else {}
    return base | {key: _merged(base.get(key), value) for key, value in update.items()}


def _place(keys: Keys, file: YamlFile | None, overrides: Sequence[Override]) -> str:
    def agreement(override: Override) -> int:
        return next((i for i, (a, b) in enumerate(zip(keys, override.keys, strict=False)) if a != b), len(keys))

    node, in_file = file.data if file else {}, 0
    while in_file < len(keys) and isinstance(node, dict) and keys[in_file] in node:
        node, in_file = node[keys[in_file]], in_file + 1
    nearest = max(reversed(overrides), key=agreement, default=None)
    if nearest and agreement(nearest) >= in_file:
        return str(nearest.place)
    return file.place(keys) if file else "parameters"


def _complaint(error: Any, keys: Keys) -> str:
    known, wanted = _expected(keys)
    shown = json.dumps(error["input"], default=str)
    shown = shown if len(shown) < 60 else shown[:57] + "..."
    if error["loc"][-1] == "[key]":
        return "is no usable name; use letters, digits, - and _, and put a number in quotes"
    match error["type"]:
        case "extra_forbidden" | "invalid_key":
            return f"is no parameter; {suggestion(keys[-1], known)}"
        case "missing":
            return f"is missing; give {wanted}, or correct the model's name"
        case "value_error":
            return f"is {shown}: {error['ctx']['error']}"
    return f"is {shown}; give {wanted}"


def _expected(keys: Keys) -> tuple[list[str], str]:
    """The parameters beside the last key, and what that one takes."""
    kind: Any = Params
    known, wanted = list[str](), ""
    for key in keys:
        if typing.get_origin(kind) is dict:
            kind = typing.get_args(kind)[1]
        else:
            fields = {field.alias or name: field for name, field in kind.model_fields.items()}
            known = list(fields)
            if key not in fields:
                break
            kind, wanted = fields[key].annotation, fields[key].description or ""
        if isinstance(kind, type) and issubclass(kind, Section):
            wanted = f"`key: value` lines, from {', '.join(kind.model_fields)}"
    return known, wanted
