"""What an archive holds. Opening one checks every file, and runs none."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from ipubuild.driver.settings.project import MODELS_NAME
from ipubuild.support.errors import InputError
from ipubuild.tools.archive.manifest import faults, is_inside

PARAMS_NAME = "params.json"
RECIPE_NAME = "recipe.json"
SOURCE_NAME = "source.tar.xz"
RESULTS_NAME = "results.json"
PROVENANCE_NAME = "provenance.json"
EVENTS_NAME = "events.jsonl.xz"
BUILDS_NAME = "builds"
SNAPSHOTS_NAME = "snapshots"
"""The folder in which a recipe finds snapshots. An archive has only their digests."""

Figure = bool | int | float | str | None
Model = TypeVar("Model", bound=BaseModel)


def _inside(name: str) -> str:
    if not (is_inside(name) and name.startswith((f"{MODELS_NAME}/", f"{SNAPSHOTS_NAME}/"))):
        raise ValueError(f"it is not in {MODELS_NAME}/ or {SNAPSHOTS_NAME}/")
    return name


class Measurement(BaseModel):
    commands: list[str] = []
    input: str | None = None
    """The snapshot without which it cannot be made."""
    figures: dict[str, Figure] = {}
    """The same on every run, on any machine."""
    timings: dict[str, Annotated[list[float], Field(min_length=1)]] = {}
    """Every sample of what varies from run to run: times, and the memory of the process."""

    def median(self, timing: str) -> float:
        return statistics.median(self.timings[timing])


class Results(BaseModel):
    measurements: dict[str, Measurement]


class InputFile(BaseModel):
    sha256: str
    size_bytes: int


class Compiler(BaseModel):
    version: str
    commit: str | None
    edited: bool
    """Whether the archived source differs from that commit."""


class Provenance(BaseModel):
    created: str
    compiler: Compiler
    libraries: dict[str, str]
    machine: dict[str, str | int]
    inputs: dict[Annotated[str, AfterValidator(_inside)], InputFile]
    """Model files and snapshots, by the path at which the parameters and the recipe find them."""


@dataclass(frozen=True)
class Archive:
    folder: Path
    provenance: Provenance
    measurements: dict[str, Measurement]


def open_archive(folder: Path) -> Archive:
    for name, fault in faults(folder).items():
        raise InputError(f"{folder / name}: this file {fault}; restore the archive with `dvc checkout` or from git")
    provenance = read_json(Provenance, folder / PROVENANCE_NAME)
    return Archive(folder, provenance, read_json(Results, folder / RESULTS_NAME).measurements)


def read_json(kind: type[Model], path: Path) -> Model:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as failure:
        error: Any = failure.errors()[0]
        place = ascii(".".join(map(str, error["loc"])))
        raise InputError(f"{path}: at {place}: {error['msg']}; make the archive again with `archive create`") from None


def write_json(value: BaseModel, path: Path) -> None:
    path.write_text(value.model_dump_json(indent=1, by_alias=True) + "\n", encoding="utf-8")
