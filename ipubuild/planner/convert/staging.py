"""Staging: how elements travel when runs are not whole words, as in a transpose or an odd slice."""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.layout.traversal import Traversal
from ipubuild.planner.convert.geometry import SOURCE, TARGET, Geometry
from ipubuild.support.arrays import Ints, boundaries, round_up, totals


class Staging(NamedTuple):
    geometry: Geometry
    """From the source to each target block's staging area."""
    block_sizes: Ints
    """Elements of those areas."""
    table: Ints
    """What the `rearrange` kernel does with them."""
    block_rows: Ints
    """Where each block's rows of the table start."""


def stage(geometry: Geometry, blocks: int, word: int) -> Staging:
    """Pack each row of the traversal densely in the source's order, widened to words of `word` elements."""
    walk = geometry.traversal
    order = np.lexsort((walk.offset[:, SOURCE], geometry.source_block[walk.box], geometry.target_block[walk.box]))
    box, offset = walk.box[order], walk.offset[order]
    # One more dimension stands for the contiguous run of rows that have none.
    counts = np.pad(walk.counts[order], ((0, 0), (0, 1)), constant_values=1)
    strides = np.pad(walk.strides[order], ((0, 0), (0, 1), (0, 0)), constant_values=1)
    source_strides = strides[..., SOURCE]
    fetched = np.where(source_strides > 0, counts, 1)  # A broadcast is fetched once.
    rows, run = np.arange(len(box)), np.where(source_strides == 1, fetched, 0).argmax(axis=1)
    skew = offset[:, SOURCE] % word
    fetched[rows, run] = round_up(skew + fetched[rows, run], word)

    inner_first = np.argsort(source_strides, axis=1, kind="stable")
    sorted_counts = np.take_along_axis(fetched, inner_first, axis=1)
    packed = np.empty_like(counts)
    np.put_along_axis(packed, inner_first, sorted_counts.cumprod(axis=1) // sorted_counts, axis=1)
    packed *= source_strides > 0

    block, size = geometry.target_block[box], fetched.prod(axis=1)
    block_rows, start = boundaries(np.bincount(block, minlength=blocks)), boundaries(size)
    start = start[:-1] - start[block_rows[block]]
    landing = Traversal(
        box, np.stack((start, offset[:, SOURCE] - skew), 1), fetched, np.stack((packed, source_strides), 2)
    )
    dimensions = np.stack((counts, strides[..., TARGET], packed), axis=2)[:, (counts > 1).any(axis=0)]
    table = np.column_stack((offset[:, TARGET], start + skew, dimensions.reshape(len(box), -1)))
    return Staging(
        geometry._replace(traversal=landing), totals(block, size, blocks), table.astype(np.int32), block_rows
    )
