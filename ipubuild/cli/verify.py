"""`ipubuild verify`."""

import importlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ipubuild.cli.failure import FAILED
from ipubuild.cli.options import CacheOption, JsonOption, ReadOnlyOption, RemoteOption, history_of
from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.engine.store.verify import Damage, Reruns


def verify(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="With --rerun: only this run's steps.")] = None,
    again: Annotated[
        bool, typer.Option("--rerun", help="Execute cached steps again, and revoke results that differ.")
    ] = False,
    modules: Annotated[
        list[str] | None, typer.Option("--import", metavar="MODULE", help="With --rerun: load your own steps.")
    ] = None,
    cache: CacheOption = None,
    remote: RemoteOption = None,
    remote_read_only: ReadOnlyOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check the event log and every object, and optionally that cached results are right.

    The exit status is 1 if it finds a new fault. Example: ipubuild verify --rerun last
    """
    from ipubuild.driver.stages.stale import stale_stages
    from ipubuild.engine.history.journal import Journal
    from ipubuild.engine.remote.shared_cache import Remote
    from ipubuild.engine.store.verify import Reruns, find_damage, rerun

    if (run or modules) and not again:
        raise InputError("RUN and --import choose the steps to execute again; add --rerun, or leave them out")
    history = history_of(cache)
    runs = [history.find(run)] if run else history.runs()
    for module in modules or ():
        _load(module)
    with Journal(history.store, "verify") as journal:
        damage, reruns = find_damage(history, journal), Reruns()
        if again:
            shared = Remote.chosen(remote, read_only=remote_read_only)
            reruns = rerun(history, journal, (event for it in runs for event in it.steps), shared)
        stale = stale_stages(history, journal)
    passed = not (damage.found or reruns.revoked)
    found: dict[str, Any] = {"passed": passed, "runs_checked": len(history.ids), **damage._asdict(), **vars(reruns)}
    found["revoked"] = [it._asdict() for it in reruns.revoked]
    found["stale_stages"] = stale
    print(json.dumps(found) if as_json else _text(len(history.ids), damage, reruns if again else None, stale))
    if not passed:
        raise typer.Exit(FAILED)


def _load(module: str) -> None:
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(module.removesuffix(".py").replace("/", "."))
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"--import {module}: {error}; name a module that can be imported from here") from None


def _text(runs: int, damage: "Damage", reruns: "Reruns | None", stale: list[str]) -> str:
    from ipubuild.support.units import counted

    lines = [f"object {name} was damaged, and is set aside" for name in damage.damaged_objects]
    lines += [f"object {name} is missing" for name in damage.missing_objects]
    lines += [f"the log of run {run} has {counted(n, 'unreadable byte')}" for run, n in damage.damaged_segments.items()]
    verdict = "the next build makes again what it needs" if damage.found else "no new damage"
    lines.append(
        f"Checked {counted(damage.objects_checked, 'object')} and the log of {counted(runs, 'run')}: {verdict}"
    )
    if reruns:
        lines += [
            f"Revoked {it.step} for {it.label}, written by run {it.written_by}: {it.fault}" for it in reruns.revoked
        ]
        lines += [f"Skipped {counted(count, 'step')}: {reason}" for reason, count in reruns.skipped.items()]
        total = counted(reruns.confirmed + len(reruns.revoked), "step")
        lines.append(f"Executed {total} again: {reruns.confirmed:,} gave the cached result")
    if stale:
        command = f"dvc repro --force {' '.join(stale)}"
        lines.append(f"DVC cannot see that outputs were made from revoked results: run `{command}`, then `dvc repro`")
    return "\n".join(lines)
