"""The generator of LayerNorm, and its execution stages."""

import functools
from dataclasses import dataclass

from ipubuild.ir import views
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import Axis, Cut, Layout, Sharing, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.layout.spread import ROW_GRAIN, as_matrix
from ipubuild.ir.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.work import Rowwise
from ipubuild.planner.domain import IllegalPlanError, Pins, SearchDomain, Signature
from ipubuild.planner.ops.vectors import fetch_row, row_sharings
from ipubuild.support.arrays import ceil_div
from ipubuild.target.precision import Precision

PARTS = (2, 3, 4, 8, 16)
MIN_PART_WIDTH = 96
"""Narrower parts gain less than their exchange costs."""


@dataclass(frozen=True)
class LayerNormPlan:
    parts: int = 1
    """The tiles that share each row. With more than one, they exchange moments before they normalize."""
    weights: Sharing = Sharing.SLICES
    fuse_add: bool = False
    fuse_cast: bool = False
    """A kernel takes in at most one neighbour, and only if it has whole rows."""


def layer_norm_plans(signature: Signature, domain: SearchDomain, pins: Pins) -> list[LayerNormPlan]:
    """Every plan that keeps the pinned fields. The first is the likeliest to be good."""
    rows, width = as_matrix(signature.result.shape)
    useful = [it for it in PARTS if it * rows <= domain.tile_count and width >= it * MIN_PART_WIDTH]
    shapes: list[Pins] = [{"parts": it} for it in useful[::-1][:2] if width % (it * ROW_GRAIN) == 0] + [{}]
    shapes += [{"fuse_add": True}] * bool(signature.addends) + [{"fuse_cast": True}] * bool(signature.cast_to)
    plans = [
        LayerNormPlan(**{"weights": weights, **shape, **pins})
        for shape in shapes
        for weights in row_sharings(signature.operands[1:])
    ]
    if legal := [it for it in dict.fromkeys(plans) if not _complaint(it, width, domain)]:
        return legal
    raise IllegalPlanError(_complaint(plans[0], width, domain))


def _complaint(plan: LayerNormPlan, width: int, domain: SearchDomain) -> str:
    if plan.parts > 1 and (width % (plan.parts * ROW_GRAIN) or plan.parts > domain.tile_count):
        return f"{domain.tile_count} tiles cannot cut {width} into {plan.parts} equal multiples of 4; change parts"
    if plan.fuse_add + plan.fuse_cast + (plan.parts > 1) > 1:
        return "no kernel does more than one of fuse_add, fuse_cast and rows in parts; choose one"
    return ""


@functools.lru_cache(maxsize=256)
def layer_norm_stages(signature: Signature, plan: LayerNormPlan, domain: SearchDomain) -> Execution:
    signature = signature.fused(add=plan.fuse_add, cast=plan.fuse_cast)
    (rows, width), precision = as_matrix(signature.result.shape), signature.operands[0].type.precision
    row_cut = Cut(ceil_div(rows, ceil_div(rows, domain.tile_count // plan.parts)), 1)
    part_cut = Cut(plan.parts, row_cut.parts)
    # The kernels take rows with no padding.
    axes = Axis(1, (row_cut,)), Axis(ROW_GRAIN if width % ROW_GRAIN == 0 else 2, (part_cut,))
    layout, writer = resolve((rows, width), Layout(domain.tile_count, axes, Order())), ExecutionWriter()
    count = len(signature.operands) - 2
    matrices = [
        writer.fetch(Storage("operand", layout, precision), it, (views.reshape(layout.shape),)) for it in range(count)
    ]
    vectors = [fetch_row(writer, it, signature.operands[it], plan.weights, layout, domain) for it in (count, count + 1)]
    name, operands, extra = "add_layernorm" if count > 1 else "layernorm", [*matrices, *vectors], tuple[int, ...]()
    if plan.parts > 1:
        own = Layout(domain.tile_count, (Axis(1, (part_cut,)), axes[0], Axis(2)), Order())
        shared = own._replace(axes=(Axis(), *own.axes[1:]), group=part_cut)
        own_moments, all_moments = (
            Storage("moments", resolve((plan.parts, rows, 2), it), Precision.F32) for it in (own, shared)
        )
        moments = writer.buffer(own_moments)
        writer.add(
            Compute(Rowwise(Variant("layernorm_moments", precision, precision), layout, 1), (moments, *matrices))
        )
        operands.append(writer.fetch(all_moments, len(signature.operands), (), source=moments))
        name, extra = "layernorm_apply", (plan.parts,)
    variant = Variant(name, precision, signature.result.precision, signature.result.scale, signature.epsilon)
    result = writer.buffer(Storage("result", layout, variant.result))
    overwritable = tuple(matrices) if variant.result is precision else ()
    writer.add(Compute(Rowwise(variant, layout, len(operands), extra), (result, *operands), overwritable))
    return writer.finish(result, (views.reshape(signature.result.shape),))
