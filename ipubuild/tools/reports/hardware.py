"""Modelled against measured cycles, as data and as tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ipubuild.support.table import table
from ipubuild.support.text import printable
from ipubuild.support.units import counted
from ipubuild.tools.hardware.forcing import parse_plan
from ipubuild.tools.hardware.measurement import Measurement, Origin

_WINDOWS = {
    "cycles": "from the last tile's start, as modelled cycles are",
    "cycles_with_barrier": "with the wait at the first barrier, which modelled cycles leave out",
}
"""A measurement's two counts, which are never mixed."""


class Modelled(NamedTuple):
    """What came of building a measurement's plan."""

    modelled_cycles: int | None = None
    package: str | None = None
    searched: tuple[str, ...] = ()
    """The operators whose grids the plan left to the search."""
    reason: str | None = None
    """Why it was not built."""


def comparison(results: Iterable[tuple[str, Measurement, Modelled]]) -> dict[str, Any]:
    """Each result starts with the measurement's file name."""
    rows = sorted(
        (_row(*result) for result in results),
        key=lambda row: (row["model"], row["cycles"] or row["cycles_with_barrier"] or 0, row["file"]),
    )
    return {"measurements": rows, "groups": list(_groups(rows))}


def _row(file: str, measurement: Measurement, built: Modelled) -> dict[str, Any]:
    row = {"file": file, **measurement.model_dump(mode="json", exclude={"log", "log_tail"}), **built._asdict()}
    differences = {
        window: round(100 * (built.modelled_cycles / row[window] - 1), 2)
        for window in _WINDOWS
        if built.modelled_cycles and row[window]
    }
    return row | {"kernels": parse_plan(measurement.plan).kernels, "difference_percent": differences}


def _groups(rows: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Measurements that can be judged together."""
    groups: dict[tuple[str, str, str, bool], list[dict[str, Any]]] = {}
    for row in rows:
        for window in row["difference_percent"]:
            key = window, row["model"], row["kernels"] or "", row["origin"] != Origin.CSV
            groups.setdefault(key, []).append(row)
    for (window, model, kernels, by_peer), members in sorted(groups.items()):
        differences = [row["difference_percent"][window] for row in members]
        yield {
            "model": model,
            "kernels": kernels or None,
            "window": window,
            "measured_by_peer": by_peer,
            "files": [row["file"] for row in members],
            "least_percent": min(differences),
            "most_percent": max(differences),
        }


def comparison_text(found: dict[str, Any]) -> str:
    rows = {row["file"]: row for row in found["measurements"]}
    parts = [_group_text(group, [rows[file] for file in group["files"]]) for group in found["groups"]]
    if left_out := [row for row in rows.values() if row["reason"]]:
        cells = [
            (row["file"], row["origin"], row["cycles"] or "", row["cycles_with_barrier"] or "", row["reason"])
            for row in left_out
        ]
        parts.append("Not compared\n" + table(("file", "from", "measured", "with barrier", "reason"), cells))
    return "\n\n".join(parts)


def _group_text(group: dict[str, Any], rows: Sequence[dict[str, Any]]) -> str:
    window, kernels = group["window"], f", kernels={group['kernels']}" if group["kernels"] else ""
    whose = "the peer's hardware cycles" if group["measured_by_peer"] else "imported cycles"
    cells = [
        (_described(row), row[window], row["modelled_cycles"], f"{row['difference_percent'][window]:+.1f}%".rjust(10))
        for row in rows
    ]
    extent = " to ".join(dict.fromkeys(f"{group[key]:+.1f}%" for key in ("least_percent", "most_percent")))
    return "\n".join(
        [
            printable(f"{group['model']}{kernels}: {whose}, counted {_WINDOWS[window]}"),
            table(("plan", "measured", "modelled", "difference"), cells),
            f"Modelled cycles differ by {extent} in {counted(len(rows), 'measurement')}",
        ]
    )


def _described(row: dict[str, Any]) -> str:
    remarks = [f"{key} {value}" for key, value in row["settings"].items() if key != "kind"]
    remarks += [f"{name} searched" for name in row["searched"]]
    return f"{parse_plan(row['plan'])}" + f" ({', '.join(remarks)})" * bool(remarks)
