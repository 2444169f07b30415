"""A run: one invocation's view of the cache. It reuses or executes steps, and logs all that it does."""

import contextlib
import functools
import gc
import os
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType, TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, cast, overload

from ipubuild.engine import nested
from ipubuild.engine.action import Call, Inputs, Record
from ipubuild.engine.encoding import Bytes, DecodeError, Ref, decode
from ipubuild.engine.history.journal import Journal
from ipubuild.engine.history.log import read_events
from ipubuild.engine.recent import RecentRecords
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.remote.worker import Done
from ipubuild.engine.step import Step
from ipubuild.engine.store.objects import MissingObjectError, Store
from ipubuild.support.errors import CheckError

if TYPE_CHECKING:
    from ipubuild.engine.remote.cluster import Cluster

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_ALONE_SECONDS = 0.04
"""One thread works alone for this long. Hits are over by then, and take twice as long when threads compete."""
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Steps make many small objects and few cycles. At Python's default, looking for those takes a fifth of a build."""

_key_locks: "weakref.WeakValueDictionary[str, threading.RLock]" = weakref.WeakValueDictionary()
_bookkeeping = threading.Lock()


@dataclass
class Tally:
    """What a run has done in one layer."""

    running: int = 0
    ran: int = 0
    reused: int = 0
    seconds: float = 0.0


