"""What the readers of logs and of CSV share: text as people save it, whole numbers, and models by name."""

import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from bs4 import UnicodeDammit

from ipubuild.driver.settings.params import Override, Settings
from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError
from ipubuild.tools.hardware.measurement import MAX_CYCLES

_MAX_BYTES = 64 << 20
_WHOLE = re.compile(r"([0-9]{1,18}|[1-9][0-9]{0,2}(?:[,_'\u2019\s][0-9]{3}){1,5})(?:[.,]0{1,2})?")


class Subject(NamedTuple):
    """What the command line says was measured."""

    settings: Settings
    model: str | None
    plan: str | None

    def model_settings(self, name: str, changes: dict[str, Any], place: str) -> dict[str, Any]:
        """As a measurement stores them."""
        overrides = [Override(("models", name, key), value, place) for key, value in changes.items()]
        settings = self.settings.overridden(overrides) if overrides else self.settings
        return settings.model(name).model_dump(mode="json", exclude_defaults=True)


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    data = read_bounded(path, _MAX_BYTES, "give a log or a CSV file, with the runs that matter")
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns even of an empty file.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path}: this is not text; unpack it, or save it as CSV in UTF-8")
    return re.sub(r"\r+\n|\r", "\n", text.rstrip("\0\x1a"))


def whole_number(text: str, what: str, place: str) -> int:
    """Thousands may be grouped, but not with full stops: `175.140` could be a fraction."""
    found = _WHOLE.fullmatch(text)
    number = int(re.sub("[^0-9]", "", found[1])) if found else 0
    if not 1 <= number <= MAX_CYCLES:
        raise InputError(f"{place}: {what} is {text[:40]!r}; write a whole number from 1 up in full, such as 175140")
    return number
