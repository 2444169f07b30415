"""Each region's Pareto set of plans, by the layout that it is handed and the one that it hands on."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.graph import Graph, Op
from ipubuild.planner.cost import BYTE_PRICES, Cost, pareto
from ipubuild.planner.domain import Restrictions, SearchDomain
from ipubuild.planner.fusion import sites
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.elementwise import Ownership, Resident
from ipubuild.planner.search.candidates import Candidate, CandidateSets, by_node
from ipubuild.planner.search.cutting import Piece, cut
from ipubuild.planner.search.local import MINOR_ITERATIONS, TRIES_FOR_EVERYTHING, Choice, LocalSearch
from ipubuild.target.memory import INTERLEAVED_ELEMENT_BYTES

LAYOUTS_KEPT = 3
"""Of those that a region can hand on, where it has tries to spare. Otherwise it keeps two, or one."""
MIN_TRIES_TO_SPARE = 8
WORTH_KEEPING = 1.05
"""A layout is kept only if the region hands it on within this factor of its fewest cycles."""


@dataclass(frozen=True)
class Region:
    """All that a region's search depends on. Its budgets are rounded, so that changes elsewhere seldom reach them."""

    graph: Graph
    domain: SearchDomain
    restrictions: Restrictions
    candidates: dict[int, tuple[Candidate, ...]]
    handed: int | None
    """The argument that the region before hands on. The others are taken to lie in spread rows."""
    spare_bytes: int
    tries: int


class RegionUse(NamedTuple):
    """Where a region stands in its graph."""

    region: Ref[Region]
    nodes: tuple[int, ...]
    iterations: int
    follows: bool
    """Whether it reads what the region before hands on."""


class Option(NamedTuple):
    plans: Choice
    cost: Cost
    hands_on: Resident | None
    """None for spread rows."""


class Options(NamedTuple):
    nodes: tuple[int, ...]
    """The region's planned nodes."""
    handed: Resident | None
    options: tuple[Option, ...]
    layouts: tuple[Resident, ...]
    """Those other than spread rows that the fast options hand on. The next region is adapted to each."""


@step(layer="plan")
def partition(
    graph: Graph, domain: SearchDomain, restrictions: Restrictions, sets: CandidateSets, spare_bytes: int
) -> tuple[RegionUse, ...]:
    """The graph's regions in order, or none if it is small enough to be searched whole."""
    pieces, candidates = cut(graph, sites(graph, domain.target)), by_node(sets)
    fastest = [
        piece.iterations * sum(candidates[node][0].cost.cycles for node in piece.nodes if node in candidates)
        for piece in pieces
    ]
    all_weights, found = _weight_bytes(graph), list[RegionUse]()
    for before, piece, cycles in zip([None, *pieces], pieces, fastest, strict=False):
        share = TRIES_FOR_EVERYTHING * cycles / max(sum(fastest), 1)
        minor = MINOR_ITERATIONS * piece.iterations <= max(other.iterations for other in pieces)
        tries = 0 if minor and share < MIN_TRIES_TO_SPARE else 2 ** math.ceil(math.log2(max(share, 1)))
        others = max(all_weights - _weight_bytes(piece.graph), 0) // domain.tile_count
        spare = spare_bytes + others - others % INTERLEAVED_ELEMENT_BYTES
        handed = piece.nodes.index(before.last) if before and before.last in piece.nodes else None
        local = {index: candidates[node] for index, node in enumerate(piece.nodes) if node in candidates}
        local = {index: entries for index, entries in local.items() if piece.graph.nodes[index].operands}
        region = Region(piece.graph, domain, _local(restrictions, piece), local, handed, spare, tries)
        found.append(RegionUse(refer(region), piece.nodes, piece.iterations, handed is not None))
    return tuple(found)


@step(layer="plan")
def search_region(region: Region) -> Options:
    """With its arguments in spread rows."""
    search = _search(region, None)
    best = search.best() if region.tries >= MIN_TRIES_TO_SPARE else search.descend(search.start())
    lean = [search.at_byte_price(byte_price, best) for byte_price in BYTE_PRICES[1:]]
    ranked, kept = sorted(search.priced, key=search.rank), dict[Resident | None, Choice]()
    for choice in ranked:
        rank, least = search.rank(choice), search.rank(best)
        if rank.excess_bytes == least.excess_bytes and rank.cycles <= WORTH_KEEPING * least.cycles:
            kept.setdefault(search.priced[choice].last_result, choice)
    fewer = 1 if region.tries == 1 else 2
    fast = list(kept.values())[: LAYOUTS_KEPT if region.tries >= MIN_TRIES_TO_SPARE else fewer]
    runner_up = ranked[1:2] if region.tries >= MIN_TRIES_TO_SPARE else []
    return _options(search, None, [*fast, *runner_up], lean)


@step(layer="plan")
def adapt_region(region: Region, known: Options, handed: Resident) -> Options:
    """The known options when the region is handed another layout, and the best of them with a start that suits it."""
    search = _search(region, handed)
    choices = [option.plans for option in known.options]
    first_product = next((position for position, node in enumerate(search.nodes) if node in region.candidates), 0)
    adapted = search.descend(min(choices, key=search.rank), first_product + 1)
    return _options(search, handed, [adapted], choices)


def _search(region: Region, handed: Resident | None) -> LocalSearch:
    arrivals = {
        index: (handed if index == region.handed else None)
        or Resident.spread(node.type.shape, region.domain.tile_count)
        for index, node in enumerate(region.graph.nodes)
        if node.op == Op.ARGUMENT
    }
    walker = Walker(region.graph, region.domain, region.restrictions, arrivals)
    return LocalSearch(walker, region.candidates, region.spare_bytes, region.tries)


def _options(search: LocalSearch, handed: Resident | None, kept: list[Choice], others: Iterable[Choice]) -> Options:
    """The `kept` choices, and those `others` that trade cycles for memory or hand on another layout."""

    def option(choice: Choice) -> Option:
        search.rank(choice)
        price, _, result = search.priced[choice]
        in_rows = result and result == Resident.spread(result.view.shape, search.walker.domain.tile_count)
        return Option(choice, price.cost, None if in_rows else result)

    options = pareto(map(option, dict.fromkeys([*kept, *others])), lambda one: one.cost, lambda one: one.hands_on)
    layouts = tuple(dict.fromkeys(layout for _, _, layout in map(option, kept) if layout))
    return Options(tuple(search.nodes), handed, tuple(dict.fromkeys([*map(option, kept), *options])), layouts)


def _local(restrictions: Restrictions, piece: Piece) -> Restrictions:
    """A region keeps the pins. Carries lie in spread rows, since both ends of a loop must agree on their layout."""
    pins = {index: restrictions.pins.get(node, {}) for index, node in enumerate(piece.nodes)}
    for index, node in enumerate(piece.graph.nodes):
        if node.op == Op.CARRY:
            pins[index] = {"ownership": Ownership.ROWS} | pins.get(index, {})
    pins = {index: fields for index, fields in pins.items() if fields and piece.graph.nodes[index].operands}
    return dataclasses.replace(restrictions, pins=pins, strategies={}, strict=False)


def _weight_bytes(graph: Graph) -> int:
    weights = (node.type for node in graph.nodes if node.op in (Op.WEIGHT, Op.STATE))
    return sum(math.prod(weight.shape) * weight.precision.size_bytes for weight in weights)
