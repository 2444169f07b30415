"""Staging: how elements travel when runs are not whole words, as in a transpose or an odd slice."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.layout.traversal import BLOCK_BITS, Traversal, Walk
from ipubuild.support.arrays import Ints, boundaries


class Staging(NamedTuple):
    geometry: Traversal
    """From the source to each target block's staging area."""
    block_sizes: Ints
    """Elements of those areas."""
    table: Ints
    """What the `rearrange` kernel does with them."""
    block_rows: Ints
    """Where each block's rows of the table start."""


def stage(geometry: Traversal, blocks: int, word: int) -> Staging:
    """Pack each row of the traversal densely in the source's order, widened to words of `word` elements."""
    order = np.lexsort((geometry.source.position, geometry.target.position >> BLOCK_BITS))
    block, target_offset = np.divmod(geometry.target.position[order], 1 << BLOCK_BITS)
    source_position = geometry.source.position[order]
    # One more dimension stands for the contiguous run of rows that have none.
    tables = np.ones((3, len(order), geometry.counts.shape[1] + 1), np.int64)
    counts, target_strides, source_strides = tables
    for table, rows in zip(tables, (geometry.counts, geometry.target.strides, geometry.source.strides), strict=True):
        table[:, :-1] = rows.take(order, axis=0)
    fetched = np.where(source_strides > 0, counts, 1)  # A broadcast is fetched once.
    skew, packed = source_position % word, np.zeros_like(counts)
    _pack(source_strides, skew, word, fetched, packed)

    block_rows, ends = block.searchsorted(np.arange(blocks + 1)), boundaries(fetched.prod(axis=1))
    block_starts = ends[block_rows]
    start = ends[:-1] - block_starts[block]
    walks = Walk((block << BLOCK_BITS) + start, packed), Walk(source_position - skew, source_strides)
    repeating = np.flatnonzero((counts > 1).any(axis=0))
    table = np.empty((len(order), 2 + 3 * len(repeating)), np.int32)
    table[:, 0], table[:, 1] = target_offset, start + skew
    for column, values in enumerate((counts, target_strides, packed), 2):
        table[:, column::3] = values.take(repeating, axis=1)
    landing = Traversal(geometry.box_count, fetched, *walks)
    return Staging(landing, block_starts[1:] - block_starts[:-1], table, block_rows)


@compiled(allocates=False)
def _pack(strides: Ints, skew: Ints, word: int, fetched: Ints, packed: Ints) -> None:
    """Widen each row's longest contiguous dimension to whole words, then give `packed` the strides of a dense copy."""
    dimensions = range(strides.shape[1])
    for row in range(len(strides)):
        run = longest = 0
        for dimension in dimensions:
            if strides[row, dimension] == 1 and fetched[row, dimension] > longest:
                run, longest = dimension, fetched[row, dimension]
        fetched[row, run] = -(-(skew[row] + longest) // word) * word
        for dimension in dimensions:
            stride = strides[row, dimension]
            if stride:
                packed[row, dimension] = 1
                for other in dimensions:
                    if strides[row, other] < stride or (strides[row, other] == stride and other < dimension):
                        packed[row, dimension] *= fetched[row, other]
