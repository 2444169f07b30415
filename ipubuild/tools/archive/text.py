"""A comparison as a table, for a terminal or as Markdown."""

from collections.abc import Sequence

from ipubuild.support.markdown import escaped, markdown_table
from ipubuild.support.table import table
from ipubuild.tools.archive.comparison import Change, Verdict
from ipubuild.tools.archive.contents import Figure

_MAX_TEXT = 34


def comparison_text(
    changes: Sequence[Change], conditions: Sequence[str], sides: tuple[str, str], *, markdown: bool = False
) -> str:
    """Identical figures other than the main ones are left out. Timings are medians."""
    header = ("measurement", "figure", *sides, "change", "verdict")
    rows = [
        (it.measurement, it.figure, _cell(it.before), _cell(it.after), _percent(it), it.verdict)
        for it in changes
        if it.headline or it.verdict is not Verdict.IDENTICAL
    ]
    parts = [markdown_table(header, rows) if markdown else table(header, rows)]
    if conditions and markdown:
        parts.append("\n".join(["Conditions that differ:\n", *(f"- {escaped(it)}" for it in conditions)]))
    elif conditions:
        parts.append(table(["Conditions that differ:"], [[f"  {it}"] for it in conditions]))
    return "\n\n".join(parts)


def _cell(value: Figure) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return value if len(value) <= _MAX_TEXT else value[: _MAX_TEXT - 3] + "..."
    return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def _percent(change: Change) -> str:
    return f"{change.percent:+.1f}%" if change.percent else ""
