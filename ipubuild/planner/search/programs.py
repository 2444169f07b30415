"""The search over whole programs: start from plans that fit, then change one operator at a time."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import Crowding
from ipubuild.ir.graph import VIEW_OPS, Graph, Op
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import Outline, moments
from ipubuild.ir.views import View
from ipubuild.ir.work import Work
from ipubuild.kernels.prices import PHASE_OVERHEAD
from ipubuild.planner.convert.traffic import traffic_of
from ipubuild.planner.cost import PlanMetrics, Price, price
from ipubuild.planner.domain import IllegalPlanError, Restrictions, SearchDomain
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.families import Plan, follows_operands, generate
from ipubuild.planner.search.candidates import Offer, best_offers
from ipubuild.target.memory import MAX_ROW_BYTES

SWEEPS = 2
TRIES_PER_OPERATOR = 24
"""Offers tried for one operator in one sweep."""
TRIES_FOR_EVERYTHING = 80
"""Shared among the operators by their cycles."""
MINOR_ITERATIONS = 8
"""Beside a Repeat this long, pointwise operators outside it keep their likeliest plans."""
SLOWER_BY = 1.15
"""An offer is tried even if, alone, it takes this many times the cycles of the operator's present plan."""
MISSES_PER_VIEW = 2
MISSED_BY = 0.15
"""Offers whose results share a view are given up if the first few each lose this share of their own cycles."""
BYTE_PRICES = (0.0, 0.03, 0.15, 1.0, 1000.0)
"""Cycles that a byte is worth, in each attempt at a start that fits."""
RESIDENT_WEIGHT = 3
"""A resident byte burdens every operator, and so counts this many times more."""
MESSAGES_TO_FIT = 45_000_000
"""The search gives up on a program that does not fit once it has priced this many messages."""

Choice = tuple[Plan, ...]
"""A plan for each planned node, in order."""


@dataclass(frozen=True)
class Finalist:
    """A whole-program plan, with references to what the next steps need of it."""

    plans: Ref[dict[int, Plan]]
    outline: Ref[Outline]
    works: tuple[Ref[tuple[Work, ...]], ...]
    hops: tuple[Ref[Hop], ...]
    estimate: int
    compute_cycles: int


class Overflow(NamedTuple):
    """Why the leanest plan that was found is no finalist."""

    crowding: Crowding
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
    offers: tuple[tuple[int, tuple[Offer, ...]], ...],
    spare_bytes: int,
    finalists: int,
) -> Shortlist:
    """The best programs that leave `spare_bytes` free on every tile. `offers` pairs nodes with plan sets."""
    state = _Search(Walker(graph, domain, restrictions), offers, spare_bytes)
    best = state.start()
    for _ in range(SWEEPS):
        before, best = best, state.sweep(best)
        if best == before:
            break
    ranked = sorted(state.prices, key=state.rank)
    least = state.rank(ranked[0])
    if not least.fits:
        return Shortlist((), state.overflow(ranked[0]))
    if least.rerouted and restrictions.strict and len(ranked) == 1:
        (node, number), *_ = state.rerouted[ranked[0]]
        route = restrictions.strategies[node, number]
        raise IllegalPlanError(f"route_{number} cannot be {route} between these layouts; delete it", node)
    # Programs that cost exactly the same differ in nothing that matters.
    distinct: dict[PlanMetrics, Choice] = {}
    for choice in ranked:
        if state.rank(choice)[:2] == least[:2]:
            distinct.setdefault(state.prices[choice].metrics, choice)
    return Shortlist(tuple(map(state.finalist, list(distinct.values())[: finalists or None])))


def _following_plans(walker: Walker, node: int) -> Sequence[Plan]:
    try:
        return generate(walker.signatures[node], walker.domain, walker.restrictions.pins.get(node, {}), 0)
    except IllegalPlanError as error:
        raise IllegalPlanError(str(error), node) from None


class _Rank(NamedTuple):
    """Less is better, in this order."""

    excess_bytes: int
    rerouted: int
    cycles: int

    @property
    def fits(self) -> bool:
        return self.excess_bytes == 0

    @property
    def settled(self) -> bool:
        """Whether only cycles are left to gain."""
        return self.fits and not self.rerouted


