"""Model files as step arguments: a path with the digest of what it held. An unchanged file is hashed once."""

import contextlib
import mmap
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ipubuild.engine.code import memo
from ipubuild.engine.encoding import Bytes, digest
from ipubuild.support.errors import ChangedFileError, InputError

_LFS_POINTER = b"version https://git-lfs"
_SECOND = 10**9
_CLOCK_TICK = _SECOND // 40


class HashedFile(NamedTuple):
    path: str
    digest: str


def hashed(path: Path) -> HashedFile:
    """The digest is remembered under the file's identity and its change time, which no program can set."""
    try:
        before, now = _state(path), time.time_ns()
        name = f"files/{digest(repr(before).encode())}"
        if known := memo.recall(name):
            return HashedFile(str(path), known.decode())
        data = mapped(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of the model's file") from None
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise InputError(f"{path}: this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`")
    found, changed = digest(data), before[-1]
    # A second write within one tick of the file system's clock would leave the same time.
    if now - changed > (_CLOCK_TICK if changed % _SECOND else 2 * _SECOND) and _state(path) == before:
        memo.remember(name, found.encode())
    return HashedFile(str(path), found)


def joint_digest(files: Iterable[HashedFile]) -> str:
    return digest(" ".join(it.digest for it in files).encode())


def mapped(path: Path) -> Bytes:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if os.fstat(file.fileno()).st_size else b""


@contextlib.contextmanager
def unchanged(files: tuple[HashedFile, ...]) -> Iterator[None]:
    """A step reads files inside this, so that no result is stored under the key of other contents."""

    def require() -> None:
        for it in files:
            if not Path(it.path).is_file() or hashed(Path(it.path)) != it:
                raise ChangedFileError(f"{it.path} changed while it was in use; run the command again")

    require()
    yield
    require()


def _state(path: Path) -> tuple[int, ...]:
    it = path.stat()
    return it.st_dev, it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns
