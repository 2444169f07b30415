"""The per-user folder of things derived from files: their digests, bytecode and machine code.

It is separate from the step cache because machine code is pickle, which must never be shared. An entry is
its content's xxh3-128 followed by the content. Any entry, or the whole folder, can be deleted at any time.
"""

import contextlib
import os
import shutil
from pathlib import Path

import xxhash

from ipubuild.engine.store.files import write_atomically


def folder() -> Path:
    if chosen := os.environ.get("IPUBUILD_CODE_CACHE"):
        return Path(chosen)
    import platformdirs  # Not with the package, whose import comes before a command can handle Ctrl-C.

    return platformdirs.user_cache_path("ipubuild")


def recall(name: str) -> bytes | None:
    """The entry's content, or None if it is missing or damaged."""
    try:
        data = (folder() / name).read_bytes()
    except OSError:
        return None
    return data[16:] if data[:16] == xxhash.xxh3_128_digest(data[16:]) else None


def retire_all_but(pattern: str, current: str, keep: int) -> None:
    """Mark the folder `current` as just used, and delete the least recently used of those that match."""
    with contextlib.suppress(OSError):
        (folder() / current).mkdir(parents=True, exist_ok=True)
        os.utime(folder() / current)
        for stale in sorted(folder().glob(pattern), key=lambda it: it.stat().st_mtime)[:-keep]:
            shutil.rmtree(stale, ignore_errors=True)


def remember(name: str, content: bytes) -> None:
    with contextlib.suppress(OSError):  # A read-only home costs time, not correctness.
        write_atomically(folder() / name, xxhash.xxh3_128_digest(content) + content, mode=0o600)
