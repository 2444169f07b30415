"""Layouts: how a tensor is cut into blocks, and which tiles hold each block."""

import enum
import functools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipubuild.ir.layout.order import Addressing, Order
from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.arrays import Ints, ceil_div, round_up

SLICE_GRAIN = 16
"""Flat slices are cut at multiples of this many elements, which suits every elementwise kernel."""


class Cut(NamedTuple):
    """Divides something evenly into `parts`, on tiles that are `tile_stride` apart."""

    parts: int
    tile_stride: int = 0
    only: int | None = None
    """Keeps just this part, which makes the layout a window on the tensor."""


class Axis(NamedTuple):
    grain: int = 1
    """Cuts fall on multiples of this, and the last part is padded to one."""
    cuts: tuple[Cut, ...] = ()
    """Each one divides the parts that the one before it made."""


class Sharing(enum.StrEnum):
    """How the tiles of a group hold their block."""

    COPIES = "copies"
    SLICES = "slices"
    """Each has one flat slice of the block's storage."""
    OWNER = "owner"
    """One of them has it all."""


class Layout(NamedTuple):
    """A tile holds at most one shard of a layout."""

    tile_count: int
    axes: tuple[Axis, ...]
    order: Order
    group: Cut = Cut(1)
    """The tiles that share each block."""
    sharing: Sharing = Sharing.COPIES
    slice_grain: int = SLICE_GRAIN
    turn: int = 0
    """Which tile of the group has the first slice. Small tensors take turns, so as not to pile up on one."""


class Partition(NamedTuple):
    """The non-empty parts of one axis, in order."""

    start: Ints
    stop: Ints
    extent: Ints
    """With padding."""
    tile: Ints
    """What the part adds to a tile number."""


class Shards(NamedTuple):
    """What each tile holds: elements `first` to `first + size` of a block's storage."""

    tile: Ints
    block: Ints
    first: Ints
    size: Ints


@dataclass(frozen=True)
class ResolvedLayout:
    """A layout applied to a shape. Blocks are numbered in row-major order of their axis parts."""

    shape: Shape
    layout: Layout

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """A search looks layouts up all the time."""
        return hash((self.shape, self.layout))

    @cached_property
    def partitions(self) -> tuple[Partition, ...]:
        return tuple(map(_partition, self.shape, self.layout.axes))

    @cached_property
    def padded_shape(self) -> Shape:
        return tuple(round_up(n, axis.grain) for n, axis in zip(self.shape, self.layout.axes, strict=True))

    @property
    def is_padded(self) -> bool:
        return self.padded_shape != self.shape

    @cached_property
    def grid(self) -> Shape:
        return tuple(len(partition.start) for partition in self.partitions)

    def by_block(self, field: str) -> Ints:
        """A field of the partitions, by block and axis."""
        grid = self.grid
        table = np.empty((*grid, len(grid)), np.int64)
        for axis, partition in enumerate(self.partitions):
            table[..., axis].swapaxes(axis, -1)[:] = getattr(partition, field)
        return table.reshape(-1, len(grid))

    @cached_property
    def extents(self) -> Ints:
        return self.by_block("extent")

    @cached_property
    def block_sizes(self) -> Ints:
        """Elements, with padding."""
        return np.asarray(self.extents.prod(axis=1))

    @cached_property
    def addressing(self) -> Addressing:
        return Addressing.of(self.layout.order, self.extents)

    @cached_property
    def members(self) -> Ints:
        """The tiles of each block's group."""
        offsets = self.layout.group.tile_stride * np.arange(self.layout.group.parts)
        return np.asarray(self.by_block("tile").sum(axis=1)[:, None] + offsets)

    @cached_property
    def shards(self) -> Shards:
        """By block, then in order of storage. None is empty."""
        (blocks, group_size), grain = self.members.shape, self.layout.slice_grain
        block, part = np.divmod(np.arange(blocks * group_size), group_size)
        first, size = np.zeros_like(block), self.block_sizes[block]
        if self.layout.sharing is Sharing.SLICES:
            first, stop = (np.minimum(grain * _edge(ceil_div(size, grain), group_size, part + i), size) for i in (0, 1))
            size = stop - first
        elif self.layout.sharing is Sharing.OWNER:
            size = size * (part == block % group_size)
        tile, held = self.members[block, (part + self.layout.turn) % group_size], size > 0
        return Shards(tile[held], block[held], first[held], size[held])

    @cached_property
    def tile_sizes(self) -> Ints:
        """Elements on each tile."""
        if (twin := _interned(self.shape, self.layout)) is not self:  # This one came out of the cache.
            return twin.tile_sizes
        sizes = np.zeros(self.layout.tile_count, np.int32)
        sizes[self.shards.tile] = self.shards.size
        return sizes

    @property
    def replicated(self) -> bool:
        return self.layout.sharing is Sharing.COPIES and self.layout.group.parts > 1

    @property
    def is_window(self) -> bool:
        return any(cut.only is not None for axis in self.layout.axes for cut in axis.cuts)

    def shared_as(self, sharing: Sharing) -> "ResolvedLayout":
        return resolve(self.shape, self.layout._replace(sharing=sharing))

    def __str__(self) -> str:
        size = self.layout.group.parts
        group = f", {self.layout.sharing} in groups of {size}" if size > 1 else ""
        return f"{show_shape(self.shape)} cut {show_shape(self.grid)}, {self.layout.order}{group}"


def resolve(shape: Shape, layout: Layout) -> ResolvedLayout:
    """Equal layouts resolve to one object, whose arrays are computed once. Cuts that cut nothing are dropped."""
    axes = tuple(Axis(axis.grain, tuple(cut for cut in axis.cuts if cut.parts > 1)) for axis in layout.axes)
    if layout.group.parts == 1:
        return _interned(shape, Layout(layout.tile_count, axes, layout.order))
    return _interned(shape, layout._replace(axes=axes))


_interned = functools.lru_cache(maxsize=1024)(ResolvedLayout)


def _edge(grains: Ints, parts: int, index: Ints) -> Ints:
    """Where part `index` starts. The first parts are the larger ones."""
    return np.asarray(grains // parts * index + np.minimum(index, grains % parts))


@functools.lru_cache(maxsize=4096)
def _partition(length: int, axis: Axis) -> Partition:
    first, grains, tile = (np.zeros(1, np.int64), np.array([ceil_div(length, axis.grain)]), np.zeros(1, np.int64))
    for cut in axis.cuts:
        index = np.arange(cut.parts) if cut.only is None else np.array([cut.only])
        start, stop = (_edge(grains[:, None], cut.parts, index + i) for i in (0, 1))
        held = stop > start
        first, grains = (first[:, None] + start)[held], (stop - start)[held]
        tile = (tile[:, None] + cut.tile_stride * index)[held]
    start, extent = first * axis.grain, grains * axis.grain
    return Partition(start, np.minimum(start + extent, length), extent, tile)
