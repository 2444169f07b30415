"""`ipubuild schedule`: replay captured exchange phases through the scheduler."""

from pathlib import Path
from typing import Annotated

import typer

from ipubuild.backend.schedule.effort import Effort
from ipubuild.cli.options import CacheOption


def schedule(
    snapshots: Annotated[
        list[Path],
        typer.Argument(metavar="SNAPSHOT...", help="Snapshots (.json or .json.xz), or folders of them."),
    ],
    phase: Annotated[int | None, typer.Option(metavar="N", help="Only the phase with this number.")] = None,
    warmup: Annotated[int, typer.Option(metavar="N", min=0, help="Untimed runs of each phase.")] = 0,
    iterations: Annotated[int, typer.Option(metavar="N", min=1, help="Timed runs of each phase.")] = 1,
    effort: Annotated[Effort, typer.Option(help="How much the scheduler searches.")] = Effort.DEFAULT,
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

    if generate is not None:
        session.generate_snapshot(snapshots, generate)
    session.replay_snapshots(
        snapshots, session.Options(phase, warmup, iterations, effort, rows, explain), save, against
    )
