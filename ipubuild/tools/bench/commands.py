"""Whole commands, timed from outside, in a copy of the compiler that can be edited."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipubuild.driver.model_files import local_source
from ipubuild.driver.settings.params import Settings
from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.tools.bench.process import run_timed


def time_commands(model: str, settings: Settings, *, quick: bool = False) -> Iterator[dict[str, Any]]:
    """`quick` validates nothing, and takes numba's code to be compiled already."""
    with tempfile.TemporaryDirectory() as scratch:
        here, elsewhere = (_checkout(Path(scratch) / name, settings) for name in ("here", "elsewhere"))
        build, validate = ("build", model, "--json"), ("validate", f"artifacts/{model}/{model}.ipupkg", "--json")
        digests = []
        if not quick:
            # The first pass compiles the numba code. It is also the build that the others must equal.
            digests.append(run_timed(elsewhere, *build, "--jobs", "1", hash_seed=1).json["digest"])
            run_timed(elsewhere, *validate)

        def case(name: str, *arguments: str) -> Iterator[dict[str, Any]]:
            if quick and arguments == validate:
                return
            done = run_timed(here, *arguments, hash_seed=2)
            ran = [layer for layer, counts in done.json["steps"].items() if counts["ran"]]
            digests.append(done.json.get("digest") or done.json["package"])
            yield {
                "case": name,
                "seconds": done.seconds,
                "peak MiB": done.peak_mib,
                "layers that ran": " ".join(ran) or "none",
                "package": "the same" if digests[-1] == digests[0] else "new",
            }

        yield from case("cold build", *build)
        yield from case("validation", *validate)
        yield from case("the same build again", *build)
        scheduler = here / PACKAGE / "backend" / "schedule" / "scheduler.py"
        scheduler.write_text(scheduler.read_text() + "# A comment.\n")
        yield from case("a comment in the scheduler", *build)
        # The time makes this code new, so that whatever numba compiles in that file is compiled again.
        scheduler.write_text(scheduler.read_text() + f"EDITED_AT = {time.time_ns()}\n")
        yield from case("a scheduler edit", *build)
        yield from case("validation after it", *validate)
        yield from case("new weights", *build, "--set", f"models.{model}.seed={settings.model(model).seed + 1}")


def _checkout(folder: Path, settings: Settings) -> Path:
    shutil.copytree(PACKAGE_ROOT / PACKAGE, folder / PACKAGE)
    parameters = settings.resolved()
    for name, model in settings.models.items():
        if source := local_source(model):
            parameters["models"][name][source[0]] = str(source[1].absolute())
    (folder / "params.yaml").write_text(json.dumps(parameters))
    return folder
