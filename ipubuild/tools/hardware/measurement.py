"""A measurement, and the folder that keeps them.

Each is one JSON file: `format`, then the fields of `Measurement`. The file is named after what was measured, so
importing it again finds it there, and two imports at once need no lock.
"""

import enum
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ipubuild.engine.encoding import digest
from ipubuild.engine.store.files import write_atomically
from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError

FORMAT_VERSION = 1
MAX_CYCLES = 10**15
_MAX_BYTES = 64 << 20

Cycles = Annotated[int, Field(ge=1, le=MAX_CYCLES)]


class Origin(enum.StrEnum):
    PEER_LOG = "the peer's log"
    PEER_CSV = "the peer's CSV"
    CSV = "CSV"


class Outcome(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CUT_OFF = "cut off"
    NOT_STATED = "not stated"


class Measurement(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    model: str
    settings: dict[str, Any]
    """The model's kind and what differs from that kind's defaults, so that editing params.yaml cannot change it."""
    plan: str
    """As it was written. Whether it can be forced is decided each time, by the compiler of the day."""
    origin: Origin
    outcome: Outcome = Outcome.NOT_STATED
    cycles: Cycles | None = None
    """From the last tile's start to the end: the peer's `profileSpanCycles`, and what modelled cycles stand for."""
    cycles_with_barrier: Cycles | None = None
    """The `cycles=` of the peer's logs, which includes the wait at the first barrier."""
    notes: dict[str, str] = {}
    """A CSV row's other cells."""
    log: list[str] = []
    """The run's lines up to its verdict, without colour codes."""
    log_tail: list[str] = []
    """What follows the last verdict of a file."""

    @property
    def file_name(self) -> str:
        # A run stays the same run when its profile is supplied later, or when its log file grows.
        identity = self.model_dump(mode="json", exclude={"cycles", "log_tail"} if self.log else set())
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", self.model)[:60]
        return f"{stem}-{digest(json.dumps(identity, sort_keys=True).encode())[:16]}.json"


class Effect(enum.StrEnum):
    ADDED = "added"
    COMPLETED = "completed"
    """A run that was kept without its profile now has it."""
    KNOWN = "known"


def keep(folder: Path, measurements: Sequence[Measurement]) -> Counter[Effect]:
    """Nothing is written unless all of them can be."""
    pending: dict[Path, Measurement] = {}
    effects = Counter[Effect]()
    for new in measurements:
        path = folder / new.file_name
        old = pending.get(path) or (read_measurement(path) if path.exists() else None)
        if old and new.cycles in (None, old.cycles):
            effects[Effect.KNOWN] += 1
        elif old and old.cycles:
            raise InputError(
                f"{path}: this run is kept with {old.cycles:,} cycles, but now comes with {new.cycles:,}; "
                "check which profile is the run's, and delete this file if it is the wrong one"
            )
        else:
            effects[Effect.COMPLETED if old else Effect.ADDED] += 1
            pending[path] = old.model_copy(update={"cycles": new.cycles}) if old else new
    for path, it in pending.items():
        stored = {"format": FORMAT_VERSION, **it.model_dump(mode="json")}
        write_atomically(path, json.dumps(stored, indent=2).encode() + b"\n")
    return effects


def kept(folder: Path) -> dict[str, Measurement]:
    """By file name."""
    return {path.name: read_measurement(path) for path in sorted(folder.glob("[!.]*.json"))}


def read_measurement(path: Path) -> Measurement:
    remedy = "restore the file, or delete it and import it again"
    try:
        stored = json.loads(read_bounded(path, _MAX_BYTES, remedy))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}:{getattr(error, 'lineno', 1)}: this is not JSON, or is cut off; {remedy}") from None
    version = stored.pop("format", None) if isinstance(stored, dict) else None
    if type(version) is not int:
        raise InputError(f"{path}: it has no `format`, so it is no measurement; move it out of this folder")
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: it has format {version}, but this ipubuild reads {FORMAT_VERSION}; upgrade ipubuild")
    try:
        return Measurement.model_validate_json(json.dumps(stored))
    except ValidationError as failure:
        first = failure.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}; {remedy}") from None
