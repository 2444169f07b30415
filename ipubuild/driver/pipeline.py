"""The layers, wired together. Nothing here is cached or computes: it passes references from step to step.

The finalist that is expected to win goes through all layers. Another goes on only while its lower bound could beat
the best score. What is called depends on results alone, never on which thread finishes first.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from ipubuild.backend.bounding import bound_exchanges
from ipubuild.backend.codegen.addressing import address_phases
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.packing import find_row_start
from ipubuild.backend.place.placement import place
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.backend.scoring import score
from ipubuild.driver import checking
from ipubuild.driver.catalog import model_of
from ipubuild.driver.contest import Contest
from ipubuild.driver.layers import Layer
from ipubuild.driver.machine_code import Kernels, assemble_kernels, generate_code, lay_out
from ipubuild.driver.outcome import Outcome, Standing
from ipubuild.driver.packaging import assemble
from ipubuild.driver.planning import Planning
from ipubuild.driver.records import Exchange, Linked, Placed, Scored
from ipubuild.driver.settings.request import Request
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run, by_ref
from ipubuild.engine.step import Step
from ipubuild.engine.store.objects import MissingObjectError
from ipubuild.ir.calls import Calls
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import PlacementFailure
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.ir.transfers import TransferPlan
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.planner.lower.expand import expand
from ipubuild.planner.lower.link import link
from ipubuild.planner.search.programs import Finalist
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError

T = TypeVar("T")
R = TypeVar("R")
Watch = Callable[[Outcome], None]

_FIRST_WAVE = 2
"""How many of a rival's exchanges are scheduled before its bound is looked at again. Each wave is twice the last."""


@dataclass(frozen=True)
class _Build:
    run: Run
    request: Request
    planning: Planning
    until: Layer


class _Entry(NamedTuple):
    """A finalist to place. It has `row_bytes` if its rows have outgrown their room."""

    linked: Linked
    row_bytes: Ints | None = None


def build(
    run: Run,
    request: Request,
    model: ModelRefs | None = None,
    until: Layer = Layer.CHECK,
    watch: Watch = lambda _: None,
) -> Outcome:
    """Build a model, by default the one that the request names. `watch` is called when a layer is done.

    A layer comes again for a finalist that is placed later. No package is handed out unchecked.
    """
    until = Layer.CHECK if until is Layer.PACKAGE else until
    model = model or model_of(run, request.name, request.settings.model(request.name))
    for outcome in _layers(_Build(run, request, Planning(run, model, request), until), model):
        watch(outcome)
        if outcome.layer == until:
            break
    return outcome


def _layers(build: _Build, model: ModelRefs) -> Iterator[Outcome]:
    run, request = build.run, build.request
    yield Outcome(Layer.GRAPH)
    for finalists in build.planning.shortlists():  # It raises an error when it has no more.
        standings = tuple(Standing(finalist.estimate, finalist.compute_cycles) for finalist in finalists)
        labels = [f"{request.name}/{number}" for number in range(len(finalists))]
        yield Outcome(Layer.PLAN, standings)
        expansions = _for_each_part(run, expand, labels, [finalist.works for finalist in finalists])
        yield Outcome(Layer.EXPAND, standings)
        transfers = _for_each_part(run, plan_transfers, labels, [finalist.reshards for finalist in finalists])
        yield Outcome(Layer.TRANSFERS, standings)
        parts = zip(range(len(finalists)), labels, finalists, expansions, transfers, strict=True)
        linked = run.map(lambda arguments: _link(build, *arguments), parts)
        contest = Contest(linked)
        yield _outcome(Layer.LINK, contest)
        kernels = assemble_kernels(run, request.name, linked)
        yield _outcome(Layer.KERNELS, contest)
        yield from _hold_contest(build, contest, linked, kernels)
        if winner := contest.best:
            break
    assert winner
    done = _outcome(Layer.SCORE, contest, winner.placed)
    yield done
    code = generate_code(run, build.planning, winner.placed, request.name)
    yield done._replace(layer=Layer.CODEGEN)
    package, checkable = assemble(run, request, model, build.planning.numbering, winner, code)
    yield done._replace(layer=Layer.PACKAGE, package=package)
    if not winner.is_checked:
        _check_all(build, winner)
    checking.check_room_and_memory(run, checkable, request.name)
    yield done._replace(layer=Layer.CHECK, package=package)


