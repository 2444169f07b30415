"""The generator of elementwise operators, casts and carried values, and their execution stages."""

import enum
import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir import views
from ipubuild.ir.expression import Expression
from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.order import ROW_GRAIN, Form, Order
from ipubuild.ir.layout.spread import as_matrix, in_blocks, spread
from ipubuild.ir.operators import OPERATORS
from ipubuild.ir.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.views import View
from ipubuild.ir.work import Elementwise
from ipubuild.kernels.prices import has_kernel
from ipubuild.planner.domain import IllegalPlanError, Pins, SearchDomain
from ipubuild.planner.ops.gemm_plan import COLUMN_GRAIN
from ipubuild.planner.ops.vectors import fetch_row, narrow_blocks, narrow_grain, row_sharings
from ipubuild.planner.signature import Signature
from ipubuild.support.arrays import ceil_div

ROW_MAJOR = Order()


class Resident(NamedTuple):
    """A value that is on the chip: a layout, and the view of it that the value is."""

    layout: ResolvedLayout
    view: View

    @classmethod
    def spread(cls, shape: views.Shape, tile_count: int, order: Order = ROW_MAJOR, used: int = 0) -> "Resident":
        layout = spread(as_matrix(shape), order, tile_count, used)
        return cls(layout, View(layout.shape).then(views.reshape(shape)))

    @property
    def has_plain_rows(self) -> bool:
        folded = View(as_matrix(self.view.shape)).then(views.reshape(self.view.shape))
        return self.layout.layout.order == Order() and self.view == folded


class Ownership(enum.StrEnum):
    FIRST = "first"
    SECOND = "second"
    """Work where that operand already lies. If the kernel cannot, work on rows."""
    ROWS = "rows"
    """Spread row-major blocks over all tiles."""
    PANELS = "panels"
    """Spread blocks in AMP left order over all tiles."""


@dataclass(frozen=True)
class ElementwisePlan:
    """A cast that follows its operand comes before the next redistribution; any other, after one."""

    ownership: Ownership
    weights: Sharing = Sharing.SLICES
    """How the tiles that need the same part of a weight row hold it until it is used."""
    fuse_inputs: bool = False
    """Whether its kernel also computes the elementwise operators before it."""
    fuse_cast: bool = False
    tiles: int = 0
    """Unless 0, it spreads its blocks over at most this many tiles. Small tensors then take fewer messages."""
    parts: int = 0
    """Unless 0, spread rows are cut into this many parts. Narrow blocks need less of a bias."""

    @property
    def followed(self) -> int | None:
        return {Ownership.FIRST: 0, Ownership.SECOND: 1}.get(self.ownership)


def elementwise_plans(signature: Signature, domain: SearchDomain, pins: Pins, _: int) -> list[ElementwisePlan]:
    """Every plan that keeps the pinned fields. The first is the likeliest to be good."""
    joins = (True, False) if signature.joined else (False,)
    casts = (False, True) if signature.cast_to else (False,)
    plans = []
    for fuse_inputs, fuse_cast in itertools.product(joins, casts):
        fused = signature.fused(inputs=fuse_inputs, cast=fuse_cast)
        followable = [
            ownership
            for ownership, operand in zip((Ownership.FIRST, Ownership.SECOND), fused.operands, strict=False)
            if operand.origin == Op.ARGUMENT and operand.type.shape == fused.result.shape
        ]
        rows = _rows(fused, domain)
        # A row is cheap to apply only to rows. Elsewhere it must be spelt out for every element.
        on_rows = rows or signature.op == Op.CARRY
        ownerships = [Ownership.ROWS, *followable] if on_rows else [*followable, Ownership.ROWS]
        only_rows = fuse_inputs and rows and not has_kernel(domain.target, fused.variant(()))
        ownerships = [Ownership.ROWS] if only_rows else [*ownerships, Ownership.PANELS]
        for ownership in _copy_ownerships(signature) if signature.op == Op.COPY else ownerships:
            sharings = row_sharings(tuple(fused.operands[index] for index in rows))
            narrow = _narrow_parts(fused, rows, domain) if rows and ownership is Ownership.ROWS else []
            for weights, parts in [*itertools.product(sharings, [0]), *itertools.product(sharings[:1], narrow)]:
                fields = vars(ElementwisePlan(ownership, weights, fuse_inputs, fuse_cast, domain.fewer_tiles, parts))
                plans.append(ElementwisePlan(**fields | pins))
    if legal := [plan for plan in dict.fromkeys(plans) if _runs(signature, plan, domain, on_rows=True)]:
        return legal
    raise IllegalPlanError("no kernel does all that fuse_inputs and fuse_cast ask for; turn one of them off")


