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
        (_row(*it) for it in results),
        key=lambda it: (it["model"], it["cycles"] or it["cycles_with_barrier"] or 0, it["file"]),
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
        differences = [it["difference_percent"][window] for it in members]
        yield {
            "model": model,
            "kernels": kernels or None,
            "window": window,
            "measured_by_peer": by_peer,
            "files": [it["file"] for it in members],
            "least_percent": min(differences),
            "most_percent": max(differences),
        }


def comparison_text(found: dict[str, Any]) -> str:
    rows = {it["file"]: it for it in found["measurements"]}
    parts = [_group_text(group, [rows[it] for it in group["files"]]) for group in found["groups"]]
    if left_out := [it for it in rows.values() if it["reason"]]:
        cells = [
            (it["file"], it["origin"], it["cycles"] or "", it["cycles_with_barrier"] or "", it["reason"])
            for it in left_out
        ]
        parts.append("Not compared\n" + table(("file", "from", "measured", "with barrier", "reason"), cells))
    return "\n\n".join(parts)


def _group_text(group: dict[str, Any], rows: Sequence[dict[str, Any]]) -> str:
    window, kernels = group["window"], f", kernels={group['kernels']}" if group["kernels"] else ""
    whose = "the peer's hardware cycles" if group["measured_by_peer"] else "imported cycles"
    cells = [
        (_described(it), it[window], it["modelled_cycles"], f"{it['difference_percent'][window]:+.1f}%".rjust(10))
        for it in rows
    ]
    extent = " to ".join(dict.fromkeys(f"{group[it]:+.1f}%" for it in ("least_percent", "most_percent")))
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
