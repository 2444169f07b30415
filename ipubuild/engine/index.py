"""The key index, `index.sqlite`: a projection of the event log that answers "has this step run?".

A run applies its own events as it writes them, and is listed as unfinished until it ends. Opening the index
replays only the unfinished runs, so its cost does not grow with the log. An index that is missing or damaged
is rebuilt from every segment. Applying an event twice, or events in any order, gives the same answers.
"""

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from ipubuild.engine.log import Event, read_events, run_ids

_SCHEMA_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS actions (key, result, record, seal, PRIMARY KEY (key, result)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS revoked (key, result, PRIMARY KEY (key, result)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unfinished (run PRIMARY KEY) WITHOUT ROWID;
"""
_LOOK_UP = """
SELECT result, record, seal FROM actions
WHERE key = ?1 AND result NOT IN (SELECT result FROM revoked WHERE key = ?1) ORDER BY result LIMIT 1
"""


class Action(NamedTuple):
    """The digests of an executed step's result and of its action record."""

    result: str
    record: str


class Index:
    """Not thread-safe: a `Run` holds its lock around every call."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._path = cache / "index.sqlite"
        if not self._open():
            self._rebuild()

    def look_up(self, key: str) -> Action | None:
        for result, record, seal in self._execute(_LOOK_UP, key):
            if seal == _seal(key, result, record):
                return Action(result, record)
            self._rebuild(damaged=True)
            return self.look_up(key)
        return None

    def apply(self, run_id: str, event: Event) -> None:
        for statement, *values in _statements(run_id, event):
            self._execute(statement, *values)

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: str) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError:
            self._rebuild(damaged=True)
            return self._database.execute(statement, values).fetchall()

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._path, 60, isolation_level=None, check_same_thread=False)
        self._database.execute("PRAGMA synchronous = OFF")

    def _open(self) -> bool:
        """Connect to a complete index and bring it up to date, if there is one."""
        if not self._path.exists():
            return False
        with contextlib.suppress(sqlite3.DatabaseError):
            self._connect()
            if self._database.execute("PRAGMA user_version").fetchone()[0] == _SCHEMA_VERSION:
                self._replay([run for (run,) in self._database.execute("SELECT run FROM unfinished")])
                return True
        return False

    def _rebuild(self, damaged: bool = False) -> None:
        from filelock import FileLock

        with FileLock(self._cache / "index.lock"):
            if not damaged and self._open():  # Another build made it while this one waited.
                return
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            self._connect()
            self._database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
            self._replay(run_ids(self._cache))
            self._database.execute(f"PRAGMA user_version = {_SCHEMA_VERSION}")

    def _replay(self, runs: Iterable[str]) -> None:
        with self._database:
            self._database.execute("BEGIN")
            for run_id in runs:
                for event in read_events(self._cache, run_id):
                    for statement, *values in _statements(run_id, event):
                        self._database.execute(statement, values)


def _statements(run_id: str, event: Event) -> list[tuple[str, ...]]:
    match event["event"]:
        case "started":
            return [("INSERT OR IGNORE INTO unfinished VALUES (?)", run_id)]
        case "ran":
            row = event["key"], event["result"], event["record"]
            return [("INSERT OR REPLACE INTO actions VALUES (?, ?, ?, ?)", *row, _seal(*row))]
        case "revoked":
            return [("INSERT OR IGNORE INTO revoked VALUES (?, ?)", event["key"], event["result"])]
        case "finished":
            return [("DELETE FROM unfinished WHERE run = ?", run_id)]
    return []


def _seal(*row: str) -> str:
    """SQLite does not notice a flipped byte inside a row."""
    return xxhash.xxh3_64_hexdigest(repr(row).encode())
