"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence

from ipubuild.support.text import printable

_FIGURE = re.compile(r"[-+]?\d[\d,.]*( ?(%|s|ms|[KMG]iB))?")


class Markup(str):
    """A cell that is Markdown already. Any other is shown as the text that it is."""


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns of figures are aligned to the right."""
    body = list(rows)
    rule = ["---:" if any(map(_FIGURE.fullmatch, cells)) else "---" for _, *cells in zip(header, *body, strict=True)]
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (header, *body)]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]])


def escaped(text: str) -> str:
    if isinstance(text, Markup):
        return text
    return re.sub(r"([\\`*_\[\]<>|&~!])", r"\\\1", printable(text))
