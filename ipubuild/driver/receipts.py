"""Repeating a build when nothing at all has changed, without reading the parameters or importing the compiler.

A receipt lists a build's steps and its figures, with a digest of all that decided them: the compiler's source, the
libraries, the parameters, the plan file and the command line. It lies in the per-user folder. It is only a short cut:
each of its steps is still looked up and logged, and if one is gone or revoked the build takes the usual way.

There is no receipt for a model that reads files, or with `--until`, `--check`, `--snapshot`, a shared cache or a
cluster.
"""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ipubuild.driver import installation
from ipubuild.engine.code import memo
from ipubuild.engine.encoding import digest
from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError

_MAX_FILE_BYTES = 16 << 20


class Receipt(NamedTuple):
    parameters: dict[str, Any]
    """For the log."""
    steps: list[dict[str, str]]
    file: str
    """The object that holds the package."""
    digest: str
    metrics: dict[str, Any]
    plan: str
    finalists: list[dict[str, Any]]


class ReceiptBook:
    """The latest receipt of one command line with one cache."""

    def __init__(self, cache: Path, arguments: Sequence[object], files: Sequence[Path | None]) -> None:
        self._name = f"receipts/{digest(repr((cache.absolute(), Path.cwd(), arguments, files)).encode())}"
        self._files = list(filter(None, files))
        # A process that has loaded the compiler may have changed it in memory, and has little left to save.
        self._inputs = None if "ipubuild.driver.pipeline" in sys.modules else self._digest_of_inputs()

    def recall(self) -> Receipt | None:
        inputs, _, text = (memo.recall(self._name) or b"").partition(b" ")
        return Receipt(*json.loads(text)) if inputs.decode() == self._inputs else None

    def remember(self, receipt: Receipt) -> None:
        """Unless a file was saved meanwhile: the build may have read either version."""
        if self._inputs and self._inputs == self._digest_of_inputs():
            memo.remember(self._name, f"{self._inputs} {json.dumps(receipt)}".encode())

    def _digest_of_inputs(self) -> str | None:
        """None if a file cannot be read twice, as a pipe cannot, or not at all."""
        if not all(path.is_file() for path in self._files):
            return None
        try:
            texts = [read_bounded(path, _MAX_FILE_BYTES, "give a smaller one") for path in self._files]
        except (InputError, OSError):
            return None
        return digest(repr((installation.source_digest(), sys.version, _libraries(), texts)).encode())


def _libraries() -> list[tuple[str, int]]:
    """Every installed distribution, and when it was installed."""
    found = []
    for folder in sys.path:
        with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as entries:
            found += sorted((entry.name, entry.stat().st_mtime_ns) for entry in entries if entry.name.endswith("-info"))
    return found
