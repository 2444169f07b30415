"""A run's steps by layer: live on a terminal, a line per layer elsewhere, and its figures at the end."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ipubuild.engine.run import Run, Tally
from ipubuild.support.table import table


def step_counts(run: Run, layers: Sequence[str]) -> dict[str, dict[str, int]]:
    return {layer: {"ran": tally.ran, "reused": tally.reused} for layer, tally in _tallies(run, layers)}


def step_table(run: Run, layers: Sequence[str]) -> str:
    """Seconds are summed over steps, which may have run at the same time."""
    rows = [
        (layer, tally.ran, tally.reused, tally.seconds)
        for layer, tally in _tallies(run, layers)
        if tally.ran + tally.reused
    ]
    return table(("layer", "ran", "reused", "seconds"), rows)


def figures_text(metrics: dict[str, Any]) -> str:
    cycles, batches = metrics["cycles"], metrics["host_batches"]
    moved = {
        name: f"{size:,} bytes in {batches[name]:,} batch{'es' * (batches[name] != 1)}"
        for name, size in metrics["host_bytes"].items()
    }
    return (
        f"Modelled cycles: {cycles['total']:,} (compute {cycles['compute']:,}, exchange {cycles['exchange']:,})\n"
        f"Host transfers, not in the cycles: each call takes {moved['inputs']} and gives {moved['outputs']}; "
        f"the weights are {moved['weights']}\n"
        f"Peak tile memory: {metrics['peak_tile_bytes']:,} bytes with code and rows, on {metrics['tiles']:,} tiles"
    )


@contextlib.contextmanager
def progress(run: Run, layers: Sequence[str], *, live: bool = True) -> Iterator[Callable[[str], None]]:
    """Shows progress on standard error. Call what it gives with each layer that is done.

    Without `live` it never redraws the terminal, which would write over a debugger's prompt.
    """

    def line(layer: str) -> None:
        tally = run.tallies.get(layer, Tally())
        print(f"{layer}: {tally.ran} ran, {tally.reused} reused", file=sys.stderr, flush=True)

    if not (live and sys.stderr.isatty()):
        yield line
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.table import Table

    spinner, done = Spinner("dots", style="cyan"), set[str]()

    def view() -> Table:
        grid = Table.grid(padding=(0, 2))
        for layer, tally in _tallies(run, layers):
            mark = spinner if tally.running else "[green]done" if layer in done else ""
            started = tally.running + tally.ran + tally.reused
            grid.add_row(
                layer,
                f"{tally.ran} ran, {tally.reused} reused" if started else "",
                mark,
                style="" if started else "dim",
            )
        return grid

    with Live(console=Console(stderr=True), transient=True, get_renderable=view, redirect_stdout=False):
        yield done.add


def _tallies(run: Run, layers: Sequence[str]) -> list[tuple[str, Tally]]:
    return [(str(layer), run.tallies.get(layer, Tally())) for layer in layers]
