"""Writing what a run produced, and noting it in the event log."""

import contextlib
import json
from pathlib import Path
from typing import Any

from ipubuild.driver.outcome import Assembled
from ipubuild.driver.settings.project import package_path
from ipubuild.engine.encoding import refer
from ipubuild.engine.run import Run
from ipubuild.engine.store.files import write_atomically
from ipubuild.frontend.digests import hashed
from ipubuild.support.errors import InputError


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"


def write_artifact(run: Run, path: Path, data: bytes) -> None:
    """An unchanged file is left alone. The store keeps a copy, which the log names."""
    if not (path.is_file() and path.read_bytes() == data):
        write_atomically(path, data)
    run.record("artifact", path=str(path), object=run.store.put(refer(data))[0])


def write_package(run: Run, package: Assembled, folder: Path, name: str) -> Path:
    """The package, its metrics and its plan file."""
    path = package_path(folder, name)
    # A package can be so large that loading it only to find it unchanged would slow a cached build.
    if not (holds(path, package.digest) and run.store.has(package.file.digest)):
        write_atomically(path, run.load(package.file))
    run.record("artifact", path=str(path), object=run.store.put(package.file)[0])
    write_artifact(run, folder / "metrics.json", json_bytes(package.metrics))
    write_artifact(run, folder / "plan.yaml", package.plan.encode())
    return path


def holds(path: Path, wanted: str) -> bool:
    with contextlib.suppress(InputError):
        return path.is_file() and hashed(path).digest == wanted
    return False
