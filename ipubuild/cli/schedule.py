"""`ipubuild schedule`: replay captured exchange phases through the scheduler."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.backend.schedule.effort import Effort
from ipubuild.cli.options import CacheOption, history_of
from ipubuild.support.errors import InputError


def schedule(
    snapshots: Annotated[
        list[Path],
        typer.Argument(metavar="SNAPSHOT...", help="Snapshots (.json or .json.xz), or folders of them."),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="RUN", help="Replay exchanges of this build: each SNAPSHOT is a label, such as mlp/0/3."
        ),
    ] = None,
    phase: Annotated[int | None, typer.Option(metavar="N", help="Only the phase with this number.")] = None,
    warmup: Annotated[int, typer.Option(metavar="N", min=0, help="Untimed runs of each phase.")] = 0,
    iterations: Annotated[int, typer.Option(metavar="N", min=1, help="Timed runs of each phase.")] = 1,
    effort: Annotated[
        Effort | None, typer.Option(help="How much the scheduler searches. Default: `default`, or the run's.")
    ] = None,
    rows: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows as JSON.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each critical chain, and where its time went.")
    ] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the results for --against.")] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare with saved results, ipu-stack's, or a folder of either."),
    ] = None,
    generate: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="First create SNAPSHOT, with N random short transfers."),
    ] = None,
    cache: CacheOption = None,
) -> None:
    """Schedule, encode and check the phases of snapshots. Never answers from the cache.

    Example: ipubuild schedule phases.json --effort best --explain
    """
    from ipubuild.tools.schedule import session

    options = session.Options(phase, warmup, iterations, effort or Effort.DEFAULT, rows, explain)
    if run is not None:
        from ipubuild.tools.schedule.from_run import past_effort, past_exchange
        from ipubuild.tools.show.past import PastBuild

        if phase is not None or save or against or generate:
            raise InputError("--run takes none of --phase, --save, --against and --generate; they are for snapshots")
        history = history_of(cache)
        build = PastBuild(history, history.find(run))
        exchanges = [past_exchange(build, str(label)) for label in snapshots]
        session.replay_exchanges(exchanges, dataclasses.replace(options, effort=effort or past_effort(build)))
        return
    if generate is not None:
        session.generate_snapshot(snapshots, generate)
    session.replay_snapshots(snapshots, options, save, against)
