"""A recipe says what an archive measures. Each entry has a name, and becomes one or more `ipubuild` commands."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ipubuild.backend.schedule.effort import Effort
from ipubuild.driver.settings.schema import Count, ModelName
from ipubuild.driver.settings.yaml_file import read_yaml
from ipubuild.support.errors import InputError


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    samples: Count = 1


class OfModel(_Entry):
    model: ModelName
    assignments: Annotated[dict[str, Any], Field(alias="set")] = {}

    @property
    def options(self) -> list[str]:
        texts = {key: it if isinstance(it, str) else json.dumps(it) for key, it in self.assignments.items()}
        return [word for key, text in texts.items() for word in ("--set", f"{key}={text}")]


class Build(OfModel):
    """Each sample is a build from an empty cache. The last one's package is validated and profiled."""

    validation: Annotated[bool, Field(alias="validate")] = True
    profile: bool = True
    may_not_fit: bool = False
    """Whether not fitting is a result, and no error."""


class Benchmark(OfModel):
    bench: Literal["build", "expansion", "estimates", "placement"]
    model: ModelName = "mlp"
    limit: Annotated[int, Field(ge=0)] | None = None
    quick: bool = False


class Schedule(_Entry):
    snapshots: Annotated[str, Field(pattern=r"^[^/]+$")] | None = None
    """A pattern for the names of the snapshots that were supplied. It may match none."""
    generate: Count | None = None
    effort: Effort = Effort.DEFAULT
    warmup: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.snapshots is None) == (self.generate is None):
            raise ValueError("give either `snapshots` or `generate`")
        return self


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    builds: dict[ModelName, Build] = {}
    benchmarks: dict[ModelName, Benchmark] = {}
    schedules: dict[ModelName, Schedule] = {}

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        names = [*self.builds, *self.benchmarks, *self.schedules]
        if not names or len(set(names)) < len(names):
            raise ValueError("give at least one entry, and each a name of its own")
        return self

    @property
    def of_models(self) -> dict[str, OfModel]:
        return {**self.builds, **self.benchmarks}


def read_recipe(path: Path) -> Recipe:
    file = read_yaml(path)
    try:
        return Recipe.model_validate(file.data)
    except ValidationError as failure:
        error = failure.errors()[0]
        keys = [key for key in error["loc"] if key != "[key]"]
        problem = error["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{file.place(keys)}: {'.'.join(map(str, keys)) or 'the recipe'}: {problem}; "
            "docs/archives.md lists what a recipe takes"
        ) from None
