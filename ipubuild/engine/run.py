"""A run: one invocation's view of the cache. It reuses or executes steps, and logs all that it does."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar, cast

from ipubuild.engine.encoding import Ref, decode, digest, encode, refer
from ipubuild.engine.index import Index
from ipubuild.engine.log import Segment, new_run_id
from ipubuild.engine.step import Step
from ipubuild.engine.store import MissingObjectError, Store
from ipubuild.errors import CheckError

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Tally:
    """What a run has done in one layer."""

    running: int = 0
    ran: int = 0
    reused: int = 0
    seconds: float = 0.0


class _Request(NamedTuple):
    step: Step[..., Any]
    arguments: dict[str, Ref[Any]]
    label: str
    key: str

    @property
    def identity(self) -> dict[str, str]:
        return {"layer": self.step.layer, "label": self.label, "key": self.key}


class _StoppedError(Exception):
    """The run ended while a thread still had steps to ask for."""


class Run:
    """Use as a context manager. `call`, `load` and `record` may be used from `map`'s threads."""

    def __init__(self, cache: Path, command: str, parameters: Any = None, jobs: int = 1) -> None:
        self.store = Store(cache)
        self.id = new_run_id()
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self._jobs = jobs
        self._started = time.perf_counter()
        self._lock = threading.RLock()
        self._key_locks: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._makers: dict[str, _Request] = {}
        self._open = True
        self._index = Index(cache)
        self._segment = Segment(cache, self.id)
        self.record("started", command=command, parameters=parameters, commit=_commit())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        outcome = "ok" if error is None else "failed" if isinstance(error, Exception) else "interrupted"
        # A log that cannot be finished must not hide the error that stopped the run.
        with self._lock, contextlib.suppress(OSError), contextlib.closing(self._index):
            try:
                self.record("finished", outcome=outcome, seconds=time.perf_counter() - self._started)
            finally:
                self._open = False
                self._segment.close()

    def call(self, step: Step[..., R], *arguments: Any, label: str = "") -> Ref[R]:
        """A reference to the step's result, which is computed only if no run has computed it before.

        An argument is a value, or a reference to one, and counts by content either way. References inside
        tuples reach the step as values too. `label` names the call in the log, and is not part of its key.
        """
        bound = step.signature.bind(*arguments)
        bound.apply_defaults()
        refs = {name: it if isinstance(it, Ref) else refer(it) for name, it in bound.arguments.items()}
        parts = (step.name, step.code_digest, {name: ref.digest for name, ref in refs.items()})
        request = _Request(step, refs, label or step.function.__name__, digest(encode(parts).data))
        with self._key_lock(request.key):
            result = self._reuse(request) or self._execute(request)
        self._makers.setdefault(result, request)
        return Ref(result)

    def load(self, ref: Ref[T]) -> T:
        """The value. If its object is missing or damaged, the step that made it runs again."""
        maker = self._makers.get(ref.digest)
        inner: list[Ref[Any]] = []
        value = decode(ref.held.data if ref.held else self._read(ref.digest, maker), refs=inner)
        if maker:
            for child in inner:
                self._makers.setdefault(child.digest, maker)
        return cast(T, value)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply `function` to independent items, on up to `jobs` threads."""
        if self._jobs == 1:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(self._jobs)
        try:
            return list(pool.map(function, items))
        except Exception:
            pool.shutdown(cancel_futures=True)  # Let the steps in flight finish, and keep them.
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def record(self, kind: str, **fields: Any) -> None:
        """Append an event to the log."""
        with self._lock:
            if not self._open:
                raise _StoppedError
            self._index.apply(self.id, self._segment.append(kind, **fields))

    def _key_lock(self, key: str) -> threading.RLock:
        """Threads that ask for the same step wait for the first."""
        with self._lock:
            return self._key_locks[key]

    def _reuse(self, request: _Request) -> str | None:
        with self._lock:
            if not self._open:
                raise _StoppedError
            action = self._index.look_up(request.key)
            if action is None or not self.store.path(action.result).exists():
                return None
            self.record("reused", **request.identity, **action._asdict())
            self.tallies[request.step.layer].reused += 1
        return action.result

    def _execute(self, request: _Request) -> str:
        step = request.step
        # Even an argument given as a value is decoded, so a step cannot tell a cold build from a warm one.
        values = {name: self._resolve(ref) for name, ref in request.arguments.items()}
        with self._lock:
            tally = self.tallies[step.layer]
            tally.running += 1
        started = time.perf_counter()
        try:
            result = refer(step.function(*values.values()))
        except Exception as error:
            self.record("failed", **request.identity, error=f"{type(error).__name__}: {error}")
            raise
        finally:
            seconds = time.perf_counter() - started
            with self._lock:
                tally.running -= 1
                tally.seconds += seconds
        record = self._file_record(request, result)
        with self._lock:
            self.record("ran", **request.identity, record=record, result=result.digest, seconds=seconds)
            tally.ran += 1
        return result.digest

    def _file_record(self, request: _Request, result: Ref[Any]) -> str:
        """Store the result and the action record: all that is needed to explain the step or run it again."""
        for argument in request.arguments.values():
            self.store.put(argument)
        record = refer(
            {
                **request.identity,
                "step": request.step.name,
                "code": request.step.fingerprint,
                "arguments": {name: ref.digest for name, ref in request.arguments.items()},
                "result": result.digest,
                "objects": sorted(set(self.store.put(result))),
            }
        )
        self.store.put(record)
        return record.digest

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return self._resolve(self.load(value))
        return tuple(map(self._resolve, value)) if type(value) is tuple else value

    def _read(self, name: str, maker: _Request | None) -> Any:
        try:
            return self.store.get(name)
        except MissingObjectError:
            if maker is None:
                raise
        with self._key_lock(maker.key):
            with contextlib.suppress(MissingObjectError):  # Another thread may have made it meanwhile.
                return self.store.get(name)
            stale = self._reusable(maker.key)
            if stale not in (None, self._execute(maker)):
                self.record("revoked", key=maker.key, result=stale)
                raise CheckError(
                    f"{maker.step.name} gave another result for the same arguments; its earlier result is "
                    "revoked. Make the step deterministic, and build again"
                )
            return self.store.get(name)

    def _reusable(self, key: str) -> str | None:
        with self._lock:
            action = self._index.look_up(key)
        return action.result if action else None


def _commit() -> str | None:
    """The git commit that the working folder is at, if it is in a repository."""
    import subprocess

    with contextlib.suppress(OSError):
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=False)
        return found.stdout.strip() if found.returncode == 0 else None
    return None
