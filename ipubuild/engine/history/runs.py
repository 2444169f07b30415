"""Reading the past out of the event log: runs, their steps, and their action records."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipubuild.engine.action import Record
from ipubuild.engine.code.fingerprint import Fingerprint
from ipubuild.engine.encoding import DecodeError, decode
from ipubuild.engine.history.log import Event, read_events, run_ids
from ipubuild.engine.store.locks import is_running
from ipubuild.engine.store.objects import MissingObjectError, Store
from ipubuild.support.errors import InputError

USING_EVENTS = ("ran", "reused", "artifact", "validation")
"""The events that count as a use of the objects that they name."""


@dataclass(frozen=True)
class PastRun:
    id: str
    events: list[Event]
    running: bool

    def of_kind(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event["event"] in kinds]

    @property
    def steps(self) -> list[Event]:
        """Those that gave a result."""
        return self.of_kind("ran", "reused")

    @property
    def in_flight(self) -> list[Event]:
        """Those that began, and neither gave a result nor failed."""
        latest = {event["key"]: event for event in self.of_kind("began", "ran", "failed")}
        return [event for event in latest.values() if event["event"] == "began"]

    @property
    def start(self) -> Event:
        return next(iter(self.of_kind("started")), {})

    @property
    def command(self) -> str:
        return str(self.start.get("command", "unknown"))

    @property
    def parameters(self) -> Any:
        return self.start.get("parameters")

    @property
    def outcome(self) -> str:
        ends = [str(event["outcome"]) for event in self.of_kind("finished")]
        return ends[0] if ends else "running" if self.running else "killed"

    @property
    def seconds(self) -> float:
        return float(self.events[-1]["time"] - self.events[0]["time"]) if self.events else 0.0


class History:
    """Opening it writes nothing, and each run is read once."""

    def __init__(self, cache: Path) -> None:
        self.store = Store(cache, create=False)
        self.ids = run_ids(cache)
        self._runs: dict[str, PastRun] = {}
        self._records: dict[str, Record | None] = {}

    def run(self, run_id: str) -> PastRun:
        if run_id not in self._runs:
            running = is_running(self.store.folder, run_id)
            self._runs[run_id] = PastRun(run_id, read_events(self.store.folder, run_id), running)
        return self._runs[run_id]

    def runs(self) -> Iterator[PastRun]:
        """Oldest first."""
        return map(self.run, self.ids)

    def before(self, run: PastRun) -> Iterator[PastRun]:
        """Newest first."""
        return (self.run(run_id) for run_id in reversed(self.ids) if run_id < run.id)

    def events(self, *kinds: str) -> list[Event]:
        """Of all runs, in order of time."""
        return sorted((event for run in self.runs() for event in run.of_kind(*kinds)), key=lambda it: it["time"])

    def find(self, name: str) -> PastRun:
        """By any part of its id that no other has. `last` and `last~N` count back over runs that asked for steps."""
        if relative := re.fullmatch("last(?:~([0-9]{1,9}))?", name):
            count = 0
            for run in map(self.run, reversed(self.ids)):
                if run.of_kind("began", "ran", "reused", "failed"):
                    if count == int(relative[1] or 0):
                        return run
                    count += 1
            raise InputError(f"{self.store.folder}: no run is {name}, of {count} with steps; see `ipubuild log`")
        matches = [it for it in self.ids if it.endswith(f"-{name}")] or [it for it in self.ids if name in it]
        if len(matches) == 1:
            return self.run(matches[0])
        if matches:
            raise InputError(f"{len(matches)} runs match {name!r}; give one of them, such as {', '.join(matches[-3:])}")
        nearest = sorted(self.ids, key=lambda it: (_likeness(name, it), it), reverse=True)[:3]
        remedy = f"the nearest are {', '.join(nearest)}" if nearest else "its log is empty, so build something first"
        raise InputError(f"{self.store.folder}: there is no run {name!r}; {remedy}")

    def record(self, name: str) -> Record | None:
        """An action record, unless it was collected or lost."""
        if name not in self._records:
            try:
                self._records[name] = Record.parse(self.store.get(name))
            except (MissingObjectError, DecodeError):
                self._records[name] = None
        return self._records[name]

    def code(self, record: Record) -> Fingerprint:
        """Empty if it was collected or lost."""
        try:
            return dict(decode(self.store.get(record.code), plain=True))
        except (MissingObjectError, DecodeError):
            return {}

    def objects_of(self, event: Event) -> set[str]:
        """All that an event names, directly or through its action record."""
        named = {event[field] for field in ("record", "result", "object") if field in event}
        record = self.record(event["record"]) if "record" in event else None
        return named | record.objects if record else named

    def needed_by(self, run: PastRun) -> set[str]:
        return set[str]().union(*map(self.objects_of, run.of_kind(*USING_EVENTS)))

    def pinned(self) -> set[str]:
        latest = {event["run"]: event["event"] for event in self.events("pinned", "unpinned")}
        return {run_id for run_id, kind in latest.items() if kind == "pinned"}


def _likeness(name: str, run_id: str) -> float:
    spellings = (run_id, run_id.rpartition("-")[2], run_id[: len(name)])
    return max(difflib.SequenceMatcher(None, name, it).ratio() for it in spellings)
