"""A past build, read from the log and the store. Nothing is computed again, and nothing is written."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ipubuild.engine.action import Record
from ipubuild.engine.encoding import DecodeError, Ref, decode
from ipubuild.engine.history.runs import History, PastRun
from ipubuild.engine.store.objects import MissingObjectError
from ipubuild.ir.graph import Names
from ipubuild.ir.program import Program
from ipubuild.planner.canonical import canonical
from ipubuild.support.errors import InputError
from ipubuild.tools.show.report import Facts, Report

T = TypeVar("T")


class Done(NamedTuple):
    """A step that gave a result."""

    position: int
    """In the run's log."""
    layer: str
    label: str
    record: str
    result: Ref[Any]

    @property
    def parent(self) -> str:
        """The label of the finalist that it is a part of."""
        return self.label.rpartition("/")[0]

    @property
    def number(self) -> int:
        return int(self.label.rpartition("/")[2])


class PastBuild:
    def __init__(self, history: History, run: PastRun) -> None:
        self.history, self.run = history, run
        self.steps = [
            Done(position, event["layer"], event["label"], event["record"], Ref(event["result"]))
            for position, event in enumerate(run.steps)
            if "within" not in event
        ]
        self.model = self.steps[0].label.partition("/")[0] if self.steps else ""
        self._values: dict[str, Any] = {}

    def load(self, ref: Ref[T]) -> T:
        if ref.digest not in self._values:
            try:
                self._values[ref.digest] = decode(self.history.store.get(ref.digest))
            except MissingObjectError:
                raise self._gone("was collected, or is only in a shared cache") from None
            except DecodeError as error:
                raise self._gone(f"was made by other source ({error})") from None
        return cast(T, self._values[ref.digest])

    def record(self, done: Done) -> Record:
        if record := self.history.record(done.record):
            return record
        raise self._gone("was collected")

    def function(self, done: Done) -> str:
        return self.record(done).step.rpartition(".")[2]

    def argument(self, done: Done, name: str) -> Any:
        return self.load(Ref(self.record(done).inputs[name][0]))

    def note(self, done: Done, kind: type[T]) -> T | None:
        last = self.load(Ref[Any](self.record(done).outputs[-1]))
        return last if isinstance(last, kind) else None

    def labelled(self, layer: str, label: str, function: str) -> list[Done]:
        alike = (done for done in self.steps if done.label == label and done.layer == layer)
        return [done for done in alike if self.function(done) == function]

    def latest(self, layer: str, label: str, function: str, before: Done | None = None) -> Done | None:
        """A build that goes back uses its labels again, so a step belongs with the last such one before it."""
        found = self.labelled(layer, label, function)
        return next((done for done in reversed(found) if not before or done.position < before.position), None)

    def earlier_result(self, layer: str, label: str, function: str, before: Done) -> Any:
        done = self.latest(layer, label, function, before)
        if done is None:
            raise self._gone(f"is not in the log ({layer}/{label})")
        return self.load(done.result)

    def program(self, finalist: str, before: Done) -> Program:
        return cast(Program, self.load(self.earlier_result("link", finalist, "link", before).program))

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """By the planner's number for a node."""
        if described := self.latest("package", self.model, "describe"):
            section = self.latest("package", f"{self.model}/names", "encode_section")
            if section:
                names: Names = self.argument(section, "value")
                return tuple(names.nodes[node] for node in self.argument(described, "numbering").nodes)
        for made in (self.load(done.result) for done in self.steps if done.layer == "graph"):
            _, numbering = canonical(self.load(made.graph))
            return tuple(self.load(made.names).nodes[node] for node in numbering.nodes)
        partition = self.latest("plan", f"{self.model}/partition", "partition")
        count = len(self.argument(partition, "graph").nodes) if partition else 0
        return tuple(f"node {node}" for node in range(count))

    @functools.cached_property
    def scores(self) -> dict[int, int]:
        """The cycles of the finalists that were scored, by their numbers."""
        found = ((done.number, self.load(done.result)) for done in self.steps if done.layer == "score")
        return {number: score.cycles.total for number, score in found if score.outgrown_row_bytes is None}

    @property
    def leader(self) -> int:
        """The finalist that won, or that was expected to if none was scored."""
        return min(sorted(self.scores), key=self.scores.__getitem__, default=0)

    def _gone(self, fate: str) -> InputError:
        return InputError(
            f"run {self.run.id}: a result that this needs {fate}; make it again with `ipubuild build {self.model}`, "
            f"at the commit and with the parameters in `ipubuild log {self.run.id} --json`, and keep it with "
            "`ipubuild cache pin last`"
        )


class View(NamedTuple):
    """How one kind of step is shown."""

    summary: Callable[[PastBuild, Done], Facts]
    """Its line in the layer's list."""
    tables: Callable[[PastBuild, Done], Report] = lambda *_: []