def _hold_contest(build: _Build, contest: Contest, finalists: Sequence[Linked], kernels: Kernels) -> Iterator[Outcome]:
    """The layers from `place` to `score`. Rows that outgrow their room are the one way back to placement."""
    waiting = [_Entry(linked) for linked in finalists]
    while waiting := [entry for entry in waiting if contest.can_win(entry.linked)]:
        # The score to beat will be close to the best estimate, so those with a bound below that are placed together.
        expected = min(waiting, key=lambda entry: entry.linked.finalist.estimate).linked
        limit = max(expected.finalist.estimate, contest.bound(expected))
        batch = [entry for entry in waiting if contest.bound(entry.linked) <= limit]
        waiting = [entry for entry in waiting if contest.bound(entry.linked) > limit]
        batch.sort(key=lambda entry: (entry.linked is not expected, contest.bound(entry.linked)))
        if not (placements := _place(build, contest, batch, kernels)):
            continue
        yield _outcome(Layer.PLACE, contest)
        contenders = _address(build.run, placements)
        yield _outcome(Layer.PHASES, contest, contenders[0])
        for placed in contenders:
            if _may_win(build, contest, placed) and (scored := _finish(build, contest, placed)):
                if scored.score.outgrown_row_bytes is None:
                    contest.enter(scored, build.run.load(scored.score.table))
                else:
                    waiting.append(_Entry(placed.linked, scored.score.outgrown_row_bytes))
        yield _outcome(Layer.SCHEDULE, contest, contenders[0])
        yield _outcome(Layer.ENCODE, contest, contenders[0])


def _link(
    build: _Build,
    number: int,
    label: str,
    finalist: Finalist,
    expansions: tuple[Ref[tuple[Calls, ...]], ...],
    transfers: tuple[Ref[TransferPlan], ...],
) -> Linked:
    run, target = build.run, build.request.target
    linked = run.load(
        run.cached(link, label)(by_ref(finalist.program_plan), by_ref(expansions), by_ref(transfers), target)
    )
    bounds = run.load(run.cached(bound_exchanges, f"{label}/bounds")(by_ref(linked.program), target))
    return Linked(number, label, finalist, linked.program, linked.constraints, bounds, linked.variants)


def _place(build: _Build, contest: Contest, entries: Sequence[_Entry], kernels: Kernels) -> list[Placed]:
    """Those that can be placed. The others leave the contest."""
    run, placements, failures = build.run, [], []

    def attempt(entry: _Entry) -> Placed | PlacementFailure:
        linked, code = entry.linked, lay_out(run, build.planning, entry.linked, kernels)
        result = run.load(
            run.cached(place, linked.label)(by_ref(linked.constraints), by_ref(code.room), entry.row_bytes)
        )
        return Placed(linked, code, result) if isinstance(result, Ref) else result

    for entry, result in zip(entries, run.map(attempt, entries), strict=True):
        if isinstance(result, Placed):
            placements.append(result)
        else:
            failures.append(result)
            del contest.standings[entry.linked.number]
    build.planning.failure = next(iter(failures), build.planning.failure)
    return placements


def _address(run: Run, placements: Sequence[Placed]) -> list[Placed]:
    """The same, with their exchanges."""

    def phases_of(placed: Placed) -> tuple[Ref[Phase], ...]:
        linked = placed.linked
        return run.load(run.cached(address_phases, linked.label)(by_ref(linked.program), by_ref(placed.placement)))

    phases = run.map(phases_of, placements)
    problems = _for_each_part(run, build_problem, [placed.linked.label for placed in placements], phases)
    addressed = []
    for placed, own_phases, own_problems in zip(placements, phases, problems, strict=True):
        labels = [f"{placed.linked.label}/{index}" for index in range(len(own_phases))]
        exchanges = map(Exchange, labels, own_phases, own_problems, placed.linked.bounds.exchanges)
        addressed.append(replace(placed, exchanges=tuple(exchanges)))
    return addressed


def _may_win(build: _Build, contest: Contest, placed: Placed) -> bool:
    """Schedule a rival's exchanges, a wave at a time, for as long as its bound could beat the best score."""
    run, wave_size = build.run, _FIRST_WAVE
    contest.tighten(placed)
    while contest.best and contest.can_win(placed.linked) and (wave := contest.unscheduled(placed)[:wave_size]):
        rows = run.map(lambda exchange: _encode(build, placed, exchange, _schedule(build, exchange)), wave)
        events = [run.load(own).events for own in rows]
        contest.row_events.update(zip((exchange.problem for exchange in wave), events, strict=True))
        contest.tighten(placed)
        wave_size *= 2
    return contest.can_win(placed.linked)


