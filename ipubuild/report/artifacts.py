"""Writing what a run produced, and noting it in the event log."""

import json
from pathlib import Path
from typing import Any

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.files import write_atomically
from ipubuild.engine.run import Run
from ipubuild.package.assemble import Assembled
from ipubuild.package.container import SUFFIX
from ipubuild.settings.plan_file import plan_text


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"


def write_artifact(run: Run, path: Path, data: bytes, stored: Ref[bytes] | None = None) -> None:
    """An unchanged file is left alone. The log names the store's copy, which is made unless it is `stored`."""
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        write_atomically(path, data)
    run.record("artifact", path=str(path), object=run.store.put(stored or refer(data))[0])


def write_package(run: Run, package: Assembled, folder: Path, name: str) -> Path:
    """The package, its metrics and its plan file. All three are made before any is written."""
    plan = plan_text(*(run.load(package.sections[section]) for section in ("graph", "names", "notes")))
    path = folder / f"{name}{SUFFIX}"
    files = {
        path: run.load(package.file),
        folder / "metrics.json": json_bytes(package.metrics),
        folder / "plan.yaml": plan.encode(),
    }
    for target, data in files.items():
        write_artifact(run, target, data, package.file if target == path else None)
    return path
