"""Plain-text tables, the same on a terminal and in a log."""

from collections.abc import Iterable, Sequence

from ipubuild.support.text import printable


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers are grouped in thousands, and their columns are aligned to the right."""
    body = list(rows)
    numeric = [any(isinstance(row[column], int | float) for row in body) for column in range(len(header))]
    cells = [[_cell(value) for value in row] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return printable(str(value))
