"""A comparison as a table, for a terminal or as Markdown."""

from collections.abc import Sequence

from ipubuild.support.markdown import escaped, markdown_table
from ipubuild.support.table import table
from ipubuild.tools.archive.comparison import Change, Verdict
from ipubuild.tools.archive.contents import Figure
from ipubuild.tools.archive.differences import Differences

_MAX_TEXT = 34
_MAX_SOURCE_FILES = 20


def differences_text(found: Differences, *, markdown: bool = False) -> str:
    files = found.source[:_MAX_SOURCE_FILES]
    if more := len(found.source) - len(files):
        files.append(f"and {more:,} more, which --json lists")
    parts = [
        _listed("Parameters that differ:", found.parameters, markdown) or "The parameters are the same.",
        _listed("Source files that differ:", files, markdown) or "The source is the same.",
        _listed("Conditions that differ:", found.conditions, markdown),
    ]
    return "\n\n".join(filter(None, parts))


def comparison_text(changes: Sequence[Change], sides: tuple[str, str], *, markdown: bool = False) -> str:
    """Identical figures other than the main ones are left out. Timings are medians."""
    header = ("measurement", "figure", *sides, "change", "verdict")
    rows = [
        (it.measurement, it.figure, _cell(it.before), _cell(it.after), _percent(it), it.verdict)
        for it in changes
        if it.headline or it.verdict is not Verdict.IDENTICAL
    ]
    return markdown_table(header, rows) if markdown else table(header, rows)


def _listed(title: str, lines: Sequence[str], markdown: bool) -> str:
    if not lines:
        return ""
    if markdown:
        return "\n".join([f"{title}\n", *(f"- {escaped(line)}" for line in lines)])
    return table([title], [[f"  {line}"] for line in lines])


def _cell(value: Figure) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return value if len(value) <= _MAX_TEXT else value[: _MAX_TEXT - 3] + "..."
    return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def _percent(change: Change) -> str:
    return f"{change.percent:+.1f}%" if change.percent else ""
