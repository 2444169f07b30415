"""A shared cache: objects as in the store, each action record filed under its key, and a file for each revocation.

`get` and `put` raise when they fail. The rest is for builds, to which a shared cache is optional: its first
fault is one warning, and every fault is a miss.

Each file appears whole or not at all, and a record only after its objects. A machine logs the revocations that it
meets, so they also hold without the shared cache, and it sends one that the shared cache lacks when it next asks for
that step. A cache in a newer format is left untouched.
"""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from ipubuild.engine.action import Record
from ipubuild.engine.encoding import Bytes, DecodeError, digest
from ipubuild.engine.remote.transport import Transport, TransportError, redacted
from ipubuild.engine.store.objects import (
    FORMAT_VERSION,
    MARKER_NAME,
    MissingObjectError,
    Store,
    marker,
    object_path,
    version_in,
)

_REVOKED = "revoked"
_REVOCATION = re.compile("([0-9a-f]{32})-([0-9a-f]{32})")
"""The name of an empty file in that folder: the key, and the result."""
_UPLOADERS = 4
_ASK_FIRST_FROM_BYTES = 1 << 16
"""Sending anything smaller costs no more than asking whether it is there."""


class Remote:
    def __init__(self, url: str, *, read_only: bool = False, create: bool = True, patient: bool = False) -> None:
        """A `patient` one is used however slow it is, as long as it answers."""
        self.url = url if "://" in url else str(Path(url).expanduser().absolute())  # Workers are in other folders.
        self.name, self.read_only = redacted(url), read_only
        self._create, self._patient = create, patient
        self._revoked: frozenset[tuple[str, str]] | None = None
        self._lock = threading.RLock()
        self._connected: Transport | TransportError | None = None
        self._warned = False
        self._intact: dict[str, bool] = {}
        """What this process has learnt about the objects there."""
        self._uploaders = ThreadPoolExecutor(_UPLOADERS)
        self._uploads: list[Future[None]] = []

    @classmethod
    def chosen(cls, url: str | None = None, *, read_only: bool = False) -> Self | None:
        """The one at `url`, else at IPUBUILD_REMOTE, else none. An empty `url` means none."""
        url = os.environ.get("IPUBUILD_REMOTE") if url is None else url
        switch = os.environ.get("IPUBUILD_REMOTE_READ_ONLY", "").lower()
        return cls(url, read_only=read_only or switch not in ("", "0", "false", "no")) if url else None

    def patiently(self) -> "Remote":
        """The same place, for work that cannot go on without it."""
        return Remote(self.url, read_only=self.read_only, create=self._create, patient=True)

    def get(self, name: str) -> bytes:
        data = self.connect().read(object_path(name))
        self._intact[name] = data is not None and digest(data) == name
        if data is None or not self._intact[name]:
            raise MissingObjectError(name)
        return data

    def put(self, name: str, data: Bytes, *, again: bool = False) -> None:
        """`again` replaces whatever is there."""
        transport, path = self.connect(), object_path(name)
        intact = False if again else self._intact.get(name)
        if not (intact or (intact is None and len(data) >= _ASK_FIRST_FROM_BYTES and transport.exists(path))):
            transport.write(path, bytes(data))
        self._intact[name] = True

    def connect(self) -> Transport:
        with self._lock:
            if self._connected is None:
                try:
                    self._connected = self._open()
                except TransportError as error:
                    self._connected = error
        if isinstance(self._connected, TransportError):
            raise TransportError(str(self._connected))
        return self._connected

    def look_up(self, key: str) -> Record | None:
        with self._optional():
            if (data := self.connect().read(_action_path(key))) is not None:
                with contextlib.suppress(DecodeError):
                    if data[:32] == digest(data[32:]).encode() and (record := Record.parse(data[32:])).key == key:
                        return None if (key, record.result) in self.revocations() else record
                self._warn("holds a damaged action record; such steps run here")
        return None

    def fetch(self, name: str, store: Store) -> bool:
        """Copy an object into the store, if it is here and intact."""
        with self._optional():
            try:
                store.write(name, self.get(name))
                return True
            except MissingObjectError:
                self._warn("lacks an object or holds a damaged one; the steps that made those run here")
        return False

    def share(self, store: Store, key: str, record: str, *, replace: bool) -> None:
        """Upload an action in the background. Its record goes last, so whoever finds that finds the rest."""
        if not self.read_only:
            self._uploads.append(self._uploaders.submit(self._upload, store, key, record, replace))

    def revocations(self) -> frozenset[tuple[str, str]]:
        """The keys and results that anybody has revoked here. They are listed once."""
        with self._lock:
            if self._revoked is None:
                self._revoked = frozenset()
                with self._optional():
                    matches = filter(None, map(_REVOCATION.fullmatch, self.connect().names_in(_REVOKED)))
                    self._revoked = frozenset((match[1], match[2]) for match in matches)
            return self._revoked

    def revoke(self, key: str, result: str) -> None:
        """Tell every user of this cache. The record goes too, as earlier releases read no revocations."""
        with self._lock, self._writing():
            if self.read_only or (key, result) in self.revocations():
                return
            record = self.look_up(key)
            self.connect().write(f"{_REVOKED}/{key}-{result}", b"")
            self._revoked = self.revocations() | {(key, result)}
            if record and record.result == result:
                self.connect().remove(_action_path(key))

    def finish_uploads(self) -> None:
        while self._uploads:
            with contextlib.suppress(IndexError):  # Runs on other threads may be waiting too.
                self._uploads.pop().result()

    def abandon_uploads(self) -> None:
        self.read_only = True

    def _open(self) -> Transport:
        transport = Transport(self.url, patient=self._patient)
        found = transport.read(MARKER_NAME)
        version = version_in(found or b"")
        if version is not None and version > FORMAT_VERSION:
            raise TransportError(f"it has format {version}, and this ipubuild reads up to {FORMAT_VERSION}")
        if found is None:  # A missing bucket looks just like an empty one, until something is written.
            if self.read_only or not self._create:
                raise TransportError("there is no shared cache there")
            transport.write(MARKER_NAME, marker(FORMAT_VERSION))
        return transport

    def _upload(self, store: Store, key: str, record: str, replace: bool) -> None:
        # An object that is missing can be shared only by the run that makes it again.
        with self._writing(), contextlib.suppress(MissingObjectError):
            if self.read_only or (not replace and self.connect().exists(_action_path(key))):
                return
            data = store.get(record)
            action = Record.parse(data)
            if (key, action.result) in self.revocations():
                return
            for name in reversed(action.outputs):
                self.put(name, store.get(name))
            self.connect().write(_action_path(key), record.encode() + bytes(data))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except TransportError as error:
            self.read_only = True
            self._warn(f"takes no uploads ({error}); the build goes on")

    @contextlib.contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except TransportError as error:
            self._connected = error
            self._warn(f"cannot be used ({error}); the build goes on without it")

    def _warn(self, fault: str) -> None:
        with self._lock:
            if not self._warned:
                print(f"warning: the shared cache {self.name} {fault}", file=sys.stderr, flush=True)
            self._warned = True


def _action_path(key: str) -> str:
    """The file holds the record's digest in hexadecimal, then the record."""
    return f"actions/{key[:2]}/{key[2:]}"
