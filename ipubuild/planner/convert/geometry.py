"""The geometry of a conversion: which elements of which source block each target block holds."""

import functools
from typing import NamedTuple

import numpy as np

from ipubuild.ir.layout.layout import Partition, ResolvedLayout
from ipubuild.ir.layout.patches import Patches, patches_of
from ipubuild.ir.layout.traversal import Side, Traversal, traverse
from ipubuild.ir.views import View
from ipubuild.support.arrays import Ints, ragged

TARGET, SOURCE = 0, 1
"""The sides of a geometry's traversal."""


class Geometry(NamedTuple):
    """Boxes that lie in one target block and one source block each."""

    target_block: Ints
    source_block: Ints
    traversal: Traversal


@functools.lru_cache(maxsize=16)
def geometry_of(source: ResolvedLayout, view: View, target: ResolvedLayout) -> Geometry:
    boxes = patches_of(view)
    for axis, partition in enumerate(target.partitions):
        boxes = _cut(boxes, axis, boxes.origin[:, axis], partition)
    for axis, stored in enumerate(boxes.base_axes):
        if stored is not None:
            boxes = _cut(boxes, axis, boxes.base_origin[:, stored], source.partitions[stored])
    to = _side(target, boxes.origin, tuple(range(len(target.shape))))
    of = _side(source, boxes.base_origin, boxes.base_axes)
    extent = boxes.extent.copy()
    for axis, stored in enumerate(boxes.base_axes):
        if stored is not None:
            # Padding is zero on both sides, so taking it along is harmless and keeps runs whole.
            end, stored_end = (it + extent[:, axis] for it in (boxes.origin[:, axis], boxes.base_origin[:, stored]))
            padding = min(
                target.padded_shape[axis] - target.shape[axis], source.padded_shape[stored] - source.shape[stored]
            )
            extent[:, axis] += padding * ((end == target.shape[axis]) & (stored_end == source.shape[stored]))
    return Geometry(to.shard, of.shard, traverse(extent, to, of))


def _cut(boxes: Patches, axis: int, start: Ints, partition: Partition) -> Patches:
    """Cut boxes, which begin at `start` in the partition's terms, into what each part holds."""
    stop = start + boxes.extent[:, axis]
    first = np.searchsorted(partition.stop, start, side="right")
    row, index = ragged(np.searchsorted(partition.start, stop) - first)
    part = first[row] + index
    low = np.maximum(start[row], partition.start[part])
    pieces = boxes.take(row)
    pieces.narrow(axis, low - start[row], np.minimum(stop[row], partition.stop[part]) - low)
    return pieces


def _side(resolved: ResolvedLayout, origin: Ints, axes: tuple[int | None, ...]) -> Side:
    block, local = np.zeros(len(origin), np.int64), origin.copy()
    for axis, partition in enumerate(resolved.partitions):
        part = np.searchsorted(partition.stop, origin[:, axis], side="right")
        block = block * len(partition.start) + part
        local[:, axis] -= partition.start[part]
    return Side(resolved.addressing, block, local, axes)
