"""The `ipubuild` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import typer

from ipubuild.cli.bench import bench
from ipubuild.cli.build import build
from ipubuild.cli.failure import reported
from ipubuild.cli.packages import export, inspect, run, validate
from ipubuild.cli.schedule import schedule

app = typer.Typer(
    help="A compiler for the Graphcore IPU21 that never does the same work twice.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (build, run, validate, export, inspect, schedule, bench):
    app.command()(reported()(command))


def main() -> None:
    app(prog_name="ipubuild")
