"""The `ipubuild` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os

import typer

from ipubuild.cli.bench import bench
from ipubuild.cli.build import build
from ipubuild.cli.calibrate import calibrate
from ipubuild.cli.failure import reported
from ipubuild.cli.history import explain, log, replay
from ipubuild.cli.packages import export, inspect, run
from ipubuild.cli.schedule import schedule
from ipubuild.cli.sweep import sweep
from ipubuild.cli.upkeep import cache_app, collect_garbage
from ipubuild.cli.validate import validate
from ipubuild.cli.verify import verify

app = typer.Typer(
    help="A compiler for the Graphcore IPU21 that never does the same work twice.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (build, run, validate, export, inspect, calibrate, schedule, sweep, explain, log, replay, verify, bench):
    app.command()(reported()(command))
app.command("gc")(reported()(collect_garbage))
app.add_typer(cache_app, name="cache")


def main() -> None:
    # Searching freshly imported modules for cycles, at the start and again at exit, is a fifth of a cached build.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # As much again goes to BLAS threads that spin while idle, and to pydantic's search for plugins.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    app(prog_name="ipubuild")
