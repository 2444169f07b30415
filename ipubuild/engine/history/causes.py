"""Why a run's steps ran, traced back to what changed outside the cache.

A step is compared with its *precedent*: the most alike call with its layer and label in the latest earlier run
that has one. Other code is a root cause. So is an argument that no step produced: it is put down to the
parameters that changed, or else named as an input. An argument that a step produced passes on that step's causes.
"""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ipubuild.engine.action import Record
from ipubuild.engine.encoding import DecodeError, decode
from ipubuild.engine.history.changes import Change, changes
from ipubuild.engine.history.log import Event
from ipubuild.engine.history.runs import History, PastRun
from ipubuild.engine.store.objects import MissingObjectError

NEW = "no earlier run had done the like"
_SMALL_BYTES = 1 << 14


class Reason(NamedTuple):
    causes: tuple[str, ...]
    direct: bool
    """Whether they reached the step itself, rather than a step before it."""


class Explanation(NamedTuple):
    ran: Counter[tuple[Reason, str]]
    """How many steps ran, by reason and layer."""
    cut_off: dict[str, list[str]]
    """Layers that were reused, each with the layers before it that changed and yet gave the same output."""
    saved_seconds: float


def explain(history: History, run: PastRun) -> Explanation:
    tracer = _Tracer(history, run, history.before(run))
    ran = Counter((tracer.why_it_ran(event), event["layer"]) for event in run.of_kind("ran"))
    computed = {event["key"] for event in run.of_kind("ran")}
    cut_off: dict[str, list[str]] = defaultdict(list)
    saved_seconds = 0.0
    for event in run.of_kind("reused"):
        if record := history.record(event["record"]):
            saved_seconds += record.seconds
            if record.key not in computed:
                layers = cut_off[event["layer"]] + list(tracer.absorbing_layers(event, record))
                cut_off[event["layer"]] = list(dict.fromkeys(layers))
    return Explanation(ran, {layer: before for layer, before in cut_off.items() if before}, saved_seconds)


def suspects(history: History, run: PastRun) -> dict[str, tuple[str, ...]]:
    """By the key of each step that gave no result: what has changed for it since a run last ended well."""
    ended = {event["key"] for event in run.of_kind("ran")}
    unfinished = [event for event in run.of_kind("began") if event["key"] not in ended]
    if not unfinished:
        return {}
    tracer = _Tracer(history, run, (past for past in history.before(run) if past.outcome == "ok"))
    return {event["key"]: tracer.changes_for(event) for event in unfinished}