def _finish(build: _Build, contest: Contest, placed: Placed) -> Scored | None:
    """Take each exchange through `schedule`, `encode` and `check` without waiting for the others, largest first.

    A rival of a finalist that has been scored is checked only once it has won.
    """
    run, label = build.run, placed.linked.label
    reserved = _reserved(run, placed) if build.until is Layer.CHECK and not contest.best else None
    rows: dict[int, Ref[ExchangeRows]] = {}

    def finish_alike(indices: list[int]) -> None:
        for index in indices:
            exchange = placed.exchanges[index]
            starts = _schedule(build, exchange)
            if build.until is not Layer.SCHEDULE:
                rows[index] = _encode(build, placed, exchange, starts)
            if reserved:
                _check(build, placed, index, rows[index], reserved)

    # Exchanges with one problem share a thread, since another thread could only wait for their schedule.
    alike: dict[Ref[Problem], list[int]] = defaultdict(list)
    for index in sorted(range(len(placed.exchanges)), key=lambda index: -placed.exchanges[index].bound.destinations):
        alike[placed.exchanges[index].problem].append(index)
    run.map(finish_alike, alike.values())
    if build.until in (Layer.SCHEDULE, Layer.ENCODE):
        return None
    contest.row_events.update({problem: run.load(rows[first]).events for problem, (first, *_) in alike.items()})
    in_order = tuple(rows[index] for index in sorted(rows))
    program, placement, phases = by_ref(placed.linked.program), by_ref(placed.placement), by_ref(placed.phases)
    cycles = run.cached(score, label)(
        program, placement, by_ref(placed.code.room), phases, by_ref(in_order), build.request.target
    )
    return Scored(placed, in_order, run.load(cycles), is_checked=reserved is not None)


def _reserved(run: Run, placed: Placed) -> Ref[Ints]:
    label = placed.linked.label
    row_start = run.cached(find_row_start, f"{label}/row start")(by_ref(placed.placement))
    return checking.reserved_memory(run, row_start, label)


def _check(build: _Build, placed: Placed, index: int, rows: Ref[ExchangeRows], reserved: Ref[Ints]) -> None:
    exchange = placed.exchanges[index]
    with _explaining(build, placed, exchange):
        checking.check_one_exchange(build.run, index, exchange.phase, rows, reserved, build.request.name)


def _check_all(build: _Build, scored: Scored) -> None:
    placed, reserved = scored.placed, _reserved(build.run, scored.placed)
    build.run.map(lambda index: _check(build, placed, index, scored.rows[index], reserved), range(len(scored.rows)))


def _schedule(build: _Build, exchange: Exchange) -> Ref[Schedule]:
    effort = build.request.settings.params.schedule.effort
    return build.run.cached(schedule, exchange.label)(by_ref(exchange.problem), effort)


def _encode(build: _Build, placed: Placed, exchange: Exchange, starts: Ref[Schedule]) -> Ref[ExchangeRows]:
    with _explaining(build, placed, exchange):
        return build.run.cached(encode, exchange.label)(by_ref(exchange.phase), by_ref(starts))


@contextlib.contextmanager
def _explaining(build: _Build, placed: Placed, exchange: Exchange) -> Iterator[None]:
    """Steps know no names, so say which operator and which transfers a refusal of rows is about."""
    try:
        yield
    except MissingObjectError:
        raise
    except CheckError as error:
        from ipubuild.driver.illegal import explain_refusal

        starts = _schedule(build, exchange)
        message = explain_refusal(build.run, build.planning.names, placed.linked, exchange, starts, str(error))
        raise CheckError(message) from None


def _for_each_part(
    run: Run, step: Step[[T], R], labels: Sequence[str], parts: Sequence[Sequence[Ref[T]]]
) -> list[tuple[Ref[R], ...]]:
    """Call a step for each part of each finalist, on all threads."""

    def call(label: str, part: Ref[T]) -> Ref[R]:
        return run.cached(step, label)(by_ref(part))

    calls = [
        (f"{label}/{index}", part) for label, own in zip(labels, parts, strict=True) for index, part in enumerate(own)
    ]
    results = iter(run.map(lambda arguments: call(*arguments), calls))
    return [tuple(next(results) for _ in own) for own in parts]


def _outcome(layer: Layer, contest: Contest, leader: Placed | None = None) -> Outcome:
    return Outcome(layer, tuple(contest.standings.values()), leader.phases if leader else ())
