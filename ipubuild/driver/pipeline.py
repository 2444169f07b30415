"""The layers, wired together. Nothing here is cached or computes: it passes references from step to step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ipubuild.backend.codegen.addressing import address_phases
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.packing import Assembled, describe
from ipubuild.backend.place.placement import place
from ipubuild.backend.schedule.problem import pose
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.backend.scoring import price_calls, score
from ipubuild.driver.catalog import recipe
from ipubuild.driver.checking import Checkable, check
from ipubuild.driver.packaging import assemble
from ipubuild.driver.planning import Planning
from ipubuild.driver.settings.request import Request
from ipubuild.driver.settings.schema import ModelSettings
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.placement import Misfit, Placement
from ipubuild.ir.score import Score
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.planner.lower.expand import expand
from ipubuild.planner.lower.link import Linked, link
from ipubuild.planner.search.programs import Finalist
from ipubuild.support.errors import InputError

Refs = tuple[Ref[Any], ...]


def model_of(run: Run, name: str, settings: ModelSettings) -> ModelRefs:
    try:
        step, arguments = recipe(settings)
        return run.load(run.call(step, *arguments, label=name))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


@dataclass
class Candidate:
    """A finalist on its way through the layers, each of which sets its field."""

    finalist: Finalist
    label: str
    expansions: Refs = ()
    transfers: Refs = ()
    linked: Linked = field(init=False)
    placement: Ref[Placement] = field(init=False)
    phases: Refs = ()
    problems: Refs = ()
    schedules: Refs = ()
    rows: Refs = ()
    score: Score | None = None


class Build:
    """One model's build. Iterating over `layers()` performs it, and stopping early stops it there."""

    def __init__(self, run: Run, model: ModelRefs, request: Request) -> None:
        self.run, self.model, self.request = run, model, request
        self._planning = Planning(run, model, request)
        self.graph, self.names = self._planning.graph, self._planning.names
        self.candidates: list[Candidate] = []
        self.scored: list[Candidate] = []
        self.package: Assembled | None = None

    @property
    def winner(self) -> Candidate:
        return min(self.scored, key=lambda it: it.score.cycles.total if it.score else 0)

    def layers(self) -> Iterator[str]:
        """Yields each layer's name when it is done. Layers come again if no finalist can be placed."""
        run, model, name = self.run, self.model, self.request.name
        yield "graph"
        for finalists in self._planning.shortlists():
            self.candidates = [Candidate(it, f"{name}/{number}") for number, it in enumerate(finalists)]
            yield "plan"
            self._for_each("expansions", expand, lambda it: zip(it.finalist.works))
            yield "expand"
            self._for_each("transfers", plan_transfers, lambda it: zip(it.finalist.hops))
            yield "transfers"
            run.map(self._link, self.candidates)
            yield "link"
            yield from self._place_and_schedule()
            if self.scored:
                break
        best = self.winner
        assert best.score
        parts = best.finalist.plans, best.finalist.outline, best.linked.program, best.placement
        described = run.load(run.call(describe, model.graph, self._planning.numbering, *parts, label=name))
        cycles = {
            "cycles": best.score.table,
            "call_cycles": run.call(price_calls, best.linked.program, self.request.target, label=name),
        }
        fields = {**described.fields, **cycles, "transfers": best.phases, "rows": best.rows}
        self.package = assemble(run, model, self.request.seed, fields, name)
        yield "package"
        check(run, Checkable(described.memory, described.fields["row_start"], best.phases, best.rows), name)
        yield "check"

    def _place_and_schedule(self) -> Iterator[str]:
        run, effort = self.run, self.request.settings.params.schedule.effort
        while self.candidates:
            outcomes = run.map(self._place, self.candidates)
            self._planning.misfit = next(filter(None, outcomes), self._planning.misfit)
            self.candidates = [it for it, misfit in zip(self.candidates, outcomes, strict=True) if not misfit]
            if not self.candidates:
                return
            yield "place"
            run.map(self._address, self.candidates)
            self._for_each("problems", pose, lambda it: zip(it.phases))
            yield "phases"
            self._for_each("schedules", schedule, lambda it: ((problem, effort) for problem in it.problems))
            yield "schedule"
            self._for_each("rows", encode, lambda it: zip(it.phases, it.schedules, strict=True))
            yield "encode"
            # Rows that outgrow their room send a finalist round again: the one way back to placement.
            fits = run.map(self._score, self.candidates)
            self.scored += [it for it, fit in zip(self.candidates, fits, strict=True) if fit]
            self.candidates = [it for it, fit in zip(self.candidates, fits, strict=True) if not fit]
        yield "score"

    def _link(self, it: Candidate) -> None:
        it.linked = self.run.load(
            self.run.call(link, it.finalist.outline, it.expansions, it.transfers, self.request.target, label=it.label)
        )

    def _place(self, it: Candidate) -> Misfit | None:
        row_bytes = it.score.outgrown_row_bytes if it.score else None
        outcome = self.run.load(self.run.call(place, it.linked.demands, row_bytes, label=it.label))
        if not isinstance(outcome, Ref):
            return outcome
        it.placement = outcome
        return None

    def _address(self, it: Candidate) -> None:
        it.phases = self.run.load(self.run.call(address_phases, it.linked.program, it.placement, label=it.label))

    def _score(self, it: Candidate) -> bool:
        it.score = self.run.load(
            self.run.call(
                score, it.linked.program, it.placement, it.phases, it.rows, self.request.target, label=it.label
            )
        )
        return it.score.outgrown_row_bytes is None

    def _for_each(self, result: str, step: Any, arguments: Callable[[Candidate], Iterator[tuple[Any, ...]]]) -> None:
        """Call a step for each part of each candidate, on all threads, and set the candidates' field."""
        calls = [(it, number, values) for it in self.candidates for number, values in enumerate(arguments(it))]
        refs = self.run.map(lambda call: self.run.call(step, *call[2], label=f"{call[0].label}/{call[1]}"), calls)
        for it in self.candidates:
            setattr(it, result, tuple(ref for call, ref in zip(calls, refs, strict=True) if call[0] is it))
