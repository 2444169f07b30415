"""Measurements as CSV: the columns `model,plan,cycles`, or the peer's table of its own."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import clevercsv

from ipubuild.driver.settings.schema import KINDS
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.tools.hardware.measurement import Measurement, Origin
from ipubuild.tools.hardware.reading import Subject, whole_number

_PEER_COLUMNS = {"workload": "model", "hardware_cycles": "cycles"}
_COUNTS = frozenset(
    name for kind in KINDS.values() for name, field in kind.model_fields.items() if field.annotation is int
)
"""Columns that change a setting of the row's model, as `precision` does."""
_DELIMITERS = ",;\t|"
_CYCLES_HEADING = re.compile(
    rf'(^|[{_DELIMITERS}])[\ufeff "\xa0]*(hardware[ \xa0_-]+)?cycles[ "\xa0]*($|[{_DELIMITERS}])', re.IGNORECASE
)
_SAMPLE_CHARACTERS = 10_000
_MOST_TITLE_LINES = 20


def is_sheet(text: str) -> bool:
    return _lines_before_headings(text) is not None


def read_sheet(path: Path, text: str, subject: Subject) -> list[Measurement]:
    skipped = _lines_before_headings(text)
    assert skipped is not None, "is_sheet comes first"
    sample = "\n".join(text.split("\n")[skipped:])[:_SAMPLE_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, list(_DELIMITERS))
    delimiter = (dialect and dialect.delimiter) or ","  # A single column has none.
    rows = _rows(path, text, skipped, delimiter)
    place, titles = next(rows)
    written = list(map(_column, titles))
    from_peer = _PEER_COLUMNS.keys() <= set(written)
    columns = [_PEER_COLUMNS.get(it, it) for it in written]
    if twice := next((it for it in columns if it and columns.count(it) > 1), None):
        raise InputError(f"{place}: two columns give the {twice}; remove or rename one")
    found = []
    for place, cells in rows:
        if list(map(_column, cells)) == written:
            continue  # Two files, one after the other.
        if stray := next((it for at, it in enumerate(cells) if it and not any(columns[at : at + 1])), None):
            raise InputError(
                f"{place}: {stray[:40]!r} is under no heading; name its column, or quote a cell with {delimiter!r}"
            )
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        found.append(_measurement(row, place, subject, from_peer))
    if not found:
        raise InputError(f"{path}: there is no row under the headings; add one for each measurement")
    return found


def _column(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", title.strip("\ufeff \t\xa0").lower())


def _lines_before_headings(text: str) -> int | None:
    lines = text.split("\n")[:_MOST_TITLE_LINES]
    return next((skipped for skipped, line in enumerate(lines) if _CYCLES_HEADING.search(line)), None)


def _rows(path: Path, text: str, skipped: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each row that is not blank or a comment, with its place."""
    body = io.StringIO("\n".join(line.rstrip(" ") for line in text.split("\n")[skipped:]))
    reader, line = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True), skipped + 1
    try:
        for row in reader:
            cells = [" ".join(it.split()) for it in row]
            if any(cells) and not (cells[0].startswith("#") and line > skipped + 1):
                yield f"{path}:{line}", cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}; check this row's quotes") from None


def _measurement(row: dict[str, str], place: str, subject: Subject, from_peer: bool) -> Measurement:
    """Takes the cells that it understands out of `row`, and keeps the rest as notes."""
    model, plan = row.pop("model", subject.model), row.pop("plan", subject.plan)
    if model is None or plan is None:
        missing = "model" if model is None else "plan"
        raise InputError(f"{place}: the row has no {missing}; give it one under `{missing}`, or give --{missing}")
    cycles = whole_number(row.pop("cycles", ""), "cycles", place)
    changes: dict[str, Any] = {
        it: whole_number(row.pop(it), it, place) for it in sorted(_COUNTS - {"seed"}) if it in row
    }
    if "precision" in row:
        changes["precision"] = row.pop("precision")
    if from_peer:
        settings = _peer_workload(model) | changes
    elif model in subject.settings.models:
        settings = subject.model_settings(model, changes, place)
    else:
        raise InputError(f"{place}: there is no model {model!r}; {suggestion(model, subject.settings.models)}")
    origin = Origin.PEER_CSV if from_peer else Origin.CSV
    return Measurement(
        model=model, settings=settings, plan=" ".join(plan.split()), origin=origin, cycles=cycles, notes=row
    )


def _peer_workload(name: str) -> dict[str, Any]:
    """The peer's workloads are the built-in models, whatever params.yaml says. `vit27` is `vit` with 27 layers."""
    layers = re.fullmatch("vit([0-9]{1,6})", name.lower())
    return {"kind": "vit", "layers": int(layers[1])} if layers else {"kind": name.lower()}
