"""The attention generator, and the plan that it makes."""

import enum
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.graph import Op, TensorType
from ipubuild.planner.domain import IllegalPlanError, Pins, SearchDomain
from ipubuild.planner.ops.gemm import gemm_plans
from ipubuild.planner.ops.gemm_plan import ONE_TILE, GemmPlan, Grid, Orientation
from ipubuild.planner.signature import Operand, Signature
from ipubuild.support.arrays import ceil_div
from ipubuild.target.precision import Precision

QK_GRIDS, PV_GRIDS = 3, 4
KEY_BLOCKS = (64, 256)


class Method(enum.StrEnum):
    MATERIALIZED = "materialized"
    """All scores at once. QK and PV are GEMMs, each on its own grid."""
    BLOCKED = "blocked"
    """Each tile keeps some queries, and takes keys block by block with a running maximum and sum."""


@dataclass(frozen=True)
class AttentionPlan:
    method: Method
    block: int = 64
    """The most keys in a block. The other fields are for the materialized method, and mean what a GEMM's do."""
    qk_grid: Grid = ONE_TILE
    qk_batch: int = 1
    qk_numbering: str = "nmk"
    pv_grid: Grid = ONE_TILE
    pv_batch: int = 1
    pv_numbering: str = "nmk"
    tiles: int = 0
    """Unless 0, it spreads its queries over at most this many tiles. Small tensors then take fewer messages."""

    def gemm(self, product: str) -> GemmPlan:
        return GemmPlan(Orientation.NORMAL, *(getattr(self, f"{product}_{name}") for name in _GEMM_FIELDS))


_GEMM_FIELDS = ("grid", "batch", "numbering")


class Sizes(NamedTuple):
    heads: int
    """All leading axes together."""
    queries: int
    keys: int
    depth: int
    values: int
    head_width: int
    """The scores are divided by its root."""

    @classmethod
    def of(cls, signature: Signature) -> "Sizes":
        *batch, queries, values = signature.result.shape
        keys, depth = signature.operands[1].type.shape[-2:]
        return cls(math.prod(batch), queries, keys, depth, values, int(signature.number) or depth)

    def product(self, name: str) -> Signature:
        """QK or PV, as a GEMM."""
        depth, columns = (self.depth, self.keys) if name == "qk" else (self.keys, self.values)
        left, right, result = (
            TensorType((self.heads, *shape), Precision.F16)
            for shape in ((self.queries, depth), (depth, columns), (self.queries, columns))
        )
        return Signature(Op.GEMM, (Operand(left, Op.ARGUMENT), Operand(right, Op.ARGUMENT)), result)


def attention_plans(signature: Signature, domain: SearchDomain, pins: Pins, budget_bytes: int) -> list[AttentionPlan]:
    sizes, plans, pins = Sizes.of(signature), [], {"tiles": domain.fewer_tiles, **pins}
    methods = [
        method for method in Method if domain.attention in ("auto", method) and pins.get("method", method) is method
    ]
    if not methods:
        raise IllegalPlanError(
            f"it is {pins['method']}, but search.attention is {domain.attention}; change one of them"
        )
    if Method.MATERIALIZED in methods:
        qk, pv = (_grids(sizes, name, domain, pins, budget_bytes) for name in ("qk", "pv"))
        pairs = itertools.chain(itertools.product(qk[:QK_GRIDS], pv[:1]), itertools.product(qk[:1], pv[:PV_GRIDS]))
        plans += [
            AttentionPlan(**{"method": Method.MATERIALIZED, **first, **second, **pins}) for first, second in pairs
        ]
    if Method.BLOCKED in methods:
        # Sizes that make the same number of blocks make the same plan.
        blocks = {ceil_div(sizes.keys, size): size for size in reversed(KEY_BLOCKS)}
        plans += [AttentionPlan(**{"method": Method.BLOCKED, "block": size, **pins}) for size in blocks.values()]
    return list(dict.fromkeys(plans))


def _grids(sizes: Sizes, product: str, domain: SearchDomain, pins: Pins, budget_bytes: int) -> list[Pins]:
    """The GEMM generator's best grids for one of the two products."""
    plain = GemmPlan(Orientation.NORMAL, ONE_TILE)
    fixed = {name: value for name, value in vars(plain).items() if name not in _GEMM_FIELDS}
    fixed |= {name: pins[f"{product}_{name}"] for name in _GEMM_FIELDS if f"{product}_{name}" in pins}
    by_grid: dict[tuple[Grid, int], Pins] = {}
    for plan in gemm_plans(sizes.product(product), domain, fixed, budget_bytes):
        by_grid.setdefault((plan.grid, plan.batch), {f"{product}_{name}": getattr(plan, name) for name in _GEMM_FIELDS})
    return list(by_grid.values())
