"""Locks between processes. The kernel releases them when their holder dies, so none is ever stale.

A run holds `running/<run id>` for as long as it lives. The file outlasts a run that did not end well, which
tells the next one that the index may lack its last events.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def lease_path(cache: Path, run_id: str) -> Path:
    return cache / "running" / run_id


def leases(cache: Path) -> list[str]:
    """The runs that are going, or that ended badly."""
    return sorted(path.name for path in (cache / "running").glob("*"))


def is_running(cache: Path, run_id: str) -> bool:
    try:
        with lease_path(cache, run_id).open("rb") as lease:
            fcntl.flock(lease, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, IsADirectoryError):
        pass
    return False
