"""Each operator's Pareto set of plans, priced on its own, so that equal operators anywhere share it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from ipubuild.engine.notes import keep_note
from ipubuild.engine.step import step
from ipubuild.planner.cost import Cost, pareto
from ipubuild.planner.domain import Pins, Restrictions, SearchDomain
from ipubuild.planner.lower.pricing import Price
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.families import GENERATORS, Plan
from ipubuild.planner.search.trials import Trials
from ipubuild.planner.signature import Signature

SMALL_CYCLES = 12_000
"""An operator this quick is mostly overheads, so fewer tiles may serve it or its neighbours better."""
NARROWER_SLOWER_BY = 1.2
"""It is given ever fewer tiles until it takes this many times its fewest cycles."""


class Candidate(NamedTuple):
    plan: Plan
    cost: Cost
    tiles: int
    """Up to the last that it uses."""
    result_view: int
    result_layout: int
    """Digests of how the result lies. A slow plan may still suit the next operator, so only equals in both compete."""


CandidateSets = tuple[tuple[int, tuple[Candidate, ...]], ...]
"""Nodes, each with its candidates for one budget."""


@step(layer="plan")
def candidates(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> tuple[Candidate, ...]:
    """Price the generator's plans as if each operand lay just where it is cheapest to fetch from."""
    graph = signature.alone()
    (node,), generator = graph.outputs, GENERATORS[signature.family]
    walker = Walker(graph, domain, Restrictions({node: pins}))
    prices: dict[tuple[Plan, ...], Price] = {}
    keep_note(lambda: Trials.of([node], prices))

    def priced(plan: Plan) -> Candidate:
        program_plan = walker.program_plan({node: plan})
        result, held = program_plan.results[node], sum(buffer.size_bytes for buffer in program_plan.buffers)
        digests = (xxhash.xxh3_64_intdigest(repr(part).encode()) for part in (result.view, result.layout))
        prices[(plan,)] = price = walker.price(program_plan)
        return Candidate(plan, price.cost, int(np.flatnonzero(held)[-1]) + 1, *digests)

    found = {plan: priced(plan) for plan in generator.plans(signature, domain, pins, budget_bytes)}
    fastest = min(found.values(), key=lambda candidate: candidate.cost)
    for narrower in domain.narrower(fastest.tiles) if fastest.cost.cycles < SMALL_CYCLES and not pins else ():
        plans = generator.plans(signature, narrower, pins, budget_bytes)
        found |= {plan: priced(plan) for plan in plans if plan not in found}
        if min(found[plan].cost.cycles for plan in plans) > NARROWER_SLOWER_BY * fastest.cost.cycles:
            break
    return _best(found.values())


def by_node(sets: CandidateSets) -> dict[int, tuple[Candidate, ...]]:
    """Fastest first."""
    merged: dict[int, list[Candidate]] = {}
    for node, found in sets:
        merged.setdefault(node, []).extend(found)
    return {node: _best(found) for node, found in merged.items()}


def _best(found: Iterable[Candidate]) -> tuple[Candidate, ...]:
    return tuple(pareto(found, lambda candidate: candidate.cost, lambda one: (one.result_view, one.result_layout)))
