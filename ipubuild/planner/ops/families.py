"""Which generator plans each family of operators. `ir/operators.py` gives each operator's family."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ipubuild.ir.operators import Family
from ipubuild.ir.stages import Execution
from ipubuild.planner.domain import Pins, SearchDomain
from ipubuild.planner.ops.attention import AttentionPlan, attention_plans
from ipubuild.planner.ops.attention_stages import attention_stages
from ipubuild.planner.ops.elementwise import ElementwisePlan, Resident, elementwise_plans, elementwise_stages
from ipubuild.planner.ops.gemm import gemm_plans
from ipubuild.planner.ops.gemm_plan import GemmPlan
from ipubuild.planner.ops.gemm_stages import gemm_stages
from ipubuild.planner.ops.rowwise import RowwisePlan, rowwise_plans, rowwise_stages
from ipubuild.planner.signature import Signature

FusingPlan = RowwisePlan | ElementwisePlan
Plan = GemmPlan | AttentionPlan | FusingPlan


class Generator(NamedTuple):
    plan_type: type[Plan]
    plans: Callable[[Signature, SearchDomain, Pins, int], Sequence[Plan]]
    """The plans worth pricing that keep the pinned fields, and fit a budget of bytes if any can."""
    stages: Callable[[Signature, Any, SearchDomain, Resident | None], Execution]
    """Spells out a plan. The last argument says where the operand that the plan follows lies, if it follows one."""
    priced_alone: bool
    """If not, a plan's price depends so much on its neighbours that it has none of its own."""


GENERATORS = {
    Family.MATMUL: Generator(GemmPlan, gemm_plans, gemm_stages, priced_alone=True),
    Family.ATTENTION: Generator(AttentionPlan, attention_plans, attention_stages, priced_alone=True),
    Family.ROWWISE: Generator(RowwisePlan, rowwise_plans, rowwise_stages, priced_alone=False),
    Family.ELEMENTWISE: Generator(ElementwisePlan, elementwise_plans, elementwise_stages, priced_alone=False),
}
