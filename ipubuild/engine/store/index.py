"""The key index, `index.sqlite`: a projection of the event log that answers "has this step run?".

SQLite notices no flipped byte inside a row, and with a row per key, damage would pass for a miss or lift a
revocation. So keys are spread over a fixed number of rows, which all exist and each carry a checksum: even
"no" is a checked answer. An index that fails in any way is rebuilt from the log.

A run applies its events as it writes them. Opening the index replays only the runs that died holding a lease,
so its cost does not grow with the log. Applying an event twice, or events in any order, gives the same answers.
"""

import contextlib
import enum
import errno
import sqlite3
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import xxhash

from ipubuild.engine.history.log import RUN_ID, Event, read_events, run_ids, segment_path
from ipubuild.engine.store.files import partial_name
from ipubuild.engine.store.locks import is_running, lease_path, leases, locked

T = TypeVar("T")

_BUCKETS = 1024
_ENTRY = struct.Struct("16s16s16sB")
"""Key, result, action record and `_Kind`. A bucket is its entries, sorted."""
_DAMAGE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
"""What SQLite raises on a damaged file."""


class _Kind(enum.IntEnum):
    RAN = 0
    FETCHED = 1
    REVOKED = 2


class Action(NamedTuple):
    """The digests of an executed step's result and of its action record."""

    result: str
    record: str
    fetched: bool
    """The record came from a shared cache, where the result stays until it is needed."""


class Known(NamedTuple):
    """What the log says about one key."""

    actions: list[Action]
    revoked: set[str]


class Index:
    """Not thread-safe: a `Run` holds its lock around every call."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._path = cache.absolute() / "index.sqlite"
        self._connection: sqlite3.Connection | None = None

    def catch_up(self) -> None:
        """Apply what runs that died had logged, and release their leases."""
        for run_id in filter(RUN_ID.fullmatch, leases(self._cache)):
            # A lease is locked before its segment is made, so one without a segment may be just starting.
            if segment_path(self._cache, run_id).exists() and not is_running(self._cache, run_id):
                self.apply(read_events(self._cache, run_id))
                lease_path(self._cache, run_id).unlink(missing_ok=True)

    def look_up(self, key: str) -> Known:
        wanted = bytes.fromhex(key)
        bucket = self._surely(lambda database: _read(database, _bucket_of(wanted)))
        found, at = [], bucket.find(wanted)
        while at >= 0:
            if at % _ENTRY.size == 0:
                _, result, record, kind = _ENTRY.unpack_from(bucket, at)
                found.append((result.hex(), record.hex(), kind))
            at = bucket.find(wanted, at + 1)
        revoked = {result for result, _, kind in found if kind == _Kind.REVOKED}
        actions = [Action(result, record, kind == _Kind.FETCHED) for result, record, kind in found]
        return Known([it for it in actions if it.result not in revoked], revoked)

    def apply(self, events: Iterable[Event]) -> None:
        if added := _entries(events):
            self._surely(lambda database: _add(database, added))

    def rebuild(self) -> None:
        with locked(self._cache / "index.lock"):
            self._rebuild()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _surely(self, use: Callable[[sqlite3.Connection], T]) -> T:
        with contextlib.suppress(*_DAMAGE):
            return use(self._database())
        with locked(self._cache / "index.lock"):
            self.close()
            with contextlib.suppress(*_DAMAGE):  # Another run may have replaced the file.
                return use(self._database())
            try:
                self._rebuild()
                return use(self._database())
            except sqlite3.Error as error:
                raise OSError(errno.EIO, str(error), str(self._path)) from None

    def _database(self) -> sqlite3.Connection:
        self._connection = self._connection or _connect(self._path, "rw")
        return self._connection

    def _rebuild(self) -> None:
        """The old file goes before the log is read. SQLite then refuses writes to it, so that none is lost."""
        self.close()
        for suffix in ("", "-journal"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        entries = _entries(event for run_id in run_ids(self._cache) for event in read_events(self._cache, run_id))
        partial = self._path.with_name(partial_name())
        try:
            with contextlib.closing(_connect(partial, "rwc")) as database:
                database.executescript(
                    "PRAGMA journal_mode = OFF; BEGIN; CREATE TABLE buckets (id INTEGER PRIMARY KEY, entries, seal)"
                )
                rows = (_row(number, entries[number]) for number in range(_BUCKETS))
                database.executemany("INSERT INTO buckets VALUES (?, ?, ?)", rows)
                database.commit()
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    database = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}", 60, isolation_level=None, check_same_thread=False, uri=True
    )
    database.execute("PRAGMA synchronous = OFF")
    return database


def _entries(events: Iterable[Event]) -> dict[int, set[bytes]]:
    buckets: dict[int, set[bytes]] = defaultdict(set)
    for event in events:
        if (kind := _kind(event)) is not None:
            key, result, record = (bytes.fromhex(event.get(name, "")) for name in ("key", "result", "record"))
            buckets[_bucket_of(key)].add(_ENTRY.pack(key, result, record, kind))
    return buckets


def _kind(event: Event) -> _Kind | None:
    if event["event"] == "reused":
        return _Kind.FETCHED if "remote" in event else None
    return {"ran": _Kind.RAN, "revoked": _Kind.REVOKED}.get(event["event"])


def _bucket_of(key: bytes) -> int:
    return int.from_bytes(key[:2]) % _BUCKETS


def _read(database: sqlite3.Connection, number: int) -> bytes:
    rows = database.execute("SELECT entries, seal FROM buckets WHERE id = ?", (number,)).fetchall()
    entries, seal = rows[0] if rows else (None, None)
    if not isinstance(entries, bytes) or seal != xxhash.xxh3_64_digest(entries, number):
        raise sqlite3.DatabaseError(f"bucket {number} is damaged")
    return entries


def _add(database: sqlite3.Connection, added: dict[int, set[bytes]]) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        for number, entries in added.items():
            bucket = _read(database, number)
            held = {bucket[at : at + _ENTRY.size] for at in range(0, len(bucket), _ENTRY.size)}
            database.execute("REPLACE INTO buckets VALUES (?, ?, ?)", _row(number, held | entries))


def _row(number: int, entries: set[bytes]) -> tuple[int, bytes, bytes]:
    bucket = b"".join(sorted(entries))
    return number, bucket, xxhash.xxh3_64_digest(bucket, number)
