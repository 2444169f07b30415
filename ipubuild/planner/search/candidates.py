"""Each operator's Pareto set of plans, priced on its own, so that equal operators anywhere share it."""

from collections.abc import Iterable
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.planner.cost import Cost, pareto
from ipubuild.planner.domain import Pins, Restrictions, SearchDomain
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.elementwise import Resident
from ipubuild.planner.ops.families import GENERATORS, Plan
from ipubuild.planner.signature import Signature


class Candidate(NamedTuple):
    plan: Plan
    cost: Cost
    result: Resident
    """How the result lies. A slow plan may still suit the next operator, so only equals in this compete."""


CandidateSets = tuple[tuple[int, tuple[Candidate, ...]], ...]
"""Nodes, each with its candidates for one budget."""


@step(layer="plan")
def candidates(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> tuple[Candidate, ...]:
    """Price the generator's plans as if each operand lay just where it is cheapest to fetch from."""
    graph = signature.alone()
    walker, (node,), found = Walker(graph, domain, Restrictions()), graph.outputs, []
    for plan in GENERATORS[signature.family].plans(signature, domain, pins, budget_bytes):
        outline = walker.outline({node: plan})
        result = outline.results[node]
        found.append(Candidate(plan, walker.price(outline).cost, Resident(result.layout, result.view)))
    return _best(found)


def by_node(sets: CandidateSets) -> dict[int, tuple[Candidate, ...]]:
    """Fastest first."""
    merged: dict[int, list[Candidate]] = {}
    for node, found in sets:
        merged.setdefault(node, []).extend(found)
    return {node: _best(found) for node, found in merged.items()}


def _best(found: Iterable[Candidate]) -> tuple[Candidate, ...]:
    return tuple(pareto(found, lambda candidate: candidate.cost, lambda candidate: candidate.result))
