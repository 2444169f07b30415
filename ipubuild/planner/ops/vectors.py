"""Operands that are one row, such as a bias, for kernels that work on row-major blocks."""

import math

import numpy as np

from ipubuild.ir import views
from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import Axis, Cut, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import ROW_GRAIN, Order
from ipubuild.ir.layout.spread import MIN_PAIRED_BLOCKS, part_counts, spread
from ipubuild.ir.stages import ExecutionWriter, Storage
from ipubuild.kernels import prices
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.signature import Operand
from ipubuild.support.arrays import ceil_div, round_up
from ipubuild.target.precision import Precision

ROW_SLICE_GRAIN = 128
"""A row that is stored once is cut into slices this long. Shorter ones would cost more in messages."""
NARROW_CHOICES = 3
LEAST_NARROWING = 256
"""In elements. Less gains too little to be worth a try."""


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
    sharing = {Op.INPUT: Sharing.COPIES, Op.WEIGHT: weights}.get(operand.origin, Sharing.SLICES)
    if sharing is Sharing.COPIES and not domain.allows_copies(operand.origin, group.parts):
        sharing = Sharing.SLICES
    if sharing is not Sharing.COPIES and domain.pairing:
        group = _in_whole_pairs(group, column_axis, domain.tile_count)
    layout = home = resolve((1, blocks.shape[1]), blocks.layout._replace(axes=(Axis(), column_axis), group=group))
    if sharing is not Sharing.COPIES:
        home = resolve(layout.shape, layout.layout._replace(sharing=sharing, slice_grain=ROW_SLICE_GRAIN))
    return writer.fetch(Storage("row", layout, operand.type.precision), index, (views.reshape(layout.shape),), home)


def _in_whole_pairs(group: Cut, columns: Axis, tile_count: int) -> Cut:
    """An odd group takes in the idle tile after it, if it has one."""
    (cut,) = columns.cuts or (Cut(1, tile_count),)
    has_room = group.parts < cut.tile_stride and cut.parts * cut.tile_stride <= tile_count
    is_odd = group.parts % 2 and group.parts >= MIN_PAIRED_BLOCKS and group.tile_stride == 1
    return Cut(group.parts + 1, 1) if has_room and is_odd else group


def narrow_grain(width: int) -> int:
    """Whole panels of any precision, as far as that adds no padding."""
    return math.gcd(Precision.FP8.panel, round_up(width, ROW_GRAIN))


def narrow_blocks(variant: Variant, shape: views.Shape, row_count: int, domain: SearchDomain) -> list[int]:
    """The best few counts of column parts for a kernel that takes `row_count` rows, if any beats the longest rows.

    A tile with a narrower block receives less of each row, but its kernel has more rows to start.
    """
    (rows, width), tile_count = shape, domain.usable_tiles
    grain = narrow_grain(width)
    grains = ceil_div(width, grain)
    parts = part_counts([grains], tile_count)[:, 0]
    _, usual = spread(shape, Order(), tile_count).extents.max(axis=0)
    heights, widths = ceil_div(rows, tile_count // parts), ceil_div(grains, parts) * grain
    cycles = prices.cycles(domain.target, variant, heights, widths) + row_count * widths * variant.size_bytes // 4
    best = np.argsort(cycles, kind="stable")[:NARROW_CHOICES]
    return [int(parts[index]) for index in best if usual - widths[index] >= LEAST_NARROWING]
