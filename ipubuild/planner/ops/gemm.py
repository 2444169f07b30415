"""The GEMM generator: which plans are worth pricing exactly."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import Sharing
from ipubuild.ir.layout.spread import part_counts
from ipubuild.planner.domain import IllegalPlanError, Pins, SearchDomain
from ipubuild.planner.ops.gemm_bounds import Bounds, bounds_of, cells_of
from ipubuild.planner.ops.gemm_plan import (
    FLAT,
    ONE_TILE,
    GemmPlan,
    Grid,
    Memory,
    Orientation,
    Owners,
    Problem,
    problem_of,
    require_legal,
)
from ipubuild.planner.signature import Signature
from ipubuild.support.arrays import Bools, Ints, ceil_div

GRIDS_PER_CLASS = 6
"""Grids priced for each orientation and each way of keeping weights."""
BRIEF_GRIDS_PER_CLASS = 3
GRIDS_WITH_VARIATIONS = 2
"""The best of those are also tried with other owners and numberings."""
BOUND_SPREAD = 1.1
"""A grid is dropped if its bound is this many times the best one of its class."""
ROUNDS = (1, 2, 3, 4, 6, 9, 14, 22, 34, 54, 90, 150)
CONTENDING_SPREAD = 2
"""Several rounds are tried on the grids whose bound with one is within this factor of the best."""
STREAMED_STAGE = 2
"""Partials per exchange, where all at once would not fit."""
MAX_MESSAGES_PER_OWNER = 48
"""Boxes of owners that need more than this never beat flat slices, and are slow to price."""


class _Candidate(NamedTuple):
    excess_bytes: int
    cycles: int
    template: GemmPlan
    grid: list[int]
    """With the batch last."""


def gemm_plans(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> list[GemmPlan]:
    """Promising plans that keep the pinned fields, and fit `budget_bytes` a tile if any can."""
    classes: dict[Any, list[_Candidate]] = defaultdict(list)
    refusal, stepped = None, any(operand.stepped for operand in signature.operands)
    if pins.get("inputs") is Sharing.COPIES:  # A plan file's decision stands above the limit.
        domain = dataclasses.replace(domain, input_copies=None)
    narrow = {"rounds": 1, "stage": 0} if domain.fewer_tiles else {}
    for orientation in _choices(pins, "orientation", *Orientation):
        problem = problem_of(signature, orientation)
        try:
            grids = _grids(problem, domain, {**pins, "orientation": orientation})
        except IllegalPlanError as error:
            refusal = refusal or error
            continue
        templates = list(_templates(problem, domain, {**narrow, **pins, "orientation": orientation}, stepped))
        cells, contending = cells_of(templates[0], grids, problem, domain), np.zeros(len(grids), bool)
        for rounds, alike in itertools.groupby(templates, key=lambda template: template.rounds):
            # More rounds only slow a grid down, so they are tried on those that are fast with the fewest.
            fewest = rounds == pins.get("rounds", 1)
            tried = cells if fewest else cells.take(np.flatnonzero(contending))
            for template in alike:
                bounds = bounds_of(template, tried, problem, domain)
                if fewest and bounds.legal.any():
                    contending |= bounds.cost.cycles <= CONTENDING_SPREAD * bounds.cost.cycles[bounds.legal].min()
                classes[orientation, template.weights] += _best(template, tried.grids, bounds, budget_bytes)
    ranked = [sorted(found, key=attrgetter("excess_bytes", "cycles")) for found in classes.values() if found]
    if not ranked:
        raise refusal or IllegalPlanError("no grid suits the other decisions; leave more of them to the search")
    least_excess = min(found[0].excess_bytes for found in ranked)
    plans = [plan for found in ranked for plan in _shortlist(found, least_excess, signature, domain, pins)]
    return list(dict.fromkeys(plans))


def _choices(pins: Pins, name: str, *free: Any) -> tuple[Any, ...]:
    return (pins[name],) if name in pins else free


def _grids(problem: Problem, domain: SearchDomain, pins: Pins) -> Ints:
    """Rows of (rows, columns, contraction, batch)."""
    if "grid" in pins:
        require_legal(GemmPlan(**pins), problem, domain)
        batches = part_counts([problem.matrices], domain.tile_count // int(np.prod(pins["grid"])))[:, 0]
        return np.array([(*pins["grid"], batch) for batch in _choices(pins, "batch", *batches)])
    # Counts that make no block smaller are of no use, unless they are even, and so allow pairing.
    if "batch" in pins:
        require_legal(GemmPlan(pins["orientation"], ONE_TILE, pins["batch"]), problem, domain)
        grids = part_counts([*problem.grains], domain.tile_count // pins["batch"], evens=True)
        grids = np.column_stack((grids, np.full(len(grids), pins["batch"])))
    else:
        grids = part_counts([*problem.grains, problem.matrices], domain.usable_tiles, evens=True)
    owners, (m, n, k, _), most = pins.get("owners", FLAT), grids.T, problem.grains
    roomy = (owners.rows <= ceil_div(most.rows, m)) & (owners.columns <= ceil_div(most.columns, n))
    return np.asarray(grids[roomy & (owners.rows * owners.columns <= k)])


def _templates(problem: Problem, domain: SearchDomain, pins: Pins, stepped: bool) -> Iterator[GemmPlan]:
    """Plans without their grid: each combination of the decisions that the bound can tell apart."""
    origins = {problem.left.origin, problem.right.origin}
    for rounds in _choices(pins, "rounds", *(count for count in ROUNDS if count <= problem.grains.contraction)):
        # Copies save the one exchange of a single round. With more, or in a Repeat, they take too much memory.
        ways = (Sharing.COPIES, Sharing.SLICES) if rounds == 1 and not stepped else (Sharing.SLICES,)
        free = {
            "weights": ways if Op.WEIGHT in origins else (Sharing.SLICES,),
            "inputs": ways if Op.INPUT in origins and domain.input_copies != 1 else (Sharing.SLICES,),
            "numbering": ("nmk", "mnk"),
            "stage": (0, STREAMED_STAGE),
        }
        for values in itertools.product(*free.values()):
            yield GemmPlan(**{"grid": ONE_TILE, "rounds": rounds, **dict(zip(free, values, strict=True)), **pins})


def _best(template: GemmPlan, grids: Ints, bounds: Bounds, budget_bytes: int) -> list[_Candidate]:
    """The legal grids with the least excess, then the fewest cycles, then the fewest tiles."""
    excess, cycles = np.maximum(bounds.cost.total_bytes - budget_bytes, 0), bounds.cost.cycles
    best = np.empty(GRIDS_PER_CLASS + 1, np.int64)
    best = best[: _rank(excess, cycles, grids, bounds.legal, best)]
    rows = zip(excess[best].tolist(), cycles[best].tolist(), grids[best].tolist(), strict=True)
    return [_Candidate(excess_bytes, cycles, template, grid) for excess_bytes, cycles, grid in rows]


@compiled(allocates=False)
def _rank(excess: Ints, cycles: Ints, grids: Ints, legal: Bools, best: Ints) -> int:
    """An insertion sort that keeps only the first few, in `best`, and says how many. Its last entry is spare."""

    def key(row: int) -> tuple[int, int, int]:
        tile_count = 1
        for parts in grids[row]:
            tile_count *= parts
        return excess[row], cycles[row], tile_count

    count = 0
    for row in range(len(legal)):
        if legal[row]:
            place = count
            while place and key(row) < key(best[place - 1]):
                best[place] = best[place - 1]
                place -= 1
            best[place], count = row, min(count + 1, len(best) - 1)
    return count


def _shortlist(
    ranked: list[_Candidate], least_excess: int, signature: Signature, domain: SearchDomain, pins: Pins
) -> Iterator[GemmPlan]:
    by_grid: dict[tuple[int, ...], GemmPlan] = {}
    for excess_bytes, cycles, template, grid in ranked:
        if excess_bytes == least_excess and cycles <= BOUND_SPREAD * ranked[0].cycles:
            by_grid.setdefault(tuple(grid), template)
    count = BRIEF_GRIDS_PER_CLASS if domain.brief else GRIDS_PER_CLASS
    for rank, ((*parts, batch), template) in enumerate(itertools.islice(by_grid.items(), count)):
        plan = dataclasses.replace(template, grid=Grid(*parts), batch=batch)
        yield plan
        if domain.fewer_tiles:
            return
        if rank < GRIDS_WITH_VARIATIONS and plan.rounds == 1 and not domain.brief:
            problem = problem_of(signature, plan.orientation)
            for changes in _variations(plan, problem):
                if not changes.keys() & pins.keys():
                    varied = dataclasses.replace(plan, **changes)
                    require_legal(varied, problem, domain)
                    yield varied


def _variations(plan: GemmPlan, problem: Problem) -> Iterator[Pins]:
    """Changes that the bound does not reward, but that the next operator or a full tile may."""
    yield {"numbering": "mnk" if plan.numbering == "nmk" else "nmk"}
    yield {"memory": Memory.STANDARD}
    if not plan.output_stationary:
        most, owners = problem.grains, plan.grid.contraction
        block = [ceil_div(most.rows, plan.grid.rows), ceil_div(most.columns, plan.grid.columns)]
        # Each panel of an owner's box is a message from every other tile of the group.
        options = part_counts(block, owners)
        options = options[ceil_div(block[1], options[:, 1]) * owners <= MAX_MESSAGES_PER_OWNER]
        if len(options):
            yield {"owners": Owners(*options[ceil_div(np.array(block), options).prod(axis=1).argmin()].tolist())}
