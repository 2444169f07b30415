"""The generator of norms, softmax and reductions: statistics of each row, an optional exchange, then their use."""

import dataclasses
import functools
import itertools
import math
from dataclasses import dataclass

from ipubuild.ir import views
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import Axis, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.ir.layout.spread import as_matrix, in_blocks
from ipubuild.ir.operators import OPERATORS
from ipubuild.ir.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.work import Rowwise
from ipubuild.kernels.prices import has_kernel
from ipubuild.planner.domain import IllegalPlanError, Pins, SearchDomain
from ipubuild.planner.ops.vectors import fetch_row, row_sharings
from ipubuild.planner.signature import Signature
from ipubuild.support.arrays import ceil_div
from ipubuild.target.precision import Precision

PARTS = (2, 3, 4, 8, 16)
MIN_PART_WIDTH = 96
"""Narrower parts gain less than their exchange costs."""
MOST_PARTS, MIN_LONG_PART_WIDTH = 64, 2048
"""A row with parts this wide, such as a group of a picture's channels, may be cut into any number up to the first."""


@dataclass(frozen=True)
class RowwisePlan:
    parts: int = 1
    """The tiles that share each row of a norm. With more than one, they exchange moments before they normalize."""
    weights: Sharing = Sharing.SLICES
    fuse_inputs: bool = False
    """Whether its kernel also computes the elementwise operators before it."""
    fuse_cast: bool = False
    tiles: int = 0
    """Unless 0, it spreads its rows over at most this many tiles. Small tensors then take fewer messages."""


def rowwise_plans(signature: Signature, domain: SearchDomain, pins: Pins, _: int) -> list[RowwisePlan]:
    """Every plan that keeps the pinned fields. The first is the likeliest to be good."""
    rows, width = as_matrix(signature.operands[0].type.shape)
    useful = [parts for parts in PARTS if parts * rows <= domain.usable_tiles and width >= parts * MIN_PART_WIDTH]
    most = min(MOST_PARTS, domain.usable_tiles // rows, width // MIN_LONG_PART_WIDTH)
    useful += [parts for parts in range(2, most + 1) if width % (parts * ROW_GRAIN) == 0 and parts not in PARTS][-1:]
    choices = itertools.product(
        (False, True) if signature.cast_to else (False,),
        (False, True) if signature.joined else (False,),
        [*sorted(useful, reverse=True)[:2], 1],
        row_sharings(signature.operands[1:]),
    )
    plans = [
        RowwisePlan(**vars(RowwisePlan(parts, weights, fuse_inputs, fuse_cast, domain.fewer_tiles)) | pins)
        for fuse_cast, fuse_inputs, parts, weights in choices
    ]
    if legal := [plan for plan in dict.fromkeys(plans) if not _complaint(signature, plan, domain)]:
        return legal
    raise IllegalPlanError(_complaint(signature, RowwisePlan(**pins), domain))


def _complaint(signature: Signature, plan: RowwisePlan, domain: SearchDomain) -> str:
    width, fused = signature.operands[0].type.shape[-1], signature.fused(inputs=plan.fuse_inputs, cast=plan.fuse_cast)
    if plan.parts > 1 and not OPERATORS[signature.op].normalizes:
        return f"a {signature.op} works on whole rows; set parts to 1"
    if plan.parts > 1 and (width % (plan.parts * ROW_GRAIN) or plan.parts > domain.tile_count):
        return f"{domain.tile_count} tiles cannot cut {width} into {plan.parts} equal multiples of 4; change parts"
    if not has_kernel(domain.target, _last_kernel(fused, plan)):
        return "no kernel does all that fuse_inputs, fuse_cast and parts ask for; choose one of them"
    return ""


def _last_kernel(fused: Signature, plan: RowwisePlan) -> Variant:
    variant = fused.variant(fused.rows)
    return dataclasses.replace(variant, name="row_apply") if plan.parts > 1 else variant


@functools.lru_cache(maxsize=256)
def rowwise_stages(signature: Signature, plan: RowwisePlan, domain: SearchDomain, _: object) -> Execution:
    shape = signature.operands[0].type.shape
    signature, writer = signature.fused(inputs=plan.fuse_inputs, cast=plan.fuse_cast), ExecutionWriter()
    variant, rows = _last_kernel(signature, plan), math.prod(shape[:-1])
    groups = max(min(plan.tiles or domain.tile_count, domain.tile_count) // plan.parts, 1)
    grid = ceil_div(rows, ceil_div(rows, groups)), plan.parts
    layout, result_layout = (
        in_blocks(as_matrix(own), grid, ROW_GRAIN, domain.tile_count, plan.tiles)
        for own in (shape, signature.result.shape)
    )
    count, matrices = len(signature.expression.inputs), []

    def fetch(index: int) -> int:
        if index >= count or index in signature.rows:
            return fetch_row(writer, index, signature.operands[index], plan.weights, layout, domain)
        moves = views.broadcast(shape), views.reshape(layout.shape)
        matrices.append(writer.fetch(Storage("operand", layout, variant.precision), index, moves))
        return matrices[-1]

    # The scale and the bias are not needed for the moments, and so can share their exchange.
    operands, route = list(map(fetch, range(count))), len(signature.operands)
    moments = [_shared_moments(writer, variant, layout, operands, route)] if plan.parts > 1 else []
    operands += [*map(fetch, range(count, route)), *moments]
    result = writer.buffer(Storage("result", result_layout, variant.result))
    overwritable = tuple(matrices) if variant.result is variant.precision and variant.kernel.in_place else ()
    writer.add(Compute(Rowwise(variant, layout), (result, *operands), overwritable))
    return writer.finish(result, (views.reshape(signature.result.shape),))


def _shared_moments(
    writer: ExecutionWriter, variant: Variant, layout: ResolvedLayout, inputs: list[int], route: int
) -> int:
    """Take the moments of each tile's part of its rows, and give them to all the tiles that share those rows."""
    (rows, _), (row_axis, column_axis) = layout.shape, layout.layout.axes
    (part_cut,) = column_axis.cuts
    own = layout.layout._replace(axes=(Axis(1, (part_cut,)), row_axis, Axis(2)))
    shared = own._replace(axes=(Axis(), row_axis, Axis(2)), group=part_cut)
    own_moments, all_moments = (
        Storage("moments", resolve((part_cut.parts, rows, 2), spec), Precision.F32) for spec in (own, shared)
    )
    moments = writer.buffer(own_moments)
    kernel = dataclasses.replace(variant, name="row_moments", result=variant.precision, scale=0, epsilon=0.0)
    writer.add(Compute(Rowwise(kernel, layout), (moments, *inputs)))
    return writer.fetch(all_moments, route, (), source=moments)