class _Search:
    def __init__(self, walker: Walker, offers: tuple[tuple[int, tuple[Offer, ...]], ...], spare_bytes: int) -> None:
        self._walker, self._spare_bytes = walker, spare_bytes
        self._nodes = list(walker.signatures)
        self._offers = {
            node: {it.plan: it for it in best_offers(it for n, found in offers if n == node for it in found)}
            for node, signature in walker.signatures.items()
            if not follows_operands(signature.op)
        }
        self._followers = {node: _following_plans(walker, node) for node in self._nodes if node not in self._offers}
        self.prices: dict[Choice, Price] = {}
        self._messages: dict[Hop, int] = {}
        self.rerouted: dict[Choice, list[tuple[int, int]]] = {}
        """The routes of a plan file that each choice could not keep."""

    def rank(self, choice: Choice) -> _Rank:
        if choice not in self.prices:
            outline, wanted = self._outline(choice), self._walker.restrictions.strategies
            self.prices[choice] = price(outline)
            self.rerouted[choice] = [use for use, it in outline.strategies.items() if wanted.get(use, it) != it]
            self._messages.update({hop: traffic_of(hop).messages for hop in outline.hops()})
        found = self.prices[choice]
        return _Rank(max(found.excess_bytes + self._spare_bytes, 0), len(self.rerouted[choice]), found.metrics.cycles)

    def start(self) -> Choice:
        """The fastest plans, traded for leaner ones until all fit together."""
        starts = []
        for byte_price in BYTE_PRICES:
            starts.append(tuple(self._cheapest(node, byte_price) for node in self._nodes))
            if self.rank(starts[-1]).fits or self._exhausted:
                break
        return min(starts, key=self.rank)

    def sweep(self, best: Choice) -> Choice:
        for position, node in enumerate(self._nodes):
            if node not in self._walker.absorbed(dict(zip(self._nodes, best, strict=True))):
                best = self._improve(best, position, node)
        return best

    def _improve(self, start: Choice, position: int, node: int) -> Choice:
        best, offers = start, self._offers.get(node, {})
        # Results that are turned the wrong way for their reader all need the same costly rearrangement.
        missed: dict[View | None, list[bool]] = defaultdict(list)
        for plan in itertools.islice(self._alternatives(node, start[position], start), self._tries(node, start)):
            if self._exhausted and not self.rank(best).fits:
                break
            history = missed[offers[plan].family[1] if offers else None]
            if len(history) >= MISSES_PER_VIEW and all(history):
                continue
            choice = (*start[:position], plan, *start[position + 1 :])
            best = min(best, choice, key=self.rank)
            if offers and self.rank(choice).settled:
                lost = (self.rank(choice).cycles - self.rank(best).cycles) / self._iterations(node)
                history.append(lost > MISSED_BY * offers[plan].metrics.cycles)
        return best

    def _iterations(self, node: int) -> int:
        loop = self._walker.graph.loop_of(node)
        return loop.iterations if loop else 1

    def _tries(self, node: int, choice: Choice) -> int:
        """Effort goes where the cycles are, unless the program has yet to fit."""
        if not self.rank(choice).settled:
            long_rows = self.prices[choice].metrics.row_bytes > MAX_ROW_BYTES
            return TRIES_PER_OPERATOR if long_rows or self.rerouted[choice] or node in self._culprits(choice) else 0
        if node in self._followers:
            most = max(map(self._iterations, self._nodes))
            return TRIES_PER_OPERATOR if most < MINOR_ITERATIONS * self._iterations(node) else 0
        cycles = self._offers[node][choice[self._nodes.index(node)]].metrics.cycles * self._iterations(node)
        return min(TRIES_PER_OPERATOR, 2 + TRIES_FOR_EVERYTHING * cycles // max(self.rank(choice).cycles, 1))

    def finalist(self, choice: Choice) -> Finalist:
        outline, found = self._outline(choice), self.prices[choice]
        plans = refer(dict(zip(self._nodes, choice, strict=True)))
        works, hops = tuple(map(refer, outline.works())), tuple(map(refer, outline.hops()))
        return Finalist(plans, refer(outline), works, hops, found.metrics.cycles, found.compute_cycles)

    def overflow(self, choice: Choice) -> Overflow:
        found, timeline = self.prices[choice], moments(self._outline(choice).supersteps)
        node = timeline[min(found.crowding.moment, len(timeline) - 1)][0].node if timeline else None
        # Leaner plans take more exchanges, so they are no cure for long rows.
        hopeless = self._exhausted or found.metrics.row_bytes > MAX_ROW_BYTES
        culprits = () if hopeless else tuple(it for it in self._culprits(choice) if it in self._offers)
        return Overflow(found.crowding, node, found.metrics.row_bytes, culprits, self._exhausted)

    def _culprits(self, choice: Choice) -> list[int]:
        """The operators that made or will read the buffers that crowd the fullest tile."""
        owners, nodes = {node for node, *_ in self.prices[choice].crowding.live}, self._walker.graph.nodes
        for index, node in enumerate(nodes):
            if node.op in VIEW_OPS | {Op.EACH, Op.CACHED} and node.operands[0] in owners:
                owners.add(index)
        return [it for it in self._nodes if it in owners or not owners.isdisjoint(nodes[it].operands)]

    @property
    def _exhausted(self) -> bool:
        return sum(self._messages.values()) > MESSAGES_TO_FIT

    def _outline(self, choice: Choice) -> Outline:
        return self._walker.outline(dict(zip(self._nodes, choice, strict=True)))

    def _cheapest(self, node: int, byte_price: float) -> Plan:
        if node in self._followers:
            return self._followers[node][0]
        weights = {
            plan: it.cycles + byte_price * (it.peak_bytes + it.row_bytes + RESIDENT_WEIGHT * it.resident_bytes)
            for plan, it, _ in self._offers[node].values()
        }
        return min(weights, key=weights.__getitem__)

    def _alternatives(self, node: int, present: Plan, choice: Choice) -> Iterable[Plan]:
        """Plans that could improve on the present one, most promising first."""
        if node in self._followers:
            return self._followers[node]
        offers = {plan: metrics for plan, metrics, _ in self._offers[node].values()}
        if self.rerouted[choice]:
            return offers
        now, room = offers[present], -self.prices[choice].excess_bytes - self._spare_bytes
        if room < 0:
            return (plan for plan, it in offers.items() if not now._replace(cycles=0).dominates(it))
        return (
            plan
            for plan, it in offers.items()
            if it.cycles <= SLOWER_BY * now.cycles + PHASE_OVERHEAD
            and it.resident_bytes - now.resident_bytes <= room + max(now.peak_bytes - it.peak_bytes, 0)
        )
