"""Where a project keeps its parameters, artifacts and cache."""

import os
from pathlib import Path

from ipubuild.ir.package import PACKAGE_SUFFIX

PARAMS_NAME = "params.yaml"
MODELS_NAME = "models"
ARTIFACTS_NAME = "artifacts"


def root() -> Path:
    """The nearest folder, from here upwards, that has a params.yaml; else this one. Relative, for messages."""
    here = Path.cwd()
    levels = next((level for level, it in enumerate((here, *here.parents)) if (it / PARAMS_NAME).is_file()), 0)
    return Path(*[os.pardir] * levels)


def params_file(chosen: Path | None) -> Path | None:
    default = root() / PARAMS_NAME
    return chosen or (default if default.is_file() else None)


def artifacts_folder(name: str) -> Path:
    return root() / ARTIFACTS_NAME / name


def package_path(folder: Path, name: str) -> Path:
    return folder / f"{name}{PACKAGE_SUFFIX}"


def cache_folder(chosen: str | os.PathLike[str] | None) -> Path:
    if chosen := chosen or os.environ.get("IPUBUILD_CACHE"):
        return Path(chosen).expanduser()
    # DVC runs experiments in a copy of the project that it then deletes. DVC_ROOT names the real one.
    return Path(os.environ.get("DVC_ROOT") or root()) / "cache"


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
