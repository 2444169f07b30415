"""Which generator and which stages belong to each kind of operator."""

from collections.abc import Sequence

from ipubuild.graph.nodes import Op
from ipubuild.plan.domain import Pins, SearchDomain, Signature
from ipubuild.plan.gemm import gemm_plans
from ipubuild.plan.gemm_plan import GemmPlan
from ipubuild.plan.gemm_stages import gemm_stages
from ipubuild.plan.pointwise import PointwisePlan, Resident, pointwise_plans, pointwise_stages
from ipubuild.plan.stages import Execution

Plan = GemmPlan | PointwisePlan


def plan_type(op: Op) -> type[Plan]:
    return GemmPlan if op is Op.GEMM else PointwisePlan


def follows_operands(op: Op) -> bool:
    """Whether a plan's price depends so much on its operands' layouts that it has none of its own."""
    return op is not Op.GEMM


def generate(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> Sequence[Plan]:
    if signature.op is Op.GEMM:
        return gemm_plans(signature, domain, pins, budget_bytes)
    return pointwise_plans(signature, pins)


def stages_of(signature: Signature, plan: Plan, domain: SearchDomain, operands: Sequence[Resident | None]) -> Execution:
    """`operands` says where each operand lies, or None if the host has yet to write it."""
    if isinstance(plan, GemmPlan):
        return gemm_stages(signature, plan, domain.tile_count)
    followed = dict(enumerate(operands)).get(-1 if plan.followed is None else plan.followed)
    return pointwise_stages(signature, plan, domain, followed)
