"""Checking a cache: that its files are what was written, and that its results are what the steps give."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ipubuild.engine.action import Call, Record
from ipubuild.engine.encoding import DecodeError, Ref, decode
from ipubuild.engine.history.journal import Journal
from ipubuild.engine.history.log import Event, read_segment
from ipubuild.engine.history.runs import History
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.step import find_step
from ipubuild.engine.store.objects import MissingObjectError, Store
from ipubuild.support.errors import ChangedFileError


class Damage(NamedTuple):
    """What no earlier check has reported."""

    objects_checked: int
    damaged_objects: list[str]
    missing_objects: list[str]
    damaged_segments: dict[str, int]
    """Unreadable bytes, by run."""

    @property
    def found(self) -> bool:
        return bool(self.damaged_objects or self.missing_objects or self.damaged_segments)


class Revocation(NamedTuple):
    step: str
    label: str
    fault: str
    written_by: str
    key: str
    result: str


@dataclass
class Reruns:
    confirmed: int = 0
    revoked: list[Revocation] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason."""


def find_damage(history: History, journal: Journal) -> Damage:
    """Read every object and record. Damaged objects are set aside, and the index is made anew from the log."""
    store = history.store
    with store.in_use():
        present = sorted(store.objects())
        damaged = [name for name in present if not _is_intact(store, name)]
        missing = [name for name in sorted(_expected(history) - set(damaged)) if not store.has(name)]
    reported = {run: size for event in history.events("lost") for run, size in event["segments"].items()}
    unreadable = {it.id: read_segment(store.folder, it.id).unreadable_bytes for it in history.runs() if not it.running}
    segments = {run: size for run, size in unreadable.items() if size not in (0, reported.get(run))}
    damage = Damage(len(present), damaged, missing, segments)
    if damage.found:
        journal.record("lost", objects=damaged + missing, segments=segments)
    journal.rebuild_index()
    return damage


def _is_intact(store: Store, name: str) -> bool:
    with contextlib.suppress(MissingObjectError):
        store.get(name)
        return True
    return False


def _expected(history: History) -> set[str]:
    """The objects that runs wrote, less those that were since collected or reported lost."""
    expected: set[str] = set()
    for event in history.events("ran", "artifact", "validation", "collected", "lost"):
        if event["event"] in ("collected", "lost"):
            expected.difference_update(event["objects"])
        else:
            expected |= history.objects_of(event)
    return expected


def rerun(history: History, journal: Journal, steps: Iterable[Event], remote: Remote | None) -> Reruns:
    """Execute the logged steps again, and revoke each result that comes out differently. A failure proves nothing."""
    found, remote = Reruns(), remote and remote.patiently()
    for event in {(it["key"], it["result"]): it for it in steps}.values():
        if event["result"] in journal.look_up(event["key"]).revoked:
            if remote:
                remote.revoke(event["key"], event["result"])
            continue
        try:
            record, fault = _judge(history, event, remote)
        except _CannotRerunError as reason:
            found.skipped[str(reason)] += 1
            continue
        if fault is None:
            found.confirmed += 1
            continue
        journal.record("revoked", key=record.key, result=record.result)
        if remote:
            remote.revoke(record.key, record.result)
        found.revoked.append(Revocation(record.step, record.label, fault, record.run, record.key, record.result))
    return found


class _CannotRerunError(Exception):
    pass


def _judge(history: History, event: Event, remote: Remote | None) -> tuple[Record, str | None]:
    """A step's record, and what is wrong with its result."""
    if (record := history.record(event["record"])) is None:
        raise _CannotRerunError("their records are no longer in the cache")
    if (step := find_step(record.step)) is None:
        raise _CannotRerunError("their steps are not loaded (see --import)")
    if (call := Call.again(step, record.inputs)).key != record.key:
        raise _CannotRerunError("their code has changed")

    def load(ref: Ref[Any]) -> Any:
        if remote and not history.store.has(ref.digest):
            remote.fetch(ref.digest, history.store)
        try:
            return decode(history.store.get(ref.digest))
        except (MissingObjectError, DecodeError):
            raise _CannotRerunError("their arguments are no longer in the cache") from None

    def result() -> str:
        try:
            values, _ = call.gather(load)
            made, _ = call.perform(values)
        except _CannotRerunError:
            raise
        except ChangedFileError:
            raise _CannotRerunError("the files that they read have changed") from None
        except Exception as error:
            raise _CannotRerunError(f"{record.step} now fails with {type(error).__name__}: {error}") from None
        return made.digest

    if (first := result()) == record.result:
        return record, None
    try:
        if first == result():
            return record, "the cached result is wrong: two more runs agree on another"
    except _CannotRerunError:
        return record, "one more run gave another result, and a second could not finish"
    return record, "the step is nondeterministic: two more runs disagree with each other"