class Run:
    """Use as a context manager. `call`, `load` and `record` may be used from `map`'s threads."""

    def __init__(
        self,
        cache: str | os.PathLike[str],
        command: str,
        parameters: Any = None,
        jobs: int = 1,
        *,
        remote: Remote | EllipsisType | None = ...,
        cluster: "Cluster | None" = None,
    ) -> None:
        """`command` and `parameters` are for the log. The default `remote` is the one in IPUBUILD_REMOTE."""
        self.store = Store(Path(cache).absolute())
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.observer: Callable[[Run, Call, Ref[Any]], None] | None = None
        """Is shown each call with its result, whether that is new or reused."""
        self.reruns: Callable[[Call], bool] | None = None
        """Chooses calls to execute although they are cached."""
        self._jobs = jobs
        self._remote = Remote.chosen() if isinstance(remote, EllipsisType) else remote
        self._cluster = cluster
        self._makers: dict[str, tuple[Call, str]] = {}
        """By object: the call that can make it again, and the result that it then must give."""
        self._rerun_keys: set[str] = set()
        self._stored_inputs: set[str] = set()
        self._recent = RecentRecords()
        self._nested_values: dict[Hashable, Any] = {}
        self._knows_revocations = False
        places = {"remote": self._remote and self._remote.name, "cluster": cluster and cluster.name}
        self._journal = Journal(self.store, command, parameters, **places)
        self.id = self._journal.id

    def __enter__(self) -> Self:
        self._collector_thresholds = gc.get_threshold()
        gc.set_threshold(max(self._collector_thresholds[0], _OBJECTS_BETWEEN_COLLECTIONS))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        gc.set_threshold(*self._collector_thresholds)
        try:
            if self._remote and isinstance(error, KeyboardInterrupt):
                self._remote.abandon_uploads()
            elif self._remote:
                self._remote.finish_uploads()
        finally:
            self._journal.__exit__(kind, error, trace)

    def call(self, step: Step[..., R], /, *arguments: Any, label: str = "", **named: Any) -> Ref[R]:
        """A reference to the step's result, which is computed only if no run has computed it before.

        An argument is a value, or a reference to one, and counts by content either way. References inside
        tuples reach the step as values too. `label` names the call in the log, and is not part of its key.
        """
        bound = step.signature.bind(*arguments, **named)
        bound.apply_defaults()
        result = self._result(call := Call.of(step, bound.arguments, label))
        if self.observer:
            self.observer(self, call, result)
        return result

    def _result(self, call: Call) -> Ref[Any]:
        with _key_lock(call.key):
            result = self._rerun(call) or self._reuse(call) or self._execute(call)
        self._makers.setdefault(result, (call, result))
        return Ref(result)

    def cached(self, step: Step[P, R], label: str = "") -> Callable[P, Ref[R]]:
        """`call` in a form whose arguments a type checker checks. Pass references through `by_ref`."""

        def call(*arguments: P.args, **named: P.kwargs) -> Ref[R]:
            return self.call(step, *arguments, label=label, **named)

        return call

    def load(self, ref: Ref[T]) -> T:
        """The value. If its object is missing or damaged, the step that made it runs again."""
        inner: list[Ref[Any]] = []
        value = decode(ref.held.data, refs=inner) if ref.held else self._decode(ref.digest, inner)
        if maker := self._makers.get(ref.digest):
            for child in inner:
                self._makers.setdefault(child.digest, maker)
        for child in ref.held.refs if ref.held else ():  # Decoding has left only their digests.
            self.store.put(child)
        return cast(T, value)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply `function` to independent items, on up to `jobs` threads."""
        return in_parallel(function, items, self._jobs)

    def record(self, kind: str, **fields: Any) -> None:
        """Append an event to the log."""
        self._journal.record(kind, **fields)

    def steps(self) -> list[dict[str, str]]:
        """The calls that have given a result so far, as the log has them. Nested ones are left out."""
        events = read_events(self.store.folder, self.id)
        outermost = (event for event in events if event["event"] in ("ran", "reused") and "within" not in event)
        return [{name: event[name] for name in ("layer", "label", "key", "result", "record")} for event in outermost]

    def repeat(self, steps: Sequence[dict[str, str]]) -> bool:
        """Reuse the `steps()` of an earlier run without their code or their arguments: all of them, or none."""
        with self.store.in_use():
            for key, result, record in {(step["key"], step["result"], step["record"]) for step in steps}:
                known = any(action.result == result for action in self._journal.look_up(key).actions)
                if not (known and self.store.has(record) and self.store.has(result)):
                    return False
            for step in steps:
                self.record("reused", **step)
                self.tallies[step["layer"]].reused += 1
        return True

    def _rerun(self, call: Call) -> str | None:
        if not (self.reruns and self.reruns(call)) or call.key in self._rerun_keys:
            return None
        self._rerun_keys.add(call.key)
        for action in self._journal.look_up(call.key).actions:
            self.record("rerun", key=call.key)
            self._make_again(call, action.result)
            return action.result
        return self._execute(call)

    def _reuse(self, call: Call) -> str | None:
        if self._remote and not self._knows_revocations:
            self._learn_revocations(self._remote)
        known = self._journal.look_up(call.key)
        if self._remote:
            for result in known.revoked:  # The shared cache may never have heard of it, or have lost it.
                self._remote.revoke(call.key, result)
        for result, record, fetched in known.actions:
            with self.store.in_use():
                if not (self.store.has(record) and (fetched or self.store.has(result))):
                    continue
                self._note_reuse(call, result, record)
            if self._remote and not call.within:
                self._remote.share(self.store, call.key, record, replace=False)
            return result
        shared = self._remote.look_up(call.key) if self._remote and not call.within else None
        if not (self._remote and shared) or shared.result in known.revoked:
            return None
        self._store_inputs(call)
        self._note_reuse(call, shared.result, self.store.put(shared.refer())[0], remote=self._remote.name)
        return shared.result

    def _learn_revocations(self, remote: Remote) -> None:
        """Log those that concern a result in this cache, so that they also hold without the shared one."""
        for key, result in sorted(remote.revocations()):
            with _bookkeeping:
                if any(action.result == result for action in self._journal.look_up(key).actions):
                    self.record("revoked", key=key, result=result, remote=remote.name)
        self._knows_revocations = True

    def _note_reuse(self, call: Call, result: str, record: str, **source: str) -> None:
        self.record("reused", **call.identity, **call.nesting, result=result, record=record, **source)
        with _bookkeeping:
            self.tallies[call.step.layer].reused += 1

    def _execute(self, call: Call) -> str:
        values, inputs = call.gather(self.load)
        self._store_inputs(call)
        if not call.within:
            self.record("began", **call.identity, step=call.step.name, code=call.step.code.digest, inputs=inputs)
        with _bookkeeping:
            tally = self.tallies[call.step.layer]
            tally.running += 1
        try:
            outputs, seconds, worker = self._perform(call, values, inputs)
        except Exception as error:
            self.record("failed", **call.identity, **call.nesting, error=f"{type(error).__name__}: {error}")
            raise
        finally:
            with _bookkeeping:
                tally.running -= 1
        action = Record(
            **call.identity,
            step=call.step.name,
            code=call.step.code.digest,
            inputs=inputs,
            outputs=tuple(dict.fromkeys(outputs)),
            run=self.id,
            seconds=seconds,
        )
        (record,) = self.store.put(action.refer())
        self.record(
            "ran", **call.identity, **call.nesting, result=action.result, record=record, seconds=seconds, worker=worker
        )
        with _bookkeeping:
            tally.ran += 1
            tally.seconds += 0 if call.within else seconds
        if self._remote and not call.within:
            self._remote.share(self.store, call.key, record, replace=True)
        return action.result

    def _perform(self, call: Call, values: dict[str, Any], inputs: Inputs) -> Done:
        if self._cluster and not (call.step.local or call.within):
            return self._cluster.perform(call, inputs, self.store)
        outer = nested.caller.set(functools.partial(self._call_nested, call))
        try:
            result, seconds = call.perform(values)
        finally:
            nested.caller.reset(outer)
        return Done(self.store.put(result), seconds)

    def _call_nested(self, outer: Call, step: Step[..., R], *arguments: Any, **named: Any) -> R:
        memo = step, arguments, tuple(named.items())
        if memo not in self._nested_values:
            call = Call.of(step, step.signature.bind(*arguments, **named).arguments, outer.label)
            self._nested_values[memo] = self.load(self._result(call._replace(within=outer.key)))
        return cast(R, self._nested_values[memo])

    def _store_inputs(self, call: Call) -> None:
        for ref in (*call.arguments.values(), call.step.code):
            if ref.held and ref.digest not in self._stored_inputs:
                self.store.put(ref)
                self._stored_inputs.add(ref.digest)

    def _decode(self, name: str, inner: list[Ref[Any]]) -> Any:
        try:
            return self._recent.decode(name, self._read(name), inner)
        except DecodeError:
            if name not in self._makers:
                raise
        # Either the result is wrong, or its class is in a module that only running the step imports.
        self._make_again(*self._makers[name])
        return decode(self._read(name), refs=inner)

    def _read(self, name: str) -> Bytes:
        with contextlib.suppress(MissingObjectError):
            return self.store.get(name)
        if not (self._remote and self._remote.fetch(name, self.store)) and name in self._makers:
            call, expected = self._makers[name]
            with _key_lock(call.key):
                if not self.store.has(name):  # Another thread may have made it meanwhile.
                    self._make_again(call, expected)
        return self.store.get(name)

    def _make_again(self, call: Call, expected: str) -> None:
        if self._execute(call) != expected:
            self.record("revoked", key=call.key, result=expected)
            if self._remote:
                self._remote.revoke(call.key, expected)
            raise CheckError(
                f"{call.step.name} gave another result for the same arguments; its earlier result is "
                "revoked. Make the step deterministic, and build again"
            )


@overload
def by_ref(value: Ref[T]) -> T: ...
@overload
def by_ref(value: tuple[Ref[T], ...]) -> tuple[T, ...]: ...
def by_ref(value: Any) -> Any:
    """A reference, or a tuple of them, with the type that it has when it reaches a step. Nothing is loaded."""
    return value


def in_parallel(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """If items fail, those in flight finish, and the earliest one's error is raised."""
    if threads == 1:
        return [function(item) for item in items]
    pending, over = deque(enumerate(items)), threading.Event()
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def work(delay_seconds: float) -> None:
        over.wait(delay_seconds)
        while not over.is_set():
            try:
                index, item = pending.popleft()
            except IndexError:
                break
            try:
                results[index] = function(item)
            except BaseException as error:
                errors[index] = error
                break
        over.set()

    pool = ThreadPoolExecutor(threads)
    try:
        wait([pool.submit(work, _ALONE_SECONDS * (number > 0)) for number in range(min(threads, len(pending)))])
    finally:
        over.set()
        pool.shutdown(wait=False)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(results))]


def _key_lock(key: str) -> threading.RLock:
    """Threads that ask for the same step wait for the first, even if they belong to different runs."""
    with _bookkeeping:
        return _key_locks.setdefault(key, threading.RLock())
