"""Even distributions, for tensors whose layout nothing else dictates."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ipubuild.ir.layout.layout import Axis, Cut, Layout, ResolvedLayout, resolve
from ipubuild.ir.layout.order import ROW_GRAIN, Form, Order
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Ints, ceil_div

MIN_PAIRED_BLOCKS = 16
"""Shorter columns of blocks would leave too many tiles idle between them."""


def as_matrix(shape: Shape) -> Shape:
    """The shape with its leading axes folded into rows."""
    return (math.prod(shape[:-1]), shape[-1] if shape else 1)


def spread(shape: Shape, order: Order, tile_count: int, used: int = 0) -> ResolvedLayout:
    """A matrix, row-major or in AMP left order, in the smallest blocks that all tiles allow, or the first `used`."""
    grain = ROW_GRAIN if order.form is Form.ROW_MAJOR else max(16, order.panel)
    whole = Layout(tile_count, (Axis(), Axis(grain)), order, Cut(min(used or tile_count, tile_count), 1))
    smallest = subdivided(resolve(shape, whole))
    return in_blocks(shape, smallest.grid, grain, tile_count, used) if order == Order() else smallest


def in_blocks(shape: Shape, grid: Shape, grain: int, tile_count: int, used: int = 0) -> ResolvedLayout:
    """A row-major matrix. If there are tiles to spare, each column of blocks starts on an even one.

    The tiles of a column can then receive a bias in pairs, at twice the speed.
    """
    row_parts, column_parts = grid
    stride = row_parts + row_parts % 2
    if row_parts < MIN_PAIRED_BLOCKS or stride * column_parts > min(used or tile_count, tile_count):
        stride = row_parts
    axes = Axis(1, (Cut(row_parts, 1),)), Axis(grain, (Cut(column_parts, stride),))
    return resolve(shape, Layout(tile_count, axes, Order()))


def _elements(extents: Ints) -> Ints:
    return np.asarray(extents.prod(axis=1))


@functools.lru_cache(maxsize=256)
def subdivided(resolved: ResolvedLayout, cost: Callable[[Ints], Ints] = _elements) -> ResolvedLayout:
    """Each block cut into boxes among the tiles that share it, so that the `cost` of the largest is least."""
    layout = resolved.layout
    grains = [int(n) // axis.grain for n, axis in zip(resolved.extents.max(axis=0), layout.axes, strict=True)]
    options = part_counts(grains, layout.group.parts)
    largest = cost(ceil_div(np.array(grains), options) * [axis.grain for axis in layout.axes])
    # Among equals, keep rows long: that makes fewer fragments.
    parts = options[np.lexsort((options.prod(axis=1), options[:, -1], largest))[0]].tolist()
    axes = tuple(
        Axis(axis.grain, (*axis.cuts, Cut(parts[i], layout.group.tile_stride * math.prod(parts[:i]))))
        for i, axis in enumerate(layout.axes)
    )
    return resolve(resolved.shape, Layout(layout.tile_count, axes, layout.order))


def part_counts(grains: list[int], tile_count: int, *, evens: bool = False) -> Ints:
    """The ways to cut axes of these lengths among at most `tile_count` tiles, a row each.

    A count is listed if no smaller one gives parts as small. With `evens`, so is the next even count.
    """
    options = np.ones((1, 0), np.int64)
    for length in grains:
        counts = _useful_counts(int(length), tile_count, evens)
        row, column = np.nonzero(options.prod(axis=1)[:, None] * counts <= tile_count)
        options = np.column_stack((options[row], counts[column]))
    return options


@functools.lru_cache(maxsize=4096)
def _useful_counts(length: int, tile_count: int, evens: bool) -> Ints:
    counts = np.unique(ceil_div(length, ceil_div(length, np.arange(1, min(length, tile_count) + 1))))
    return np.asarray(np.union1d(counts, np.minimum(counts + counts % 2, length)) if evens else counts)
