"""The object store: immutable files named by their digest. cache/README.md describes the folder.

Nothing is flushed to disk, because every read is checked: a crash costs at most the objects being written.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from ipubuild.engine.encoding import Bytes, Ref, digest
from ipubuild.engine.mapping import mapped_or_read
from ipubuild.engine.store.files import PARTIAL_NAME, write_atomically
from ipubuild.engine.store.locks import locked
from ipubuild.support.errors import CheckError, InputError

FORMAT_VERSION = 1
MARKER_NAME = "FORMAT"
DIGEST = re.compile("[0-9a-f]{32}")
OBJECT_MODE = 0o444


class MissingObjectError(CheckError):
    """An object is absent, or was damaged and has been set aside. Its one argument is the digest."""

    def __str__(self) -> str:
        return f"object {self.args[0]} is missing from the cache, or was damaged; run the step that made it again"


class Store:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        """With `create`, make the store or mend its marker. Without, refuse a folder that is not a store."""
        self.folder = folder
        self._collection_lock = folder / "gc.lock"
        try:
            self._open(create)
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep a cache here ({error.strerror}); choose another folder with --cache"
            ) from None

    def _open(self, create: bool) -> None:
        path = self.folder / MARKER_NAME
        found = path.read_bytes() if path.exists() else None
        version = version_in(found or b"")
        if version is not None and version > FORMAT_VERSION:
            raise InputError(
                f"{path}: this cache has format {version}, and this ipubuild reads up to {FORMAT_VERSION}; "
                "upgrade ipubuild, or choose another folder with --cache"
            )
        if version is not None:
            if create:
                self.require_writable()
            return
        laid_out = all((self.folder / name).is_dir() for name in ("objects", "log"))
        if not (create if found is None else laid_out):
            raise InputError(
                f"{self.folder}: this folder is not an ipubuild cache; build something first, or name one with --cache"
            )
        if create:
            for name in ("objects", "log"):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            with self.in_use():
                write_atomically(path, marker(FORMAT_VERSION))

    def require_writable(self) -> None:
        """Even a run that only reuses steps writes its log here."""
        for name in ("", "gc.lock", "log", "objects", "running"):
            if not os.access(path := self.folder / name, os.W_OK, effective_ids=True) and path.exists():
                raise InputError(
                    f"{path}: this is read-only, and every run writes its log in the cache; make the cache writable, "
                    "or give a writable copy of it with --cache or IPUBUILD_CACHE, which keeps its hits"
                )

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Nothing is collected inside this. Any number of threads and processes may hold it."""
        return locked(self._collection_lock, shared=True)

    def collecting(self) -> contextlib.AbstractContextManager[None]:
        """Waits until the store is not `in_use`, and keeps it so."""
        return locked(self._collection_lock)

    def path(self, name: str) -> Path:
        return self.folder / object_path(name)

    def has(self, name: str) -> bool:
        """Whether there is such a file. Only reading it tells whether it is intact."""
        return os.access(f"{self.folder}/{object_path(name)}", os.F_OK)

    def put(self, ref: Ref[Any]) -> list[str]:
        """Store what a reference holds. Returns its digest, then those that it refers to."""
        return write_held(ref, self.write)

    def write(self, name: str, data: bytes) -> None:
        """Leave an intact object whose time is now, which is what keeps it while its run goes on."""
        with self.in_use():
            try:
                self.get(name)
                os.utime(self.path(name))
            except (MissingObjectError, PermissionError, FileNotFoundError):
                write_atomically(self.path(name), data, mode=OBJECT_MODE)

    def get(self, name: str) -> Bytes:
        """An object's checked bytes. Large ones may be mapped, read-only."""
        path = self.path(name)
        try:
            with path.open("rb", buffering=0) as file:
                data = mapped_or_read(file)
        except FileNotFoundError:
            raise MissingObjectError(name) from None
        if digest(data) != name:
            with contextlib.suppress(OSError):
                (self.folder / "damaged").mkdir(exist_ok=True)
                path.replace(self.folder / "damaged" / name)
            raise MissingObjectError(name)
        return data

    def objects(self) -> dict[str, os.stat_result]:
        """Every object's file, by digest."""
        found = {}
        for folder in self._shards():
            for entry in _files(folder):
                if DIGEST.fullmatch(name := folder.name + entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        found[name] = entry.stat()
        return found

    def debris(self) -> list[Path]:
        """Files that the store wrote and will never read: unfinished writes, and objects that were set aside."""
        folders = (self.folder.resolve(), *self._shards())
        partial = [it for folder in folders for it in _files(folder) if PARTIAL_NAME.fullmatch(it.name)]
        damaged = [it for it in _files(self.folder / "damaged") if DIGEST.fullmatch(it.name)]
        return [Path(it.path) for it in partial + damaged]

    def _shards(self) -> list[Path]:
        return sorted((self.folder / "objects").glob("[0-9a-f][0-9a-f]"))


def write_held(ref: Ref[Any], write: Callable[[str, bytes], None]) -> list[str]:
    """Write the objects that a reference holds, innermost first. Returns all their digests, outermost first."""
    if ref.held is None:
        return [ref.digest]
    inner = [name for child in ref.held.refs for name in write_held(child, write)]
    write(ref.digest, ref.held.data)
    return [ref.digest, *inner]


def object_path(name: str) -> str:
    """Digests also come out of stored data, so one must not be able to name any other file."""
    if not (isinstance(name, str) and DIGEST.fullmatch(name)):
        raise MissingObjectError(ascii(name))
    return f"objects/{name[:2]}/{name[2:]}"


def marker(version: int) -> bytes:
    words = b"ipubuild store %d" % version
    return b"%s %s\n" % (words, xxhash.xxh3_64_hexdigest(words).encode())


def version_in(text: bytes) -> int | None:
    """A marker's format version, or None if the marker is damaged."""
    found = re.match(rb"ipubuild store (\d{1,9}) ", text)
    return int(found[1]) if found and text == marker(int(found[1])) else None


def _files(folder: Path) -> Iterator[os.DirEntry[str]]:
    """The store makes no links, so what lies behind one is somebody else's."""
    if folder.is_dir() and not folder.is_symlink():
        with os.scandir(folder) as entries:
            yield from [it for it in entries if it.is_file(follow_symlinks=False)]
