"""Each operator's Pareto set of plans, priced on its own, so that equal operators anywhere share it."""

from collections.abc import Iterable
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.ir.views import View
from ipubuild.planner.cost import PlanMetrics, pareto, price
from ipubuild.planner.domain import Pins, Restrictions, SearchDomain, Signature
from ipubuild.planner.lower.walk import Walker
from ipubuild.planner.ops.families import Plan, generate


class Offer(NamedTuple):
    plan: Plan
    metrics: PlanMetrics
    family: tuple[ResolvedLayout, View]
    """How the result lies. A slow plan may still suit the next operator, so only equals in this compete."""


@step(layer="plan")
def offer_plans(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> tuple[Offer, ...]:
    """Price the generator's plans as if each operand lay just where it is cheapest to fetch from."""
    graph = signature.alone()
    walker, (node,) = Walker(graph, domain, Restrictions()), graph.outputs
    offers = []
    for plan in generate(signature, domain, pins, budget_bytes):
        outline = walker.outline({node: plan})
        offers.append(Offer(plan, price(outline).metrics, outline.results[node][:2]))
    return best_offers(offers)


def best_offers(offers: Iterable[Offer]) -> tuple[Offer, ...]:
    return tuple(pareto(offers, lambda it: it.metrics, lambda it: it.family))
