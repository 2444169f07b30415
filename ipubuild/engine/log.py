"""The event log: what every run did, in one append-only segment per run, `log/<run id>.log`.

A record is `IPUE`, the payload's length (u32), its xxh3-64 (u64), both little-endian, and the payload: a
dict in the canonical encoding, with `event` and `time` (Unix seconds). A reader skips whatever fails its
checksum and looks for the next `IPUE`, so a cut or a flipped byte costs only the record that it hits.

| `event`    | Other keys                                                                  |
|------------|-----------------------------------------------------------------------------|
| started    | command, parameters, commit                                                 |
| ran        | layer, label, key, record, result, seconds                                  |
| reused     | layer, label, key, record, result                                           |
| failed     | layer, label, key, error                                                    |
| revoked    | key, result: that result is never again served for that key                 |
| artifact   | path, object                                                                |
| validation | package, backend, passed, object                                            |
| finished   | outcome (ok, failed or interrupted), seconds                                |
"""

import os
import struct
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import xxhash

from ipubuild.engine.encoding import decode, encode

Event = dict[str, Any]

_MAGIC = b"IPUE"
_HEADER = struct.Struct("<4sIQ")


def new_run_id() -> str:
    """Unique, and sorts by starting time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{os.urandom(3).hex()}"


def segment_path(cache: Path, run_id: str) -> Path:
    return cache / "log" / f"{run_id}.log"


def run_ids(cache: Path) -> list[str]:
    return sorted(path.stem for path in (cache / "log").glob("*.log"))


class Segment:
    """The writing end of one run's events."""

    def __init__(self, cache: Path, run_id: str) -> None:
        path = segment_path(cache, run_id)
        path.parent.mkdir(exist_ok=True)
        self._file = path.open("xb")

    def append(self, kind: str, **fields: Any) -> Event:
        event = {"event": kind, "time": time.time(), **fields}
        payload = encode(event).data
        self._file.write(_HEADER.pack(_MAGIC, len(payload), xxhash.xxh3_64_intdigest(payload)) + payload)
        self._file.flush()
        return event

    def close(self) -> None:
        self._file.close()


def read_events(cache: Path, run_id: str) -> Iterator[Event]:
    """The intact records of a run, which may still be going."""
    try:
        data = segment_path(cache, run_id).read_bytes()
    except FileNotFoundError:
        return
    at = data.find(_MAGIC)
    while 0 <= at <= len(data) - _HEADER.size:
        _, length, checksum = _HEADER.unpack_from(data, at)
        payload = memoryview(data)[at + _HEADER.size : at + _HEADER.size + length]
        intact = xxhash.xxh3_64_intdigest(payload) == checksum
        if intact:
            yield decode(payload, plain=True)
        at = data.find(_MAGIC, at + (_HEADER.size + length if intact else 1))
