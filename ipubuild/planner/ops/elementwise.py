"""The generator of pointwise operators, casts and carried values, and their execution stages."""

import enum
import functools
import itertools
from dataclasses import dataclass

from ipubuild.ir import views
from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.order import Form, Order
from ipubuild.ir.layout.spread import ROW_GRAIN, as_matrix, spread
from ipubuild.ir.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.views import View
from ipubuild.ir.work import Elementwise, Rowwise
from ipubuild.planner.domain import Pins, SearchDomain, Signature
from ipubuild.planner.fusion import is_row_of
from ipubuild.planner.ops.vectors import fetch_row, row_sharings

Resident = tuple[ResolvedLayout, View]
"""An operand that is on the chip: a layout, and the view of it that the operand is."""

_ROW_KERNELS = {Op.ADD: "add_row", Op.MULTIPLY: "multiply_row", Op.GELU: "bias_gelu"}


class Ownership(enum.StrEnum):
    FIRST = "first"
    SECOND = "second"
    """Work where that operand already lies. If the kernel cannot, work on rows."""
    ROWS = "rows"
    """Spread row-major blocks over all tiles."""
    PANELS = "panels"
    """Spread blocks in AMP left order over all tiles."""


@dataclass(frozen=True)
class PointwisePlan:
    """A cast that follows its operand comes before the next redistribution; any other, after one."""

    ownership: Ownership
    weights: Sharing = Sharing.SLICES
    """How the tiles that need the same part of a weight row hold it until it is used."""
    fuse_add: bool = False
    fuse_cast: bool = False

    @property
    def followed(self) -> int | None:
        return {Ownership.FIRST: 0, Ownership.SECOND: 1}.get(self.ownership)


def pointwise_plans(signature: Signature, pins: Pins) -> list[PointwisePlan]:
    """Every plan that keeps the pinned fields. The first is the likeliest to be good."""
    adds = (True, False) if signature.addends else (False,)
    casts = (False, True) if signature.cast_to else (False,)
    plans = []
    for fuse_add, fuse_cast in itertools.product(adds, casts):
        fused = signature.fused(add=fuse_add, cast=fuse_cast)
        followable = [
            ownership
            for ownership, operand in zip((Ownership.FIRST, Ownership.SECOND), fused.operands, strict=False)
            if operand.origin is Op.ARGUMENT and operand.type.shape == fused.result.shape
        ]
        row = _row_operand(fused)
        # A row is cheap to apply only to rows. Elsewhere it must be spelt out for every element.
        on_rows = row is not None or signature.op is Op.CARRY
        ownerships = [Ownership.ROWS, *followable] if on_rows else [*followable, Ownership.ROWS]
        for ownership in [Ownership.ROWS] if fuse_add else [*ownerships, Ownership.PANELS]:
            for weights in row_sharings(() if row is None else (fused.operands[row],)):
                fields: Pins = {
                    "ownership": ownership,
                    "weights": weights,
                    "fuse_add": fuse_add,
                    "fuse_cast": fuse_cast,
                }
                plans.append(PointwisePlan(**fields | pins))
    return list(dict.fromkeys(plans))


@functools.lru_cache(maxsize=1024)
def pointwise_stages(
    signature: Signature, plan: PointwisePlan, domain: SearchDomain, followed: Resident | None
) -> Execution:
    signature = signature.fused(add=plan.fuse_add, cast=plan.fuse_cast)
    shape, source, result_type = signature.result.shape, signature.operands[0].type, signature.result
    layout, view = _workplace(signature, plan, domain, followed)
    row = _row_operand(signature) if _has_plain_rows(layout, view) else None
    writer, buffers = ExecutionWriter(), []
    for index, operand in sorted(enumerate(signature.operands), key=lambda it: it[0] == row):
        if index == row:
            buffers.append(fetch_row(writer, index, operand, plan.weights, layout, domain))
        else:
            moves, storage = (
                (views.broadcast(shape), *(view.inverse() or ())),
                Storage("operand", layout, source.precision),
            )
            buffers.append(writer.fetch(storage, index, moves, private=signature.op is Op.CARRY))
    if signature.op is Op.CARRY:
        return writer.finish(buffers[0], view.moves)
    name = str(signature.op) if row is None else _ROW_KERNELS[signature.op]
    variant = Variant(name, source.precision, result_type.precision, source.scale + result_type.scale)
    result = writer.buffer(Storage("result", layout, result_type.precision))
    work = (Elementwise if row is None else Rowwise)(variant, layout, len(buffers))
    overwritable = tuple(buffers[: None if row is None else 1]) if variant.result is variant.precision else ()
    writer.add(Compute(work, (result, *buffers), overwritable))
    return writer.finish(result, view.moves)


def _workplace(signature: Signature, plan: PointwisePlan, domain: SearchDomain, followed: Resident | None) -> Resident:
    shape, needs_rows = signature.result.shape, signature.op is Op.GELU and len(signature.operands) > 1
    if followed and followed[1].shape == shape and followed[1].inverse() is not None:
        whole_words = followed[0].layout.axes[-1].grain % ROW_GRAIN == 0
        if whole_words and (_has_plain_rows(*followed) or not needs_rows):
            return followed
    panels = plan.ownership is Ownership.PANELS and not needs_rows
    order = Order(Form.AMP_LEFT, signature.operands[0].type.precision.panel) if panels else Order()
    layout = spread(as_matrix(shape), order, domain.tile_count)
    return layout, View(layout.shape).then(views.reshape(shape))


def _row_operand(signature: Signature) -> int | None:
    rows = [index for index, it in enumerate(signature.operands) if is_row_of(it.type.shape, signature.result.shape)]
    return rows[-1] if rows and signature.op in _ROW_KERNELS else None


def _has_plain_rows(layout: ResolvedLayout, view: View) -> bool:
    folded = View(as_matrix(view.shape)).then(views.reshape(view.shape))
    return layout.layout.order == Order() and view == folded
