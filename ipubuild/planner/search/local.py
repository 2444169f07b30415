"""Local search over one graph, which is a region or a whole program: it changes one operator's plan at a time."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ipubuild.engine.notes import keep_note
from ipubuild.ir.graph import VIEW_OPS, Op
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.ir.program_plan import ProgramPlan
from ipubuild.planner.cost import BYTE_PRICES
from ipubuild.planner.domain import IllegalPlanError, SearchDomain
from ipubuild.planner.lower.pricing import Price
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.elementwise import Resident
from ipubuild.planner.ops.families import GENERATORS, FusingPlan, Plan
from ipubuild.planner.search.candidates import SMALL_CYCLES, Candidate
from ipubuild.planner.search.trials import Trials
from ipubuild.target.control import PHASE_OVERHEAD
from ipubuild.target.memory import MAX_ROW_BYTES

SWEEPS = 2
"""Over all operators. A search with a single try makes one."""
TRIES_PER_OPERATOR = 24
"""Candidates tried for one operator in one sweep."""
TRIES_FOR_EVERYTHING = 80
"""Shared among a program's operators by their cycles."""
MINOR_ITERATIONS = 8
"""Beside a Repeat this long, elementwise and rowwise operators outside it keep their likeliest plans."""
SLOWER_BY = 1.15
"""A candidate is tried even if, alone, it takes this many times the cycles of the operator's present plan."""
MISSES_PER_VIEW = 2
MISSED_BY = 0.15
"""Candidates whose results share a view are given up if the first few each lose this share of their own cycles."""
HOPELESS_BY = 0.5
"""They are given up at once if the first loses this share, or makes the rows too long."""
SMALL_ELEMENTS = 512
"""An elementwise or rowwise operator is tried on fewer tiles only if each would have no more than this many."""
NARROW_START_SLOWER_BY = 1.08
MESSAGES_TO_FIT, OPERATORS_TO_FIT = 45_000_000, 60_000
"""The search gives up on a program that does not fit once it has priced this many messages, or operators."""

Choice = tuple[Plan, ...]
"""A plan for each planned node, in order."""


class Rank(NamedTuple):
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


class Priced(NamedTuple):
    price: Price
    rerouted: list[tuple[int, int]]
    """The routes of a plan file that the choice could not keep."""
    last_result: Resident | None
    """Where the graph's last output lies."""


