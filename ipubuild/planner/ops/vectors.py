"""Operands that are one row, such as a bias, for kernels that work on row-major blocks."""

from ipubuild.ir import views
from ipubuild.ir.graph import Op
from ipubuild.ir.layout.layout import Axis, Cut, ResolvedLayout, Sharing, resolve
from ipubuild.ir.stages import ExecutionWriter, Storage
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.signature import Operand

ROW_SLICE_GRAIN = 128
"""A row that is stored once is cut into slices this long. Shorter ones would cost more in messages."""


def row_sharings(rows: tuple[Operand, ...]) -> tuple[Sharing, ...]:
    """The ways worth trying to keep these rows until they are used."""
    can_copy = any(row.origin == Op.WEIGHT and not row.stepped for row in rows)
    return (Sharing.SLICES, Sharing.COPIES) if can_copy else (Sharing.SLICES,)


def fetch_row(
    writer: ExecutionWriter,
    index: int,
    operand: Operand,
    weights: Sharing,
    blocks: ResolvedLayout,
    domain: SearchDomain,
) -> int:
    """Give each tile of `blocks` the part of the row that its columns need."""
    row_axis, column_axis = blocks.layout.axes
    (group,) = row_axis.cuts or (Cut(1),)
    layout = resolve((1, blocks.shape[1]), blocks.layout._replace(axes=(Axis(), column_axis), group=group))
    sharing = {Op.INPUT: Sharing.COPIES, Op.WEIGHT: weights}.get(operand.origin, Sharing.SLICES)
    if sharing is Sharing.COPIES and not domain.allows_copies(operand.origin, group.parts):
        sharing = Sharing.SLICES
    home = layout
    if sharing is not Sharing.COPIES:
        home = resolve(layout.shape, layout.layout._replace(sharing=sharing, slice_grain=ROW_SLICE_GRAIN))
    return writer.fetch(Storage("row", layout, operand.type.precision), index, (views.reshape(layout.shape),), home)
