"""The figures in docs/caching.md: `python -m tests.engine.measure [cost] [scale] [remote] [sweep]`."""

import contextlib
import json
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ipubuild import Run, step
from ipubuild.engine.history.log import run_ids
from tests.engine.s3 import client_environment
from tests.harness import ROOT

DOWN_PLANS = [
    f"{rows}x{columns}x{1472 // (rows * columns)}"
    for columns, choices in ((9, (6, 7, 8, 9)), (12, (4, 5, 6, 7)), (18, (3, 4, 5, 6)), (24, (2, 3, 4, 5)))
    for rows in choices
]


class Timed(NamedTuple):
    wall: float
    cpu: float
    summary: dict
    warnings: int


@step(layer="filler")
def square(number):
    return number * number


def command(folder, *arguments, environment=None):
    """A whole command in a new process, on the built-in full-size MLP."""
    output = ("--csv", folder / "sweep.csv") if arguments[0] == "sweep" else ("--out", folder / "out")
    line = [sys.executable, "-m", "ipubuild", *map(str, (*arguments, *output)), "--json"]
    started, used = time.perf_counter(), _children_seconds()
    done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    wall, cpu = time.perf_counter() - started, _children_seconds() - used
    return Timed(wall, cpu, json.loads(done.stdout), done.stderr.count("warning: "))


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(folder, steps=2000):
    for kind in ("miss", "hit"):
        with Run(folder / "cache", "measure") as run:
            wall, cpu = time.perf_counter(), time.process_time()
            for number in range(steps):
                run.call(square, number)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"a {kind}: {wall / steps * 1000:.3f} ms, {cpu / steps * 1000:.3f} ms of CPU")


def scale(folder):
    small, large = folder / "small", folder / "large"
    built = command(folder, "build", "mlp", "--cache", small).summary
    real_steps = sum(it["ran"] for it in built["steps"].values())
    _fill(small, range(100 - real_steps))
    shutil.copytree(small, large)
    for first in range(100, 100_100, 50):
        _fill(large, range(first, first + 50))
    runs = len(run_ids(large))
    trials = [[command(folder, "build", "mlp", "--cache", cache) for cache in (small, large)] for _ in range(15)]
    for unit in ("wall", "cpu"):
        few, many = (statistics.median(getattr(it, unit) for it in column) for column in zip(*trials, strict=True))
        print(f"no-op build, {unit}: {few:.3f} s; with 100,000 steps in {runs} runs {many:.3f} s; {many / few:.2f} x")


def _fill(cache, numbers):
    with Run(cache, "fill") as run:
        for number in numbers:
            run.call(square, number)


def remote(folder):
    shared = folder / "shared"
    first = command(folder, "build", "mlp", "--cache", folder / "first", "--remote", shared)

    def build(title, url, environment=None):
        shutil.rmtree(folder / "empty", ignore_errors=True)
        it = command(folder, "build", "mlp", "--cache", folder / "empty", "--remote", url, environment=environment)
        ran = sum(counts["ran"] for counts in it.summary["steps"].values())
        same = it.summary["digest"] == first.summary["digest"]
        stored = sum(path.stat().st_size for path in (folder / "empty/objects").glob("*/*")) / 1e6
        print(
            f"{title}: {it.wall:.2f} s, {it.cpu:.2f} s of CPU, {ran} steps ran, {stored:.1f} MB stored, "
            f"{it.warnings} warnings, the same package: {same}"
        )

    build("no remote", "")
    build("filled remote", shared)
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as mute, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        build("remote that hangs", "s3://cache", client_environment(mute.getsockname()[1]))
        build("remote that is down", "s3://cache", client_environment(closed.getsockname()[1]))
    for path in (shared / "objects").glob("*/*"):
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(data[:-1])
    build("corrupt remote", shared)


def sweep(folder):
    key = "diagnostics.gemm.down"
    swept = command(folder, "sweep", "mlp", "--set", f"{key}={','.join(DOWN_PLANS)}", "--cache", folder / "sweep")
    cold = {it: command(folder, "build", "mlp", "--set", f"{key}={it}", "--cache", folder / it) for it in DOWN_PLANS}
    assert all(it["digest"] == cold[it["values"][key]].summary["digest"] for it in swept.summary["points"])
    for unit in ("wall", "cpu"):
        together, apart = getattr(swept, unit), sum(getattr(it, unit) for it in cold.values())
        print(
            f"{len(cold)} points, {unit}: sweep {together:.1f} s, cold builds {apart:.1f} s; {together / apart:.2f} x"
        )


if __name__ == "__main__":
    os.environ.pop("IPUBUILD_REMOTE", None)
    measurements = {it.__name__: it for it in (cost, scale, remote, sweep)}
    with tempfile.TemporaryDirectory() as warming:  # So that no measurement includes compiling numba code.
        if sys.argv[1:] != ["cost"]:
            command(Path(warming), "build", "mlp", "--cache", Path(warming, "cache"))
    for name in sys.argv[1:] or measurements:
        with tempfile.TemporaryDirectory() as scratch:
            measurements[name](Path(scratch))
