"""Whole commands, timed from outside, in a copy of the compiler that can be edited."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipubuild.engine.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.errors import CheckError
from ipubuild.settings.params import Settings


def time_commands(model: str, settings: Settings) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        here, elsewhere = (_checkout(Path(scratch) / name, settings) for name in ("here", "elsewhere"))
        build, package = ("build", model), f"artifacts/{model}/{model}.ipupkg"
        # The first pass compiles the numba code. It is also the build that the others must equal.
        original = _timed(elsewhere, *build, "--jobs", "1", hash_seed=1)["digest"]
        _timed(elsewhere, "validate", package)

        def case(name: str, *arguments: str) -> dict[str, Any]:
            found = _timed(here, *arguments)
            ran = [layer for layer, counts in found["steps"].items() if counts["ran"]]
            same = (found.get("digest") or found["package"]) == original
            row = {
                "seconds": found["seconds"],
                "peak MiB": found["peak_mib"],
                "layers that ran": " ".join(ran) or "none",
            }
            return {"case": name, **row, "package": "the same" if same else "new"}

        yield case("cold build", *build)
        yield case("validation", "validate", package)
        yield case("the same build again", *build)
        scheduler = here / PACKAGE / "exchange" / "scheduler.py"
        scheduler.write_text(scheduler.read_text() + "# A comment.\n")
        yield case("a comment in the scheduler", *build)
        # The time makes this code new, so that whatever numba compiles in that file is compiled again.
        scheduler.write_text(scheduler.read_text() + f"EDITED_AT = {time.time_ns()}\n")
        yield case("a scheduler edit", *build)
        yield case("validation after it", "validate", package)
        yield case("new weights", *build, "--set", f"models.{model}.seed={settings.model(model).seed + 1}")


def _checkout(folder: Path, settings: Settings) -> Path:
    shutil.copytree(PACKAGE_ROOT / PACKAGE, folder / PACKAGE)
    (folder / "params.yaml").write_text(json.dumps(settings.resolved()))
    return folder


def _timed(folder: Path, *arguments: str, hash_seed: int = 2) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if name != "IPUBUILD_REMOTE"}
    command = [sys.executable, "-m", PACKAGE, *arguments, "--json", "--cache", "cache"]
    out, err = folder / "out.json", folder / "err.txt"
    with out.open("w") as stdout, err.open("w") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment | {"PYTHONHASHSEED": str(hash_seed)}, stdout=stdout, stderr=stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    if process.returncode:
        reason = (err.read_text().strip() or out.read_text().strip()).rpartition("\n")[2].removeprefix("error: ")
        raise CheckError(f"`ipubuild {' '.join(arguments)}` failed: {reason}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {**json.loads(out.read_text()), "seconds": seconds, "peak_mib": peak_bytes >> 20}
