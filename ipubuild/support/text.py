"""Names come from models and files that anybody may have written. These keep them text wherever they are shown."""

import csv
import io
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: controls, line breaks and direction marks are spelt as in Python."""
    return text if text.isprintable() else "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)


def printable_lines(text: str) -> str:
    """The same for a message whose line breaks are its own."""
    return "\n".join(map(printable, text.split("\n")))


def csv_bytes(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(map(_csv_cell, row) for row in (header, *rows))
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    """A value that no spreadsheet takes for a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text) else text
