"""Transposing on the way. A tile that wants a whole column of a matrix would otherwise get one message for each row."""

import functools
from typing import NamedTuple

import numpy as np

from ipubuild.ir.layout.layout import Axis, Cut, Layout, ResolvedLayout, resolve
from ipubuild.ir.layout.order import ROW_GRAIN, Order
from ipubuild.ir.layout.patches import patches_of
from ipubuild.ir.layout.spread import subdivided
from ipubuild.ir.layout.traversal import Traversal
from ipubuild.ir.views import View, ViewKind

MOST_COLUMNS = 64
"""Of a row-major source, in one block that is transposed. Of any other, a block has one panel."""
MIN_RUN = 8
MOST_RUNS = 256
"""A conversion is splintered if its blocks average more runs than this, and those runs fewer elements than that."""


class Turn(NamedTuple):
    before: View
    """From the source, up to the last transpose."""
    layout: ResolvedLayout
    """Of that view, in blocks that are long both along the source's rows and along their own."""
    after: View


def is_splintered(geometry: Traversal, blocks: int) -> bool:
    """Judged by the runs that are consecutive in the source, which is how a staged conversion sends them."""
    elements = geometry.counts.prod(axis=1)
    runs = int((elements // np.where(geometry.source.strides == 1, geometry.counts, 1).max(axis=1)).sum())
    return runs > MOST_RUNS * blocks and int(elements.sum()) < MIN_RUN * runs


@functools.lru_cache(maxsize=256)
def turn_of(source: ResolvedLayout, view: View) -> Turn | None:
    """None unless a transpose moves the source's last axis."""
    end = max((at + 1 for at, move in enumerate(view.moves) if move.kind is ViewKind.TRANSPOSE), default=0)
    before, last = View(view.base, view.moves[:end]), len(view.base) - 1
    *leading, _ = patches_of(before).base_axes
    if last not in leading:
        return None
    columns, tile_count = source.layout.order.panel or MOST_COLUMNS, source.layout.tile_count
    grains = [min(n, columns) if stored == last else 1 for n, stored in zip(before.shape, leading, strict=False)]
    whole = Layout(tile_count, tuple(map(Axis, (*grains, ROW_GRAIN))), Order(), Cut(tile_count, 1))
    return Turn(before, subdivided(resolve(before.shape, whole)), View(before.shape, view.moves[end:]))
