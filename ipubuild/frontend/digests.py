"""Model files as step arguments: a path with the digest of what it held. An unchanged file is hashed once."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import xxhash

from ipubuild.engine.code import memo
from ipubuild.engine.encoding import Bytes, digest
from ipubuild.engine.mapping import mapped_or_read
from ipubuild.support.errors import ChangedFileError, InputError

_LFS_POINTER = b"version https://git-lfs"
_SECOND = 10**9
_CLOCK_TICK = _SECOND // 40
_COPIED_BYTES = 1 << 30
"""How much of a step's files is read into memory, where no writer can reach it. The rest is mapped."""

Contents = dict[Path, Bytes]


class HashedFile(NamedTuple):
    path: str
    digest: str


class _State(NamedTuple):
    """A file's identity and its change time, which no program can set."""

    device: int
    inode: int
    size_bytes: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, file: int | Path) -> Self:
        status = os.stat(file)  # noqa: PTH116  A descriptor is no path.
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def unsettled_seconds(self) -> float:
        """For how long a second write could still leave the same time, as the file system's clock has not ticked."""
        tick = _CLOCK_TICK if self.changed_ns % _SECOND else 2 * _SECOND
        return min(max(self.changed_ns + tick - time.time_ns(), 0), tick) / _SECOND


def hashed(path: Path) -> HashedFile:
    """The digest is remembered under the state of the file that was opened, whatever the path names meanwhile."""
    try:
        with path.open("rb") as file:
            before = _State.of(file.fileno())
            name, settled = f"files/{digest(repr(before).encode())}", not before.unsettled_seconds()
            if known := memo.recall(name):
                return HashedFile(str(path), known.decode())
            if file.peek().startswith(_LFS_POINTER):
                raise InputError(
                    f"{path}: this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"
                )
            if not path.is_file():
                raise InputError(f"{path}: this is a pipe or a device; give the path of the model's file")
            found = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
            if settled and _State.of(file.fileno()) == before:
                memo.remember(name, found.encode())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of the model's file") from None
    return HashedFile(str(path), found)


def joint_digest(files: Iterable[HashedFile]) -> str:
    return digest(" ".join(file.digest for file in files).encode())


@contextlib.contextmanager
def contents_of(files: Iterable[HashedFile]) -> Iterator[Contents]:
    """The files' bytes, checked against their digests. A step reads these inside the block, and opens nothing."""
    contents: Contents = {}
    mapped: dict[Path, _State] = {}
    room_bytes = _COPIED_BYTES
    for wanted in files:
        if not (path := Path(wanted.path)).is_file():
            raise _changed(path)
        with path.open("rb", buffering=0) as file:
            state = _State.of(file.fileno())
            if state.size_bytes <= room_bytes:
                contents[path] = file.readall()
                room_bytes -= state.size_bytes
            else:  # A mapping follows writes to its file. After this pause, each of them shows in the state.
                time.sleep(state.unsettled_seconds())
                contents[path], mapped[path] = mapped_or_read(file), state
        if digest(contents[path]) != wanted.digest:
            raise _changed(path)
    yield contents
    for path, state in mapped.items():
        if not path.is_file() or _State.of(path) != state:
            raise _changed(path)


def _changed(path: Path) -> ChangedFileError:
    return ChangedFileError(f"{path} changed while it was in use; run the command again")