class _Tracer:
    def __init__(self, history: History, run: PastRun, earlier: Iterable[PastRun]) -> None:
        self._history, self._run = history, run
        self._computed = {event["key"] for event in run.of_kind("ran")}
        self._rerun = {event["key"] for event in run.of_kind("rerun")}
        self._precedents: dict[tuple[str, str], tuple[PastRun, list[Event]]] = {}
        self._earlier: dict[str, Event] = {}
        """By key: its latest use before this run."""
        for past in earlier:
            for event in _outermost(past):
                self._earlier.setdefault(event["key"], event)
                holder, events = self._precedents.setdefault((event["layer"], event["label"]), (past, []))
                if holder is past:
                    events.append(event)
        self._producers: dict[str, Event] = {}
        self._first_uses = {event["key"]: event for event in reversed(run.steps)}
        self._reasons: dict[str, Reason] = {}
        for event in _outermost(run):  # In this order, a step's producers are known before it is.
            record = history.record(event["record"])
            if event["key"] not in self._reasons:
                self._reasons[event["key"]] = self._why_it_differs(event, record)
            for name in record.outputs if record else (event["result"],):
                self._producers.setdefault(name, event)

    def why_it_ran(self, event: Event) -> Reason:
        if event["key"] in self._rerun:
            return Reason(("--rerun asked for it",), direct=True)
        if "within" in event:  # A nested step ran for its caller's reason, unless the caller failed.
            outer = self._first_uses.get(event["within"])
            return self.why_it_ran(outer) if outer else Reason((NEW,), direct=True)
        first = self._first_uses[event["key"]]
        earlier = self._earlier.get(event["key"]) if first is event else first
        return Reason((self._fate(earlier),), direct=True) if earlier else self._reasons[event["key"]]

    def changes_for(self, began: Event) -> tuple[str, ...]:
        fields = {name: began[name] for name in ("key", "step", "layer", "label", "code", "inputs")}
        record = Record(**fields, outputs=(), run=self._run.id, seconds=0.0)
        return tuple(cause for cause in self._why_it_differs(began, record).causes if cause != NEW)

    def absorbing_layers(self, event: Event, record: Record) -> Iterator[str]:
        """The layers of a reused step's producers that have changed since its precedent."""
        past, events = self._precedents.get((event["layer"], event["label"]), (self._run, []))
        if "within" not in event and any(it["key"] == event["key"] for it in events):
            then = {it["key"] for it in past.steps}
            for producer in self._producers_of(set[str]().union(*record.inputs.values())):
                changed = producer["key"] in self._computed or producer["key"] not in then
                if changed and producer["layer"] != event["layer"] and producer["time"] <= event["time"]:
                    yield producer["layer"]

    def _fate(self, earlier: Event) -> str:
        """What became of a result that the cache once had."""
        for event in reversed(self._history.events("revoked", "collected")):
            if event["time"] > self._run.events[-1]["time"]:
                continue
            if event.get("key") == earlier["key"]:
                return "its earlier result was revoked"
            collected = self._history.objects_of(earlier) & set(event.get("objects", ()))
            if collected and event["time"] > earlier["time"] and "remote" not in earlier:
                return "gc had collected its earlier result"
        if "remote" in earlier:
            return "the shared cache could not supply its result"
        return "its earlier result was missing or damaged"

    def _why_it_differs(self, event: Event, record: Record | None) -> Reason:
        past, events = self._precedents.get((event["layer"], event["label"]), (None, []))
        if any(it["key"] == event["key"] for it in events):
            return Reason((), direct=False)
        if record is None:
            return Reason(("of a change whose record is no longer in the cache",), direct=True)
        alike = [it for it in (self._history.record(it["record"]) for it in events) if it and it.step == record.step]
        old = min(alike, key=lambda it: len(_new_inputs(it, record)), default=None)
        new_inputs = _new_inputs(old, record)
        inherited = [
            cause
            for producer in self._producers_of(set[str]().union(*new_inputs.values()))
            for cause in self._reasons[producer["key"]].causes
        ]
        parameters = changes(past.parameters, self._run.parameters) if past and past.parameters else []
        if old is None:
            own = [] if inherited else list(map(str, parameters)) or [NEW]
        else:
            own = self._code_changes(old, record)
            for name, digests in new_inputs.items():
                if not (inherited and self._producers_of(digests)):
                    own += self._blame(name, old, record, parameters, bool(inherited or own))
        causes = tuple(sorted({*own} or {*inherited} or {NEW}))
        return Reason(causes, direct=bool(own) or causes == (NEW,))

    def _code_changes(self, old: Record, new: Record) -> list[str]:
        if old.code == new.code:
            return []
        before, after = self._history.code(old), self._history.code(new)
        found = changes(before, after) if before and after else []
        edits = [it for it in found if it.old and it.new]  # An edit is also why other files come or go.
        return list(map(str, edits or found)) or ["its code changed"]

    def _blame(self, name: str, old: Record, new: Record, parameters: list[Change], explained: bool) -> list[str]:
        """The parameters that show in a changed argument. Failing that, all that changed, or the argument."""
        before, after = (self._words(it.inputs[name][0]) if name in it.inputs else Counter() for it in (old, new))
        named = [it for it in parameters if it.name.rpartition(".")[2] == name]
        showing = [it for it in parameters if _shows(it, before, after)]
        if blamed := [it for it in named if it in showing] or named or showing:
            return list(map(str, blamed))
        return [] if explained else list(map(str, parameters)) or [f"its input `{name}` changed"]

    def _words(self, name: str) -> Counter[str]:
        with contextlib.suppress(MissingObjectError, DecodeError):
            if len(data := self._history.store.get(name)) < _SMALL_BYTES:
                return Counter(re.findall(r"[\w.+-]+", repr(decode(data)).lower()))
        return Counter()

    def _producers_of(self, digests: set[str]) -> list[Event]:
        return sorted((self._producers[it] for it in digests if it in self._producers), key=lambda it: it["time"])


def _outermost(run: PastRun) -> list[Event]:
    return [event for event in run.steps if "within" not in event]


def _shows(change: Change, before: Counter[str], after: Counter[str]) -> bool:
    """Whether an argument's words followed a parameter. Text such as `4x24x15` is looked for as its numbers."""

    def words(value: object) -> set[str]:
        if value is None:
            return set()
        word = str(value).lower()
        taken_apart = isinstance(value, str) and word not in before and word not in after
        return set(re.findall("[0-9]+", word) if taken_apart else ()) or {word}

    old, new = words(change.old), words(change.new)
    moved = old & set(before - after) or new & set(after - before)
    return bool(moved) and old <= set(before) and new <= set(after)


def _new_inputs(old: Record | None, new: Record) -> dict[str, set[str]]:
    """By changed argument: the objects that the precedent did not read through it."""
    before = old.inputs if old else {}
    return {name: set(it) - set(before.get(name, ())) for name, it in new.inputs.items() if it != before.get(name)}
