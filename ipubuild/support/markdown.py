"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from ipubuild.support.text import printable

_FIGURE = re.compile(r"[-+]?\d[\d,.]*( ?(%|s|ms|[KMG]iB))?")


class Markup(str):
    """A cell that is Markdown already. Any other is shown as the text that it is."""


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns of figures are aligned to the right."""
    titles, *body = ([escaped(cell) for cell in row] for row in (header, *rows))
    sides = ["right" if any(map(_FIGURE.fullmatch, cells)) else "left" for cells in zip(*body, strict=True)]
    return str(tabulate(body, titles, tablefmt="pipe", colalign=sides, disable_numparse=True))


def escaped(text: str) -> str:
    if isinstance(text, Markup):
        return text
    return re.sub(r"([\\`*_\[\]<>|&~!])", r"\\\1", printable(text))