def _copy_ownerships(signature: Signature) -> list[Ownership]:
    """A copy is made in order to leave its operand's layout. It takes panels if its rows fill them."""
    fills = as_matrix(signature.result.shape)[1] % COLUMN_GRAIN == 0
    return [Ownership.PANELS, Ownership.ROWS] if fills else [Ownership.ROWS]


@functools.lru_cache(maxsize=1024)
def elementwise_stages(
    signature: Signature, plan: ElementwisePlan, domain: SearchDomain, followed: Resident | None
) -> Execution:
    layout, view = place = _workplace(signature, plan, domain, followed)
    signature, writer = signature.fused(inputs=plan.fuse_inputs, cast=plan.fuse_cast), ExecutionWriter()
    moves = views.broadcast(signature.result.shape), *(view.inverse() or ())
    storage = Storage("operand", layout, signature.operands[0].type.precision)
    if signature.op == Op.CARRY:
        return writer.finish(writer.fetch(storage, 0, moves, private=True), view.moves)
    rows, count = _rows(signature, domain) if place.has_plain_rows else [], len(signature.operands)
    whole = {
        index: writer.fetch(storage, index, moves, any_padding=True) for index in range(count) if index not in rows
    }
    buffers = whole | {
        index: fetch_row(writer, index, signature.operands[index], plan.weights, layout, domain) for index in rows
    }
    variant = signature.variant(rows)
    result = writer.buffer(Storage("result", layout, variant.result))
    overwritable = tuple(whole.values()) if variant.result is variant.precision else ()
    operands = result, *(buffers[index] for index in range(count))
    writer.add(Compute(Elementwise(variant, layout), operands, overwritable, bool(_at_zero(variant.expression) == 0)))
    return writer.finish(result, view.moves)


def _rows(signature: Signature, domain: SearchDomain) -> list[int]:
    """The inputs that the kernel takes as rows, where the others lie in plain rows."""
    return signature.rows if has_kernel(domain.target, signature.variant(signature.rows)) else []


def _narrow_parts(signature: Signature, rows: list[int], domain: SearchDomain) -> list[int]:
    return narrow_blocks(signature.variant(rows), as_matrix(signature.result.shape), len(rows), domain)


def _runs(signature: Signature, plan: ElementwisePlan, domain: SearchDomain, *, on_rows: bool) -> bool:
    """An operator on its own always has a kernel. Joined ones may not."""
    if not ((plan.fuse_inputs and signature.joined) or (plan.fuse_cast and signature.cast_to)):
        return True
    fused = signature.fused(inputs=plan.fuse_inputs, cast=plan.fuse_cast)
    return has_kernel(domain.target, fused.variant(_rows(fused, domain) if on_rows else ()))


def _workplace(
    signature: Signature, plan: ElementwisePlan, domain: SearchDomain, followed: Resident | None
) -> Resident:
    shape, needs_rows = signature.result.shape, not _runs(signature, plan, domain, on_rows=False)
    if followed and followed.view.shape == shape and followed.view.inverse() is not None:
        whole_words = followed.layout.layout.axes[-1].grain % ROW_GRAIN == 0
        if whole_words and (followed.has_plain_rows or not needs_rows):
            return followed
    panels = plan.ownership is Ownership.PANELS and not needs_rows
    if plan.parts and not panels:
        (rows, width), tile_count = as_matrix(shape), min(plan.tiles or domain.tile_count, domain.tile_count)
        parts = min(plan.parts, tile_count)
        grid = ceil_div(rows, ceil_div(rows, tile_count // parts)), parts
        layout = in_blocks(as_matrix(shape), grid, narrow_grain(width), domain.tile_count, plan.tiles)
        return Resident(layout, View(layout.shape).then(views.reshape(shape)))
    order = Order(Form.AMP_LEFT, signature.operands[0].type.precision.panel) if panels else Order()
    return Resident.spread(shape, domain.tile_count, order, plan.tiles)


def _at_zero(expression: Expression) -> Any:
    """What the expression makes of padding that holds zeros."""
    if not expression.arguments:
        return np.float32(0 if expression.inputs else expression.number)
    with np.errstate(all="ignore"):
        return np.float32(OPERATORS[expression.function].meaning(*map(_at_zero, expression.arguments)))
