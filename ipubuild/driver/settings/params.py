"""Loading parameters: the built-in models, then a file, then `--set`. A mistake is reported where it was made."""

import json
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from ipubuild.driver.settings.schema import (
    BUILT_IN,
    CHECKPOINT_SIZES,
    KIND_DEFAULTS,
    KINDS,
    RESERVED_NAMES,
    ModelSettings,
    Params,
    Section,
    kind_of,
)
from ipubuild.driver.settings.yaml_file import YamlFile, parse_value, read_yaml
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion

Keys = tuple[Any, ...]
S = TypeVar("S", bound=Section)

_HEADINGS = {
    "models": {kind: {"kind": kind, "precisions": {}, "scales": {}} for kind in BUILT_IN},
    "target": {},
    "search": {},
    "schedule": {},
    "validate": {},
    "diagnostics": {"gemm": {}, "plan": {}},
}


class Override(NamedTuple):
    keys: Keys
    value: Any
    place: str


@dataclass(frozen=True)
class Settings:
    params: Params
    models: dict[str, ModelSettings]
    file: YamlFile | None
    overrides: tuple[Override, ...]

    def model(self, name: str) -> ModelSettings:
        if name not in self.models:
            place = f"{self.file.path}: " if self.file else ""
            raise InputError(f"{place}there is no model {name!r} under `models`; {suggestion(name, self.models)}")
        return self.models[name]

    def place(self, *keys: Any) -> str:
        return _place(keys, self.file, self.overrides)

    def overridden(self, overrides: Sequence[Override]) -> "Settings":
        return _validated(self.file, (*self.overrides, *overrides))

    def resolved(self) -> dict[str, Any]:
        models = {name: it.model_dump(mode="json") for name, it in self.models.items()}
        return self.params.model_dump(mode="json", by_alias=True, exclude={"models"}) | {"models": models}


def parse_overrides(assignments: Sequence[str]) -> list[Override]:
    overrides = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not equals or not all(key.split(".")):
            raise InputError(f"{place}: write it as KEY=VALUE, such as models.mlp.tiles=64")
        overrides.append(Override(_keys(key.strip()), parse_value(text, place), place))
    return overrides


def overrides_from(settings: Mapping[str, Any]) -> list[Override]:
    return [Override(_keys(str(key)), value, "settings") for key, value in settings.items()]


def _keys(dotted: str) -> Keys:
    """The name of an operator or of an input may have dots of its own."""
    heading = re.match(r"diagnostics\.(?:gemm|plan)\.|models\.[^.]*\.(precisions|scales|shapes|state)\.", dotted)
    return tuple(dotted.split(".", heading[0].count(".") if heading else -1))


def load_settings(path: Path | None, overrides: Sequence[Override] = ()) -> Settings:
    return _validated(read_yaml(path) if path else None, overrides)


def _validated(file: YamlFile | None, overrides: Sequence[Override]) -> Settings:
    tree = _merged(_HEADINGS, file.data if file else {})
    for keys, value, _ in overrides:
        for key in reversed(keys):
            value = {key: value}
        tree = _merged(tree, value)

    def refusal(keys: Keys, complaint: str) -> InputError:
        return InputError(f"{_place(keys, file, overrides)}: {'.'.join(map(str, keys))} {complaint}")

    def is_overridden(*keys: str) -> bool:
        return _place(keys, file, overrides) in {it.place for it in overrides}

    def section(kind: type[S], data: Any, *prefix: str) -> S:
        try:
            return kind.model_validate(data)
        except ValidationError as failure:
            error = failure.errors()[0]
            keys = tuple(key for key in error["loc"] if key != "[key]")
            raise refusal((*prefix, *keys), _complaint(kind, error, keys)) from None

    params, models = section(Params, tree), {}
    for name, data in params.models.items():
        if name in RESERVED_NAMES:
            raise refusal(("models", name), f"would share artifacts/{name} with other things; rename the model")
        if (kind := kind_of(data)) is None:
            raise refusal(("models", name), f"has no kind; give it one of {', '.join(KINDS)}, or correct its name")
        if not isinstance(kind, str) or kind not in KINDS:
            raise refusal(("models", name, "kind"), f"is {_shown(kind)}; {suggestion(kind, KINDS)}")
        for key in ("file", "weights"):
            if file and isinstance(data.get(key), str) and data[key] and not is_overridden("models", name, key):
                data = {**data, key: _beside(file.path, data[key], always=key == "file")}
        defaults = KIND_DEFAULTS.get(kind, {})
        if data.get("weights"):
            defaults = {key: value for key, value in defaults.items() if key not in CHECKPOINT_SIZES}
        models[name] = section(KINDS[kind], {**defaults, **data, "kind": kind}, "models", name)
    return Settings(params, models, file, tuple(overrides))


def _beside(params: Path, name: str, *, always: bool) -> str:
    """Paths in a file start at its folder. A Hugging Face name is no path."""
    path = params.parent / Path(name).expanduser()
    return str(path) if always or path.exists() or path.suffix == ".safetensors" else name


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


def _shown(value: Any) -> str:
    text = json.dumps(value, default=str)
    return text if len(text) < 60 else text[:57] + "..."


def _complaint(section: type[Section], error: Any, keys: Keys) -> str:
    (known, wanted), shown = _expected(section, keys), _shown(error["input"])
    if error["loc"][-1] == "[key]":
        return "is no usable name; use letters, digits, - and _, and put a number in quotes"
    match error["type"]:
        case "missing":
            return f"is missing; give {wanted}"
        case "extra_forbidden" | "invalid_key":
            return f"is no parameter; {suggestion(keys[-1], known)}"
        case "value_error":
            return f"is {shown}: {error['ctx']['error']}"
    return f"is {shown}; give {wanted}"


def _expected(kind: Any, keys: Keys) -> tuple[list[str], str]:
    """The parameters beside the last key, and what that one takes."""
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
