"""The commands of `ipubuild`. A command's module loads when it is called, and imports the rest when it runs."""

import importlib
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ipubuild.cli.failure import reported
from ipubuild.cli.streams import keeping_json_clean

_COMMANDS = {
    "init": "init.init",
    "build": "build.build",
    "run": "packages.run",
    "validate": "validate.validate",
    "export": "packages.export",
    "ladder": "ladder.ladder",
    "inspect": "packages.inspect",
    "show": "show.show",
    "profile": "profile.profile",
    "calibrate": "calibrate.calibrate",
    "schedule": "schedule.schedule",
    "sweep": "sweep.sweep",
    "bench": "bench.bench",
    "asm": "asm.asm",
    "explain": "history.explain",
    "log": "history.log",
    "replay": "history.replay",
    "verify": "verify.verify",
    "gc": "upkeep.collect_garbage",
    "cache": "upkeep.cache_app",
    "archive": "archive.archive_app",
    "hardware": "hardware.hardware_app",
}
"""By name: a module of this folder, and its function or its group of commands."""


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For a name that is misspelt, typer suggests one of those that are loaded.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            self.commands[name] = _load(name)
        return self.commands.get(cmd_name)


def _load(name: str) -> Any:
    module, _, attribute = _COMMANDS[name].partition(".")
    found = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
    holder = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    if isinstance(found, typer.Typer):
        holder.add_typer(found, name=name)
    else:
        holder.command(name)(reported()(keeping_json_clean(found)))
    return typer.main.get_group(holder).commands[name]


app = typer.Typer(
    cls=_Commands,
    help="A compiler for the Graphcore IPU21 that never does the same work twice.",
    no_args_is_help=True,
    epilog="Example: ipubuild build mlp. Each command has its own --help.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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
