"""What `show` prints is a list of tables. Here they become text, JSON, or the difference between two such lists."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipubuild.support.table import table
from ipubuild.support.text import printable

SHOWN_ROWS = 24
"""Of a long table, without `--all`."""
_MOST_ROWS_TO_ALIGN = 3000
"""Longer tables are compared as sets of rows, since aligning them can take quadratic time."""

Row = tuple[Any, ...]
Facts = dict[str, Any]


class Table(NamedTuple):
    title: str
    columns: Mapping[str, Any]
    """A list or an array for each heading. In text, those whose heading ends in `address` are hexadecimal."""
    long: bool = False
    """Whether it has a row for each tile, call or transfer."""

    @classmethod
    def of(cls, title: str, rows: Sequence[Facts]) -> "Table":
        headings = dict.fromkeys(heading for row in rows for heading in row)
        return cls(title, {heading: [row.get(heading) for row in rows] for heading in headings})

    @property
    def length(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def rows(self, most: int | None = None) -> list[Row]:
        columns = (column[:most] for column in self.columns.values())
        return list(zip(*(part.tolist() if isinstance(part, np.ndarray) else part for part in columns), strict=True))


Report = list[Table]


def report_text(report: Report, *, whole: bool) -> str:
    parts = []
    for part in (part for part in report if part.length):
        rows = part.rows(SHOWN_ROWS if part.long and not whole else None)
        lines = [printable(part.title), _text(list(part.columns), rows)]
        if hidden := part.length - len(rows):
            lines.append(f"... and {hidden:,} more; --all shows them")
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def report_json(report: Report) -> list[dict[str, Any]]:
    return [
        {"title": part.title, "rows": [dict(zip(part.columns, row, strict=True)) for row in part.rows()]}
        for part in report
        if part.length
    ]


def difference(old: Report, new: Report) -> Report:
    """The rows that went, marked `-`, and those that came, marked `+`. Tables are matched by their titles."""
    before, after, found = dict(_by_title(old)), dict(_by_title(new)), []
    for key in after | before:
        sides = [side.get(key, Table(key[0], {})) for side in (before, after)]
        headings = list(dict.fromkeys([*sides[1].columns, *sides[0].columns]))
        was, now = (_widened(side, headings).rows() for side in sides)
        if was != now:
            columns = zip(*_changes(was, now), strict=True)
            long = any(side.long for side in sides)
            found.append(Table(key[0], dict(zip(["change", *headings], columns, strict=False)), long))
    return found


def _by_title(report: Report) -> Iterator[tuple[tuple[str, int], Table]]:
    seen: Counter[str] = Counter()
    for part in report:
        seen[part.title] += 1
        yield (part.title, seen[part.title]), part


def _widened(part: Table, headings: list[str]) -> Table:
    return part._replace(columns={heading: part.columns.get(heading, [None] * part.length) for heading in headings})


def _changes(was: list[Row], now: list[Row]) -> Iterator[Row]:
    """A row that changed comes just after what it was."""
    if max(len(was), len(now)) > _MOST_ROWS_TO_ALIGN:
        old, new = set(was), set(now)
        gone = [(index, "-", row) for index, row in enumerate(was) if row not in new]
        come = [(index, "+", row) for index, row in enumerate(now) if row not in old]
        yield from ((mark, *row) for _, mark, row in sorted(gone + come, key=lambda change: change[0]))
        return
    for kind, first, end, new_first, new_end in difflib.SequenceMatcher(None, was, now).get_opcodes():
        for offset in range(max(end - first, new_end - new_first) * (kind != "equal")):
            yield from [("-", *was[first + offset])] if first + offset < end else []
            yield from [("+", *now[new_first + offset])] if new_first + offset < new_end else []


def _text(headings: list[str], rows: Iterable[Row]) -> str:
    in_hex = [heading.endswith("address") for heading in headings]
    return table(headings, [list(map(_cell, row, in_hex)) for row in rows])


def _cell(value: Any, in_hex: bool) -> Any:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:#x}" if in_hex else value
