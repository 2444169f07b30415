"""The object store: immutable files named by their digest.

    FORMAT              `ipubuild store <version> <xxh3-64 of the words before it>`
    objects/ab/cdef...  the canonical encoding whose xxh3-128 is abcdef...
    damaged/            objects that failed their check, kept for inspection

Nothing is flushed to disk, because every read is checked: a crash costs at most the objects being written.
"""

import contextlib
import mmap
import os
import re
from pathlib import Path
from typing import Any

import xxhash

from ipubuild.engine.encoding import Bytes, Ref, digest
from ipubuild.engine.files import write_atomically
from ipubuild.errors import InputError

FORMAT_VERSION = 1
_MAP_FROM_BYTES = 1 << 20


class MissingObjectError(LookupError):
    """An object is absent, or was damaged and has been set aside."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        marker = folder / "FORMAT"
        try:
            version = _read_marker(marker)
            if version is None:
                write_atomically(marker, _marker(FORMAT_VERSION))
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep a cache here ({error.strerror}); choose another folder with --cache"
            ) from None
        if version is not None and version > FORMAT_VERSION:
            raise InputError(
                f"{marker}: this cache has format {version}, and this ipubuild reads up to {FORMAT_VERSION}; "
                "upgrade ipubuild, or choose another folder with --cache"
            )

    def path(self, name: str) -> Path:
        return self.folder / "objects" / name[:2] / name[2:]

    def put(self, ref: Ref[Any]) -> list[str]:
        """Store what a reference holds, innermost first. Returns the digests of all that it refers to."""
        if ref.held is None:
            return [ref.digest]
        inner = [name for child in ref.held.refs for name in self.put(child)]
        try:
            self.get(ref.digest)
        except MissingObjectError:
            write_atomically(self.path(ref.digest), ref.held.data, mode=0o444)
        return [ref.digest, *inner]

    def get(self, name: str) -> Bytes:
        """An object's checked bytes. Large ones are mapped, read-only."""
        path = self.path(name)
        data: Bytes
        try:
            with path.open("rb") as file:
                large = os.fstat(file.fileno()).st_size >= _MAP_FROM_BYTES
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read()
        except FileNotFoundError:
            raise MissingObjectError(name) from None
        if digest(data) != name:
            (self.folder / "damaged").mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                path.replace(self.folder / "damaged" / name)
            raise MissingObjectError(name)
        return data


def _marker(version: int) -> bytes:
    words = b"ipubuild store %d" % version
    return b"%s %s\n" % (words, xxhash.xxh3_64_hexdigest(words).encode())


def _read_marker(path: Path) -> int | None:
    """The store's format version, or None if the marker is missing or damaged."""
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        return None
    found = re.match(rb"ipubuild store (\d{1,9}) ", text)
    return int(found[1]) if found and text == _marker(int(found[1])) else None
