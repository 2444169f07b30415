"""Which generator and which stages belong to each kind of operator."""

from collections.abc import Sequence

from ipubuild.ir.graph import Op
from ipubuild.ir.stages import Execution
from ipubuild.planner.domain import Pins, SearchDomain, Signature
from ipubuild.planner.ops.attention import AttentionPlan, SoftmaxPlan, attention_plans
from ipubuild.planner.ops.attention_stages import attention_stages, softmax_stages
from ipubuild.planner.ops.elementwise import PointwisePlan, Resident, pointwise_plans, pointwise_stages
from ipubuild.planner.ops.gemm import gemm_plans
from ipubuild.planner.ops.gemm_plan import GemmPlan
from ipubuild.planner.ops.gemm_stages import gemm_stages
from ipubuild.planner.ops.rowwise import LayerNormPlan, layer_norm_plans, layer_norm_stages

Plan = GemmPlan | AttentionPlan | SoftmaxPlan | LayerNormPlan | PointwisePlan

_PLAN_TYPES: dict[Op, type[Plan]] = {
    Op.GEMM: GemmPlan,
    Op.ATTENTION: AttentionPlan,
    Op.SOFTMAX: SoftmaxPlan,
    Op.LAYER_NORM: LayerNormPlan,
}


def plan_type(op: Op) -> type[Plan]:
    return _PLAN_TYPES.get(op, PointwisePlan)


def follows_operands(op: Op) -> bool:
    """Whether a plan's price depends so much on its neighbours that it has none of its own."""
    return op not in (Op.GEMM, Op.ATTENTION)


def generate(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> Sequence[Plan]:
    match signature.op:
        case Op.GEMM:
            return gemm_plans(signature, domain, pins, budget_bytes)
        case Op.ATTENTION:
            return attention_plans(signature, domain, pins, budget_bytes)
        case Op.SOFTMAX:
            return [SoftmaxPlan()]
        case Op.LAYER_NORM:
            return layer_norm_plans(signature, domain, pins)
    return pointwise_plans(signature, pins)


def stages_of(signature: Signature, plan: Plan, domain: SearchDomain, operands: Sequence[Resident | None]) -> Execution:
    """`operands` says where each operand lies, or None if the host has yet to write it."""
    match plan:
        case GemmPlan():
            return gemm_stages(signature, plan, domain.tile_count)
        case AttentionPlan():
            return attention_stages(signature, plan, domain.tile_count)
        case SoftmaxPlan():
            return softmax_stages(signature, domain.tile_count)
        case LayerNormPlan():
            return layer_norm_stages(signature, plan, domain)
        case PointwisePlan():
            followed = next((it for index, it in enumerate(operands) if index == plan.followed), None)
            return pointwise_stages(signature, plan, domain, followed)


def fuses(plan: Plan) -> tuple[bool, bool]:
    """Whether the plan takes in the add before it, and the cast after it, where there is one."""
    return (plan.fuse_add, plan.fuse_cast) if isinstance(plan, LayerNormPlan | PointwisePlan) else (False, False)
