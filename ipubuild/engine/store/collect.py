"""Garbage collection: dropping the objects that were used least recently, at any moment."""

import contextlib
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from ipubuild.engine.history.journal import Journal
from ipubuild.engine.history.log import RUN_ID, read_events, segment_path
from ipubuild.engine.history.runs import USING_EVENTS, History, PastRun
from ipubuild.engine.store.locks import is_running, lease_path, leases

_BATCH = 2000
"""Files deleted at a time, while builds wait."""


class Collection(NamedTuple):
    objects: int
    debris_files: int
    freed_bytes: int
    kept_objects: int
    kept_bytes: int


def collect(cache: Path, max_bytes: int | None, max_age_seconds: float | None, *, dry_run: bool = False) -> Collection:
    """Drop debris, and objects beyond either limit. Those of pinned runs and of running ones stay in any case."""
    history = History(cache)
    history.store.require_writable()
    files = history.store.objects()
    doomed = _beyond_limits(history, files, max_bytes, max_age_seconds)
    paths = {history.store.path(name): name for name in doomed} | dict.fromkeys(_debris(history), "")
    freed, pending = {}, list(paths)
    for start in range(0, len(pending), _BATCH):
        with history.store.collecting():
            needed, since = _in_use(history)
            for path in pending[start : start + _BATCH]:
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    if paths[path] not in needed and status.st_mtime < since:
                        if not dry_run:
                            path.unlink()
                        freed[path] = status.st_size
    collected = sorted(paths[path] for path in freed if paths[path])
    kept = files.keys() - set(collected)
    done = Collection(
        len(collected),
        len(freed) - len(collected),
        sum(freed.values()),
        len(kept),
        sum(files[it].st_size for it in kept),
    )
    if freed and not dry_run:  # Logged last, since on a full disk there is no room before.
        with Journal(history.store, "gc", {"max_bytes": max_bytes, "max_age_seconds": max_age_seconds}) as journal:
            journal.record("collected", objects=collected, bytes=done.freed_bytes)
    return done


def _debris(history: History) -> list[Path]:
    """The store's, and the leases of runs that died before they had a log."""
    cache = history.store.folder
    unlogged = [it for it in leases(cache) if RUN_ID.fullmatch(it) and not segment_path(cache, it).exists()]
    return history.store.debris() + [lease_path(cache, it) for it in unlogged if not is_running(cache, it)]


def _beyond_limits(
    history: History, files: dict[str, os.stat_result], max_bytes: int | None, max_age_seconds: float | None
) -> list[str]:
    used = {name: status.st_mtime for name, status in files.items()}
    for event in history.events(*USING_EVENTS):
        used.update({name: max(used[name], event["time"]) for name in history.objects_of(event) if name in used})
    needed, since = _in_use(history)
    needed = needed.union(*(history.needed_by(history.run(run_id)) for run_id in history.pinned()))
    excess_bytes = 0 if max_bytes is None else sum(it.st_size for it in files.values()) - max_bytes
    oldest_kept = -math.inf if max_age_seconds is None else time.time() - max_age_seconds
    doomed = []
    for name in sorted(used.keys() - needed, key=lambda it: (used[it], it)):
        if (excess_bytes > 0 or used[name] < oldest_kept) and files[name].st_mtime < since:
            doomed.append(name)
            excess_bytes -= files[name].st_size
    return doomed


def _in_use(history: History) -> tuple[set[str], float]:
    """What running builds have logged, and when the first began: they may yet log any file written since."""
    cache, needed, since = history.store.folder, set[str](), math.inf
    for run_id in leases(cache):
        with contextlib.suppress(FileNotFoundError):
            if is_running(cache, run_id):
                since = min(since, lease_path(cache, run_id).stat().st_mtime)
                needed |= history.needed_by(PastRun(run_id, read_events(cache, run_id), running=True))
    return needed, since
