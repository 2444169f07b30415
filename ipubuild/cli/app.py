"""The commands of `ipubuild`. Each imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from ipubuild.cli.archive import archive_app
from ipubuild.cli.bench import bench
from ipubuild.cli.build import build
from ipubuild.cli.calibrate import calibrate
from ipubuild.cli.failure import reported
from ipubuild.cli.hardware import hardware_app
from ipubuild.cli.history import explain, log, replay
from ipubuild.cli.init import init
from ipubuild.cli.packages import export, inspect, run
from ipubuild.cli.profile import profile
from ipubuild.cli.schedule import schedule
from ipubuild.cli.sweep import sweep
from ipubuild.cli.upkeep import cache_app, collect_garbage
from ipubuild.cli.validate import validate
from ipubuild.cli.verify import verify

app = typer.Typer(
    help="A compiler for the Graphcore IPU21 that never does the same work twice.",
    no_args_is_help=True,
    epilog="Example: ipubuild build mlp. Each command has its own --help.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_BUILDING = init, build, run, validate, export, inspect, profile, calibrate, schedule, sweep, bench
_HISTORY = explain, log, replay, verify
for command in (*_BUILDING, *_HISTORY):
    app.command()(reported()(command))
app.command("gc")(reported()(collect_garbage))
app.add_typer(cache_app, name="cache")
app.add_typer(archive_app, name="archive")
app.add_typer(hardware_app, name="hardware")


def _print_version(wanted: bool) -> None:
    if wanted:
        from ipubuild.driver import installation

        print(f"ipubuild {installation.version()} (source {installation.source_digest()[:12]})")
        raise typer.Exit


@app.callback()
@reported()
def _before_a_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    from ipubuild.driver import installation
    from ipubuild.driver.settings import project

    if installation.differs_from(lock := project.root() / "dvc.lock"):
        print(
            f"warning: the installed compiler is not the one that {lock} records; install that one, or adopt this "
            "one with `dvc repro --force fingerprint`, then `dvc repro`",
            file=sys.stderr,
        )
