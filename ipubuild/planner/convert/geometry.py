"""The geometry of a conversion: which elements of which source block each target block holds."""

import functools

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.layout.layout import Partition, ResolvedLayout
from ipubuild.ir.layout.patches import patches_of
from ipubuild.ir.layout.traversal import FIXED, Side, Traversal, traverse
from ipubuild.ir.views import View
from ipubuild.support.arrays import Ints


@functools.lru_cache(maxsize=16)
def geometry_of(source: ResolvedLayout, view: View, target: ResolvedLayout, zero_padded: bool) -> Traversal:
    """A traversal of boxes that lie in one target block and one source block each."""
    patches = patches_of(view)
    extent, source_axes = patches.extent.copy(), np.full(len(source.shape), FIXED)
    for axis, stored in enumerate(patches.base_axes):
        if stored is None:
            continue
        source_axes[stored] = axis
        padding = min(
            target.padded_shape[axis] - target.shape[axis], source.padded_shape[stored] - source.shape[stored]
        )
        if zero_padded and padding:
            # Taking zero padding along is harmless, and keeps runs whole.
            end, stored_end = (
                patches.origin[:, axis] + extent[:, axis],
                patches.base_origin[:, stored] + extent[:, axis],
            )
            extent[:, axis] += padding * ((end == target.shape[axis]) & (stored_end == source.shape[stored]))
    block = np.zeros(len(extent), np.int64)
    receiving = Side(target.addressing, block, patches.origin.copy(), np.arange(len(target.shape)))
    sending = Side(source.addressing, block, patches.base_origin.copy(), source_axes)
    extent, receiving, sending = _cut_into_blocks(extent, receiving, sending, target)
    extent, sending, receiving = _cut_into_blocks(extent, sending, receiving, source)
    return traverse(extent, receiving, sending)


def _cut_into_blocks(extent: Ints, side: Side, other: Side, resolved: ResolvedLayout) -> tuple[Ints, Side, Side]:
    """Cut boxes into what each block of `resolved` holds. The origins of its `side` then count from the block's."""
    for stored, (partition, length) in enumerate(zip(resolved.partitions, resolved.padded_shape, strict=True)):
        if partition.extent[:1].tolist() != [length]:
            first_part, counts = np.empty_like(side.block), np.empty_like(side.block)
            _find_parts(extent, side, stored, partition, first_part, counts)
            extent, side, other = extent.repeat(counts, 0), _repeated(side, counts), _repeated(other, counts)
            _narrow(extent, side, other, stored, partition, first_part, counts)
    return extent, side, other


def _repeated(side: Side, counts: Ints) -> Side:
    return Side(side.addressing, side.block.repeat(counts), side.origin.repeat(counts, 0), side.axes)


@compiled(allocates=False)
def _find_parts(extent: Ints, side: Side, stored: int, partition: Partition, first_part: Ints, counts: Ints) -> None:
    """Find the parts of one stored axis that each box meets."""
    axis = side.axes[stored]
    for box in range(len(extent)):
        start = side.origin[box, stored]
        last = start if axis == FIXED else start + extent[box, axis] - 1
        first_part[box] = count_at_most(partition.stop, start)
        counts[box] = count_at_most(partition.start, last) - first_part[box]


@compiled(allocates=False)
def _narrow(
    extent: Ints, side: Side, other: Side, stored: int, partition: Partition, first_part: Ints, counts: Ints
) -> None:
    """Each box has been repeated for every part that it meets. Shorten each repeat to its part."""
    axis, box = side.axes[stored], 0
    for uncut in range(len(counts)):
        for part in range(first_part[uncut], first_part[uncut] + counts[uncut]):
            start = side.origin[box, stored] - partition.start[part]
            skip = max(-start, 0)
            side.block[box] = side.block[box] * len(partition.start) + part
            side.origin[box, stored] = start + skip
            if axis != FIXED:
                extent[box, axis] = min(extent[box, axis], partition.extent[part] - start) - skip
                for other_stored in range(len(other.axes)):
                    if other.axes[other_stored] == axis:
                        other.origin[box, other_stored] += skip
            box += 1


@compiled(allocates=False)
def count_at_most(ascending: Ints, limit: int) -> int:
    """A binary search. numba takes several times as long to compile `np.searchsorted`."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low
