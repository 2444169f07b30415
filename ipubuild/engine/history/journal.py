"""One run's writing to the event log, with the lease that shows it is alive and the index that follows it."""

import contextlib
import functools
import subprocess
import threading
import time
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from ipubuild.engine.encoding import decode, encode
from ipubuild.engine.history.log import Segment, new_run_id
from ipubuild.engine.store.index import Index, Known
from ipubuild.engine.store.locks import lease_path, locked
from ipubuild.engine.store.objects import Store


class StoppedError(Exception):
    """The run ended while a thread still had steps to ask for."""


class Journal:
    """Use as a context manager, from any number of threads."""

    def __init__(self, store: Store, command: str, parameters: Any = None, **details: Any) -> None:
        store.require_writable()
        self.id = new_run_id()
        self._started = time.perf_counter()
        self._lock = threading.RLock()
        self._open = True
        self._lease = lease_path(store.folder, self.id)
        self._index = Index(store.folder)
        with contextlib.ExitStack() as held:
            self._lease.parent.mkdir(exist_ok=True)
            with store.in_use():
                held.enter_context(locked(self._lease))
            self._segment = held.enter_context(contextlib.closing(Segment(store.folder, self.id)))
            held.callback(self._index.close)
            self.record("started", command=command, parameters=parameters, commit=_commit(Path.cwd()), **details)
            self._index.catch_up()
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        outcome = "ok" if error is None else "failed" if isinstance(error, Exception) else "interrupted"
        # A log that cannot be finished must not hide the error that stopped the run.
        with self._lock, contextlib.suppress(OSError), self._held:
            try:
                self.record("finished", outcome=outcome, seconds=time.perf_counter() - self._started)
            finally:
                self._open = False
            if error is None:
                self._lease.unlink()

    def record(self, kind: str, **fields: Any) -> None:
        """Append an event. Its fields must be plain data, without classes."""
        if kind not in ("began", "ran", "reused"):
            _require_plain(kind, fields)
        with self._lock:
            self._require_open()
            self._index.apply([self._segment.append(kind, **fields)])

    def look_up(self, key: str) -> Known:
        with self._lock:
            self._require_open()
            return self._index.look_up(key)

    def rebuild_index(self) -> None:
        with self._lock:
            self._index.rebuild()

    def _require_open(self) -> None:
        if not self._open:
            raise StoppedError


def _require_plain(kind: str, fields: dict[str, Any]) -> None:
    try:
        decode(encode(fields).data, plain=True)
    except ValueError:
        raise TypeError(f"a `{kind}` event holds a class; log only numbers, text, lists and dicts") from None


@functools.cache
def _commit(folder: Path) -> str | None:
    """The git commit that a folder was at when this process first asked, if it is in a repository."""
    with contextlib.suppress(OSError):
        found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=False)
        return found.stdout.strip() if found.returncode == 0 else None
    return None
