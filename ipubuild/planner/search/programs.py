"""From the regions' options to finalists. Only the best few programs are priced whole.

That last pricing is needed because neighbours share exchanges, and because memory is a maximum over tiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import PeakMemory
from ipubuild.ir.graph import Graph
from ipubuild.ir.program_plan import ProgramPlan, moments
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.work import Work
from ipubuild.planner.cost import Cost
from ipubuild.planner.domain import IllegalPlanError, Restrictions, SearchDomain
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.families import Plan
from ipubuild.planner.search.candidates import CandidateSets, by_node
from ipubuild.planner.search.joining import Path, join
from ipubuild.planner.search.local import Choice, LocalSearch
from ipubuild.planner.search.regions import Options, RegionUse
from ipubuild.support.arrays import ceil_div
from ipubuild.target.memory import MAX_ROW_BYTES

PRICED_WHOLE = 6
"""How many joined programs that fit are priced, unless more finalists are asked for; and as many that do not."""
MINOR_SHARE = 1 / 50
"""A program is passed over if it differs from a faster one only in regions with less than this share of the cycles."""
TRANSFERS_PER_FINALIST = 500_000
"""Scheduling this many takes seconds, so a larger program counts as several finalists."""


@dataclass(frozen=True)
class Finalist:
    """A whole-program plan, with references to what the next steps need of it."""

    plans: Ref[dict[int, Plan]]
    program_plan: Ref[ProgramPlan]
    works: tuple[Ref[tuple[Work, ...]], ...]
    reshards: tuple[Ref[Reshard], ...]
    estimate: int
    compute_cycles: int


class Overflow(NamedTuple):
    """Why the leanest plan that was found is no finalist."""

    peak: PeakMemory
    node: int | None
    """The operator that is running at that moment."""
    row_bytes: int
    culprits: tuple[int, ...]
    """The operators whose leaner plans might help."""
    exhausted: bool
    """Whether the search stopped with plans untried."""


@dataclass(frozen=True)
class Shortlist:
    finalists: tuple[Finalist, ...]
    """Fewest estimated cycles first."""
    overflow: Overflow | None = None


@step(layer="plan")
def search(
    graph: Graph,
    domain: SearchDomain,
    restrictions: Restrictions,
    sets: CandidateSets,
    uses: tuple[RegionUse, ...],
    searched: tuple[tuple[Options, ...], ...],
    spare_bytes: int,
    finalists: int,
) -> Shortlist:
    """The best programs that leave `spare_bytes` free on every tile. A graph with no regions is searched here."""
    state = LocalSearch(Walker(graph, domain, restrictions), by_node(sets), spare_bytes)
    if uses:
        _price_joined(state, uses, searched, max(finalists, PRICED_WHOLE) if finalists else None)
        if not any(state.rank(choice).settled for choice in state.priced):
            state.descend(min([*state.priced, state.start()], key=state.rank))
    else:
        state.best()
    ranked = sorted(state.priced, key=state.rank)
    least = state.rank(ranked[0])
    if not least.fits:
        return Shortlist((), _overflow(state, ranked[0]))
    if least.rerouted and restrictions.strict and len(ranked) == 1:
        (node, number), *_ = state.priced[ranked[0]].rerouted
        route = restrictions.strategies[node, number]
        raise IllegalPlanError(f"route_{number} cannot be {route} between these layouts; delete it", node)
    # Programs that cost exactly the same differ in nothing that matters.
    distinct: dict[Cost, Choice] = {}
    for choice in ranked:
        if state.rank(choice)._replace(cycles=least.cycles) == least:
            distinct.setdefault(state.priced[choice].price.cost, choice)
    size = max(ceil_div(state.priced[ranked[0]].price.transfers, TRANSFERS_PER_FINALIST), 1)
    chosen = list(distinct.values())[: max(finalists // size, 1) if finalists else None]
    return Shortlist(tuple(_finalist(state, choice) for choice in chosen))


def _price_joined(
    state: LocalSearch, uses: Sequence[RegionUse], searched: Sequence[Sequence[Options]], wanted: int | None
) -> None:
    """Price the fastest. One that does not fit shows how much leaner the next must be. The leanest come last."""

    def excess_of(path: Path) -> int:
        plans = path.plans(uses, searched)
        return state.rank(tuple(plans[node] for node in state.nodes)).excess_bytes

    most_bytes, fitting, failures = float("inf"), list[Path](), 0
    paths = join(uses, searched)
    for path in paths:
        if len(fitting) == wanted or failures == PRICED_WHOLE:
            break
        if path.cost.total_bytes > most_bytes:
            continue
        if wanted and any(path.differing_cycles(other, uses) < MINOR_SHARE * path.cost.cycles for other in fitting):
            fitting.append(path)
            continue
        if excess_bytes := excess_of(path):
            # A path's bytes are only an estimate, so the first steps are cautious.
            failures += 1
            most_bytes = path.cost.total_bytes - excess_bytes * min(failures, 2) // 2
        else:
            fitting.append(path)
    if not fitting:
        excess_of(min(paths, key=lambda path: path.cost.total_bytes))
        excess_of(min(paths, key=lambda path: path.cost.row_bytes))


def _finalist(state: LocalSearch, choice: Choice) -> Finalist:
    program_plan, price = state.program_plan(choice), state.priced[choice].price
    plans = refer(dict(zip(state.nodes, choice, strict=True)))
    works, reshards = tuple(map(refer, program_plan.works())), tuple(map(refer, program_plan.reshards()))
    return Finalist(plans, refer(program_plan), works, reshards, price.cost.cycles, price.compute_cycles)


def _overflow(state: LocalSearch, choice: Choice) -> Overflow:
    price, timeline = state.priced[choice].price, moments(state.program_plan(choice).supersteps)
    node = timeline[min(price.peak.moment, len(timeline) - 1)][0].node if timeline else None
    # Leaner plans take more exchanges, so they are no cure for long rows.
    hopeless = state.exhausted or price.cost.row_bytes > MAX_ROW_BYTES
    culprits = () if hopeless else tuple(culprit for culprit in state.culprits(choice) if culprit in state.candidates)
    return Overflow(price.peak, node, price.cost.row_bytes, culprits, state.exhausted)
