"""The event log: what every run did, in one append-only segment per run, `log/<run id>.log`.

A record is `IPUE`, the payload's length (u32), its xxh3-64 (u64), both little-endian, and the payload: a
dict in the canonical encoding, with `event` and `time` (Unix seconds). A reader skips whatever fails its
checksum and looks for the next `IPUE`, so a cut or a flipped byte costs only the record that it hits.
cache/README.md lists the events.
"""

import os
import re
import struct
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from ipubuild.engine.encoding import decode, encode

Event = dict[str, Any]

RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{6}")
_MAGIC = b"IPUE"
_HEADER = struct.Struct("<4sIQ")


def new_run_id() -> str:
    """Unique, and sorts by starting time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{os.urandom(3).hex()}"


def segment_path(cache: Path, run_id: str) -> Path:
    return cache / "log" / f"{run_id}.log"


def run_ids(cache: Path) -> list[str]:
    return sorted(path.stem for path in (cache / "log").glob("*.log") if RUN_ID.fullmatch(path.stem))


class Segment:
    """The writing end of one run's events."""

    def __init__(self, cache: Path, run_id: str) -> None:
        self._path = segment_path(cache, run_id)
        self._path.parent.mkdir(exist_ok=True)
        self._file = self._path.open("xb", buffering=0)

    def append(self, kind: str, **fields: Any) -> Event:
        event = {"event": kind, "time": time.time(), **fields}
        payload = encode(event).data
        rest = _HEADER.pack(_MAGIC, len(payload), xxhash.xxh3_64_intdigest(payload)) + payload
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        return event

    def close(self) -> None:
        self._file.close()


class Reading(NamedTuple):
    events: list[Event]
    unreadable_bytes: int


def read_segment(cache: Path, run_id: str) -> Reading:
    """The intact records of a run, which may still be going."""
    try:
        data = segment_path(cache, run_id).read_bytes()
    except FileNotFoundError:
        data = b""
    events, unreadable_bytes = [], len(data)
    at = data.find(_MAGIC)
    while 0 <= at <= len(data) - _HEADER.size:
        _, length, checksum = _HEADER.unpack_from(data, at)
        payload = memoryview(data)[at + _HEADER.size : at + _HEADER.size + length]
        intact = len(payload) == length and xxhash.xxh3_64_intdigest(payload) == checksum
        if intact:
            events.append(decode(payload, plain=True))
            unreadable_bytes -= _HEADER.size + length
        at = data.find(_MAGIC, at + (_HEADER.size + length if intact else 1))
    return Reading(events, unreadable_bytes)


def read_events(cache: Path, run_id: str) -> list[Event]:
    return read_segment(cache, run_id).events
