"""The commands that read past runs: `log`, `explain` and `replay`. None of them imports the compiler."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.cli.options import RUN_HELP, CacheOption, JsonOption, RemoteOption, RunArgument, history_of
from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.engine.history.runs import History, PastRun
    from ipubuild.engine.remote.shared_cache import Remote


def log(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help=RUN_HELP)] = None,
    diff: Annotated[tuple[str, str] | None, typer.Option(metavar="A B", help="Compare two runs.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run's Chrome trace.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="List the latest N runs, or all with 0.")] = 30,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, show one run's steps with their times, or compare two runs.

    Examples: ipubuild log last --trace trace.json; ipubuild log --diff last~1 last
    """
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.tools.reports.run_difference import difference, difference_text
    from ipubuild.tools.reports.runs import chrome_trace, details_text, run_details, run_summary, runs_text

    if diff and (run or trace):
        raise InputError("--diff takes its two runs and nothing else; leave out RUN and --trace")
    history = history_of(cache)
    if diff:
        found = difference(history, history.find(diff[0]), history.find(diff[1]))
        text = difference_text(found)
    elif run or trace:
        found = run_details(history.find(run or "last"))
        text = details_text(found)
        if trace:
            write_atomically(trace, json.dumps(chrome_trace(found)).encode())
    else:
        found = {"runs": [run_summary(history.run(it)) for it in history.ids[-limit:]], "total": len(history.ids)}
        earlier = len(history.ids) - len(found["runs"])
        text = runs_text(found["runs"]) + f"\n{earlier:,} earlier are not listed; see --limit" * bool(earlier)
    print(json.dumps(found, default=str) if as_json else text)


def explain(
    run: Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)] = "last",
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a run's steps ran, and what reuse saved.

    Example: ipubuild explain last~1
    """
    from ipubuild.tools.reports.explanation import explanation, explanation_text

    history = history_of(cache)
    found = explanation(history, history.find(run))
    print(json.dumps(found) if as_json else explanation_text(found))


def replay(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to restore the files.")],
    cache: CacheOption = None,
    remote: RemoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Restore a past run's artifacts from the cache, without compiling.

    Example: ipubuild replay last~1 --out before
    """
    from ipubuild.engine.remote.shared_cache import Remote
    from ipubuild.engine.store.files import write_atomically

    history = history_of(cache)
    past = history.find(run)
    shared = Remote.chosen(remote, read_only=True)
    files = _artifacts(history, past, shared and shared.patiently())
    for name, data in files.items():
        write_atomically(out / name, data)
    written = [str(out / name) for name in files]
    print(json.dumps({"run": past.id, "files": written}) if as_json else "\n".join(f"Wrote {it}" for it in written))


def _artifacts(history: "History", run: "PastRun", remote: "Remote | None") -> dict[Path, bytes]:
    """By their paths below the folder that held them all, so that no logged path leads out of `--out`."""
    from ipubuild.engine.encoding import decode
    from ipubuild.engine.store.objects import MissingObjectError

    objects = {Path(os.path.normpath(f"/{event['path']}")): event["object"] for event in run.of_kind("artifact")}
    if not objects:
        raise InputError(f"run {run.id} ({run.command}) wrote no artifacts; choose another from `ipubuild log`")
    folder, files = os.path.commonpath([path.parent for path in objects]), {}
    for path, name in objects.items():
        if remote and not history.store.has(name):
            remote.fetch(name, history.store)
        try:
            files[Path(os.path.relpath(path, folder))] = decode(history.store.get(name), plain=True)
        except MissingObjectError:
            raise InputError(
                f"run {run.id}: its {path.name} was collected or damaged; build it again from the commit and the "
                "parameters in `ipubuild log RUN --json`, and keep it with `ipubuild cache pin`"
            ) from None
    return files
