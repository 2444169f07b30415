"""A sweep's points, ranked, as a table and as CSV."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ipubuild.support.table import table
from ipubuild.support.text import csv_bytes

_COLUMNS = {
    "cycles": "modelled cycles",
    "peak_tile_bytes": "peak tile bytes",
    "seconds": "seconds",
    "steps_ran": "ran",
    "steps_shared": "shared",
    "run": "run",
    "outcome": "outcome",
    "reason": "",
}


class Outcome(enum.StrEnum):
    BUILT = "built"
    REFUSED = "refused"
    """The values are invalid, or the model does not fit."""
    MISCOMPILED = "MISCOMPILED"
    CRASHED = "CRASHED"


@dataclass
class Point:
    values: dict[str, str] = field(default_factory=dict)
    """By swept key, as it was written."""
    cycles: int | None = None
    compute_cycles: int | None = None
    exchange_cycles: int | None = None
    peak_tile_bytes: int | None = None
    seconds: float | None = None
    steps_ran: int | None = None
    steps_shared: int | None = None
    digest: str | None = None
    run: str | None = None
    reason: str | None = None
    """Why it could not be built."""
    outcome: Outcome = Outcome.BUILT


def ranked(points: Iterable[Point]) -> list[dict[str, Any]]:
    """Fewest cycles first, then least memory. Points that could not be built come last, with no rank."""
    ordered = sorted(points, key=lambda point: (point.cycles is None, point.cycles or 0, point.peak_tile_bytes or 0))
    return [{"rank": None if point.cycles is None else rank, **asdict(point)} for rank, point in enumerate(ordered, 1)]


def sweep_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    flat = [{"rank": row["rank"], **row["values"], **{key: row[key] for key in row if key != "values"}} for row in rows]
    return csv_bytes(flat[0], ([row[key] for key in flat[0]] for row in flat))


def sweep_text(rows: Sequence[dict[str, Any]]) -> str:
    shown = [row | {"run": row["run"] and row["run"].split("-")[-1]} for row in rows]
    cells = [(row["rank"], *row["values"].values(), *(row[key] for key in _COLUMNS)) for row in shown]
    header = ("rank", *rows[0]["values"], *_COLUMNS.values())
    return table(header, [["" if cell is None else cell for cell in row] for row in cells])
