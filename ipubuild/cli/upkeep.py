"""The commands that look after the cache: `gc`, `cache` and its `pin` and `unpin`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.failure import reported
from ipubuild.cli.options import CacheOption, JsonOption, RunArgument, history_of

cache_app = typer.Typer(rich_markup_mode=None)


def collect_garbage(
    max_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Keep at most this, such as 5GB.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Drop what has not been used for this long, such as 30d.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drop debris and the least recently used objects, except those of running and of pinned runs.

    Example: ipubuild gc --max-size 5GB --dry-run
    """
    from ipubuild.driver.settings.project import cache_folder
    from ipubuild.engine.store.collect import collect
    from ipubuild.support.units import counted, parse_age, parse_size, size_text

    max_bytes = None if max_size is None else parse_size(max_size, "--max-size")
    max_age_seconds = None if older_than is None else parse_age(older_than, "--older-than")
    done = collect(cache_folder(cache), max_bytes, max_age_seconds, dry_run=dry_run)
    text = (
        f"{'Would drop' if dry_run else 'Dropped'} {counted(done.objects, 'object')} and "
        f"{counted(done.debris_files, 'leftover file')} ({size_text(done.freed_bytes)}), "
        f"keeping {counted(done.kept_objects, 'object')} ({size_text(done.kept_bytes)})"
    )
    if max_bytes is not None and done.kept_bytes > max_bytes:
        text += f"\nThat is more than {max_size}, because running and pinned runs need it"
    if max_size is None and older_than is None:
        text += "\nTo drop objects, give --max-size or --older-than"
    print(json.dumps({**done._asdict(), "dry_run": dry_run}) if as_json else text)


@cache_app.callback(invoke_without_command=True)
@reported()
def show(context: typer.Context, cache: CacheOption = None, as_json: JsonOption = False) -> None:
    """Show the cache's size and hit rate by layer, or pin a run.

    Example: ipubuild cache --json
    """
    from ipubuild.tools.reports.usage import usage, usage_text

    context.obj = cache
    if context.invoked_subcommand is None:
        found = usage(history_of(cache))
        print(json.dumps(found) if as_json else usage_text(found))


@cache_app.command()
@reported()
def pin(context: typer.Context, run: RunArgument, cache: CacheOption = None, as_json: JsonOption = False) -> None:
    """Keep a run's steps and artifacts through every `gc`.

    Example: ipubuild cache pin last
    """
    _mark("pinned", run, cache or context.obj, as_json)


@cache_app.command()
@reported()
def unpin(context: typer.Context, run: RunArgument, cache: CacheOption = None, as_json: JsonOption = False) -> None:
    """Let `gc` drop a pinned run's objects again.

    Example: ipubuild cache unpin 3fa9c1
    """
    _mark("unpinned", run, cache or context.obj, as_json)


def _mark(kind: str, name: str, cache: Path | None, as_json: bool) -> None:
    from ipubuild.engine.history.journal import Journal

    history = history_of(cache)
    run = history.find(name)
    with Journal(history.store, f"cache {kind.removesuffix('ned')}") as journal:
        journal.record(kind, run=run.id)
    absent = sum(not history.store.has(it) for it in history.needed_by(run))
    text = f"{kind.capitalize()} {run.id}" + f"; {absent:,} of its objects are not in this cache" * bool(absent)
    print(json.dumps({"run": run.id, "pinned": kind == "pinned", "absent_objects": absent}) if as_json else text)