class LocalSearch:
    def __init__(
        self,
        walker: Walker,
        candidates: Mapping[int, Sequence[Candidate]],
        spare_bytes: int,
        tries: int = TRIES_FOR_EVERYTHING,
    ) -> None:
        """With no `tries`, only what is needed to fit is tried."""
        self.walker, self.nodes, self._spare_bytes, self._all_tries = walker, list(walker.sites), spare_bytes, tries
        self.candidates = {node: {entry.plan: entry for entry in found} for node, found in candidates.items()}
        self._followers = {
            node: self._following_plans(node, walker.domain) for node in self.nodes if node not in candidates
        }
        self._most_iterations = max((loop.iterations for loop in walker.graph.loops), default=1)
        self.priced: dict[Choice, Priced] = {}
        keep_note(lambda: Trials.of(self.nodes, {key: each.price for key, each in self.priced.items()}, spare_bytes))

    def program_plan(self, choice: Choice) -> ProgramPlan:
        return self.walker.program_plan(dict(zip(self.nodes, choice, strict=True)))

    def rank(self, choice: Choice) -> Rank:
        if (priced := self.priced.get(choice)) is None:
            program_plan, wanted = self.program_plan(choice), self.walker.restrictions.strategies
            rerouted = [use for use, route in program_plan.strategies.items() if wanted.get(use, route) != route]
            last = Resident(program_plan.reads[-1].layout, program_plan.reads[-1].view) if program_plan.reads else None
            priced = self.priced[choice] = Priced(self.walker.price(program_plan), rerouted, last)
        excess_bytes = max(priced.price.excess_bytes + self._spare_bytes, 0)
        return Rank(excess_bytes, len(priced.rerouted), priced.price.cost.cycles)

    def at_byte_price(self, byte_price: float, like: Choice | None = None) -> Choice:
        """Each operator's cheapest candidate. The other operators do as in `like`, or what is likeliest."""
        plans = dict(zip(self.nodes, like, strict=True)) if like else {n: p[0] for n, p in self._followers.items()}
        for node, found in self.candidates.items():
            plans[node] = min(found.values(), key=lambda candidate: candidate.cost.weighed(byte_price)).plan
        return tuple(plans[node] for node in self.nodes)

    def start(self) -> Choice:
        """The fastest plans, traded for leaner ones until all fit together."""
        starts = []
        for byte_price in BYTE_PRICES:
            starts.append(self.at_byte_price(byte_price))
            if self.rank(starts[-1]).fits or self.exhausted:
                break
        return min(starts, key=self.rank)

    def best(self) -> Choice:
        """From the usual start, and from one on fewer tiles if that is nearly as good."""
        start = self.start()
        best, narrow = self.descend(start), self._narrow_start(start)
        if narrow and self.rank(narrow).cycles <= NARROW_START_SLOWER_BY * self.rank(start).cycles:
            best = min(best, self.descend(narrow), key=self.rank)
        return best

    def _narrow_start(self, start: Choice) -> Choice | None:
        """The best program whose operators all keep to the same few tiles. One operator at a time would not find it."""
        small = self.rank(start).cycles < SMALL_CYCLES * len(self.nodes) * self._most_iterations
        if not (small and self.rank(start).settled and self._all_tries):
            return None
        starts: list[Choice] = []
        for domain in self.walker.domain.narrower(self.walker.domain.tile_count):
            plans = {
                node: self._following_plans(node, domain)[0] for node in self._followers if self._small(node, domain)
            }
            for node, found in self.candidates.items():
                within = (plan for plan, candidate in found.items() if candidate.tiles <= domain.fewer_tiles)
                plans[node] = next(within, None) or min(found.values(), key=lambda candidate: candidate.tiles).plan
            starts.append(tuple(plans.get(node, plan) for node, plan in zip(self.nodes, start, strict=True)))
            if self.rank(starts[-1]).cycles > NARROW_START_SLOWER_BY * self.rank(start).cycles:
                break
        return min((choice for choice in starts if choice != start), key=self.rank, default=None)

    def _small(self, node: int, domain: SearchDomain) -> bool:
        """Whether a tensor would still give each of these tiles only a little work."""
        elements = math.prod(self.walker.sites[node].signature.operands[0].type.shape)
        return domain.fewer_tiles * ROW_GRAIN < elements <= domain.fewer_tiles * SMALL_ELEMENTS

    def descend(self, best: Choice, count: int | None = None) -> Choice:
        """Improve each operator's plan in turn, or only those of the first `count`."""
        for _ in range(1 if self._all_tries == 1 else SWEEPS):
            before, absorbed = best, self._absorbed(best)
            for position, node in enumerate(self.nodes[:count]):
                if node not in absorbed and (better := self._improve(best, position, node)) is not best:
                    best, absorbed = better, self._absorbed(better)
            if best == before:
                break
        return best

    def culprits(self, choice: Choice) -> list[int]:
        """The operators that made or will read the buffers that crowd the fullest tile."""
        owners, nodes = {node for node, *_ in self.priced[choice].price.peak.live}, self.walker.graph.nodes
        for index, node in enumerate(nodes):
            if node.op in VIEW_OPS | {Op.EACH, Op.CACHED, Op.CONCAT} and not owners.isdisjoint(node.operands):
                owners.add(index)
        return [node for node in self.nodes if node in owners or not owners.isdisjoint(nodes[node].operands)]

    @property
    def exhausted(self) -> bool:
        messages = sum(traffic.messages for traffic in self.walker.conversions.traffics.values())
        return messages > MESSAGES_TO_FIT or len(self.priced) * len(self.nodes) > OPERATORS_TO_FIT

    def _absorbed(self, choice: Choice) -> dict[int, int]:
        return self.walker.absorbed(dict(zip(self.nodes, choice, strict=True)))

    def _following_plans(self, node: int, domain: SearchDomain) -> Sequence[Plan]:
        signature, pins = self.walker.sites[node].signature, self.walker.restrictions.pins.get(node, {})
        try:
            return GENERATORS[signature.family].plans(signature, domain, pins, 0)
        except IllegalPlanError as error:
            raise IllegalPlanError(str(error), node) from None

    def _improve(self, start: Choice, position: int, node: int) -> Choice:
        best, candidates = start, self.candidates.get(node, {})
        # Results that are turned the wrong way for their reader all need the same costly rearrangement.
        losses: dict[int | None, list[float]] = defaultdict(list)
        tries = self._tries(node, start[position], start)
        for plan in itertools.islice(self._alternatives(node, start[position], start) if tries else (), tries):
            if not self.rank(best).fits and self.exhausted:
                break
            history = losses[candidates[plan].result_view if candidates else None]
            if history and min(history) > (MISSED_BY if len(history) >= MISSES_PER_VIEW else HOPELESS_BY):
                continue
            choice = (*start[:position], plan, *start[position + 1 :])
            best = min(best, choice, key=self.rank)
            if not candidates:
                continue
            if self.rank(choice).settled:
                lost = (self.rank(choice).cycles - self.rank(best).cycles) / self._iterations(node)
                history.append(lost / candidates[plan].cost.cycles)
            elif self.rank(best).settled and self.priced[choice].price.cost.row_bytes > MAX_ROW_BYTES:
                history.append(math.inf)
        return best

    def _iterations(self, node: int) -> int:
        loop = self.walker.graph.loop_of(node)
        return loop.iterations if loop else 1

    def _tries(self, node: int, present: Plan, choice: Choice) -> int:
        """Effort goes where the cycles are, unless the program has yet to fit."""
        rank, priced = self.rank(choice), self.priced[choice]
        if not rank.settled:
            long_rows = priced.price.cost.row_bytes > MAX_ROW_BYTES
            return TRIES_PER_OPERATOR if long_rows or priced.rerouted or node in self.culprits(choice) else 0
        if node in self._followers:
            minor = self._most_iterations >= MINOR_ITERATIONS * self._iterations(node)
            return TRIES_PER_OPERATOR if self._all_tries and not minor else 0
        cycles = self.candidates[node][present].cost.cycles * self._iterations(node)
        return min(TRIES_PER_OPERATOR, 2 + self._all_tries * cycles // max(rank.cycles, 1))

    def _alternatives(self, node: int, present: Plan, choice: Choice) -> Iterable[Plan]:
        """Plans that could improve on the present one, most promising first."""
        if node in self._followers:
            domains = self.walker.domain.narrower(self.walker.domain.tile_count)
            narrow = [self._following_plans(node, domain)[0] for domain in domains if self._small(node, domain)]
            assert isinstance(present, FusingPlan)
            as_wide = self._following_plans(node, dataclasses.replace(self.walker.domain, fewer_tiles=present.tiles))
            return dict.fromkeys([*as_wide, *self._followers[node][:1], *narrow])
        costs = {plan: candidate.cost for plan, candidate in self.candidates[node].items()}
        if self.priced[choice].rerouted:
            return costs
        now, room = costs[present], -self.priced[choice].price.excess_bytes - self._spare_bytes
        if room < 0:
            return (plan for plan, cost in costs.items() if not now._replace(cycles=0).dominates(cost))
        return (
            plan
            for plan, cost in costs.items()
            if cost.cycles <= SLOWER_BY * now.cycles + PHASE_OVERHEAD
            and cost.resident_bytes - now.resident_bytes <= room + max(now.peak_bytes - cost.peak_bytes, 0)
        )
