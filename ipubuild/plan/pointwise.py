"""The generator of pointwise operators and casts, and their execution stages."""

import enum
import functools
import math
from dataclasses import dataclass

from ipubuild.graph import views
from ipubuild.graph.nodes import Op
from ipubuild.graph.views import View
from ipubuild.layout.layout import Axis, Cut, ResolvedLayout, Sharing, resolve
from ipubuild.layout.order import Form, Order
from ipubuild.layout.spread import as_matrix, spread
from ipubuild.plan.domain import Pins, SearchDomain, Signature
from ipubuild.plan.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.plan.work import Elementwise, Rowwise
from ipubuild.target.kernels import Variant

Resident = tuple[ResolvedLayout, View]
"""An operand that is on the chip: a layout, and the view of it that the operand is."""


class Ownership(enum.StrEnum):
    FIRST = "first"
    SECOND = "second"
    """Work where that operand already lies. If it lies nowhere as a whole, work on rows."""
    ROWS = "rows"
    """Spread row-major blocks over all tiles."""
    PANELS = "panels"
    """Spread blocks in AMP left order over all tiles."""


@dataclass(frozen=True)
class PointwisePlan:
    ownership: Ownership
    weights: Sharing = Sharing.SLICES
    """How the tiles that need the same part of a weight row hold it until it is used."""

    @property
    def followed(self) -> int | None:
        return {Ownership.FIRST: 0, Ownership.SECOND: 1}.get(self.ownership)


def pointwise_plans(signature: Signature, pins: Pins) -> list[PointwisePlan]:
    """Every plan that keeps the pinned fields, those that move nothing first."""
    followable = [
        ownership
        for ownership, operand in zip(Ownership, signature.operands, strict=False)
        if operand.origin is Op.ARGUMENT and operand.type.shape == signature.result.shape
    ]
    row = _row_operand(signature)
    has_weight_row = row is not None and signature.operands[row].origin is Op.WEIGHT
    plans = [
        PointwisePlan(**{"ownership": ownership, "weights": weights, **pins})
        for ownership in (*followable, Ownership.ROWS, Ownership.PANELS)
        for weights in (Sharing.SLICES, Sharing.COPIES)[: 1 + has_weight_row]
    ]
    return list(dict.fromkeys(plans))


@functools.lru_cache(maxsize=512)
def pointwise_stages(
    signature: Signature, plan: PointwisePlan, domain: SearchDomain, followed: Resident | None
) -> Execution:
    shape, precision = signature.result.shape, signature.operands[0].type.precision
    if followed is None or followed[1].shape != shape or followed[1].inverse() is None:
        order = Order(Form.AMP_LEFT, precision.panel) if plan.ownership is Ownership.PANELS else Order()
        layout = spread(as_matrix(shape), order, domain.tile_count)
        followed = layout, View(layout.shape).then(views.reshape(shape))
    layout, view = followed
    row = _row_operand(signature) if _has_plain_rows(layout, view) else None
    writer, buffers = ExecutionWriter(), []
    for index in sorted(range(len(signature.operands)), key=lambda index: index == row):
        if index == row:
            buffers.append(_fetch_row(writer, signature, plan, domain, layout, index))
        else:
            moves = (views.broadcast(shape), *(view.inverse() or ()))
            buffers.append(writer.fetch(Storage("operand", layout, precision), index, moves, layout))
    result = writer.buffer(Storage("result", layout, signature.result.precision))
    variant = Variant(signature.op + ("" if row is None else "_row"), precision, signature.result.precision)
    work = (Elementwise if row is None else Rowwise)(variant, layout, len(buffers))
    overwritable = tuple(buffers[: None if row is None else 1]) if variant.kernel.in_place else ()
    writer.add(Compute(work, (result, *buffers), overwritable))
    return writer.finish(result, view.moves)


def _row_operand(signature: Signature) -> int | None:
    """The operand that is one row, which every row of the result uses."""
    rows, width = as_matrix(signature.result.shape)
    for index, operand in reversed(list(enumerate(signature.operands))):
        if rows > 1 and math.prod(operand.type.shape) == width and as_matrix(operand.type.shape)[1] == width:
            return index
    return None


def _has_plain_rows(layout: ResolvedLayout, view: View) -> bool:
    folded = View(as_matrix(view.shape)).then(views.reshape(view.shape))
    return layout.layout.order == Order() and view == folded


def _fetch_row(
    writer: ExecutionWriter,
    signature: Signature,
    plan: PointwisePlan,
    domain: SearchDomain,
    rows: ResolvedLayout,
    index: int,
) -> int:
    """Give each tile the part of the row that its columns need."""
    row_axis, column_axis = rows.layout.axes
    (group,) = row_axis.cuts or (Cut(1),)
    layout = resolve((1, rows.shape[1]), rows.layout._replace(axes=(Axis(), column_axis), group=group))
    operand = signature.operands[index]
    sharing = {Op.INPUT: Sharing.COPIES, Op.WEIGHT: plan.weights}.get(operand.origin, Sharing.SLICES)
    if operand.origin is Op.WEIGHT and sharing is Sharing.COPIES and not domain.allows_copies(group.parts):
        sharing = Sharing.SLICES
    storage = Storage("row", layout, operand.type.precision)
    return writer.fetch(storage, index, (views.reshape(layout.shape),), layout.shared_as(sharing))
