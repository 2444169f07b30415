"""Kernel work over whole layouts. The cost model and `expand` both get their calls from here."""

from dataclasses import dataclass

import numpy as np

from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.support.arrays import ragged
from ipubuild.target.precision import Precision


@dataclass(frozen=True)
class Product:
    """`result (+)= left x right` on every tile, one call per matrix of the batch."""

    variant: Variant
    result: ResolvedLayout
    left: ResolvedLayout
    accumulate: bool

    def calls(self) -> Calls:
        tile, block, _, _ = self.result.shards
        depths = np.zeros(self.left.layout.tile_count, np.int64)
        depths[self.left.shards.tile] = self.left.extents[self.left.shards.block, 2]
        shard, matrix = ragged(self.result.extents[block, 0])
        (_, rows, columns), depth = self.result.extents[block[shard]].T, depths[tile[shard]]
        offsets = (
            matrix * rows * columns * self.variant.result.size_bytes,
            matrix * rows * depth * self.variant.size_bytes,
            matrix * depth * columns * self.variant.size_bytes,
        )
        return make_calls(self.variant, tile[shard], (rows, depth, columns, self.accumulate), offsets)


@dataclass(frozen=True)
class Sum:
    """Each owner adds `received` partials, which lie back to back, to one that it holds."""

    variant: Variant
    result: ResolvedLayout
    received: int
    within_block: bool
    """Whether the one that it holds is still part of its whole block of partials."""

    def calls(self) -> Calls:
        tile, _, first, size = self.result.shards
        held = first * self.variant.size_bytes * self.within_block
        return make_calls(self.variant, tile, (size, self.received + 1), (0, held, 0))


@dataclass(frozen=True)
class Elementwise:
    """One call per shard, with all operands in one layout."""

    variant: Variant
    result: ResolvedLayout
    operands: int

    def calls(self) -> Calls:
        shards = self.result.shards
        return make_calls(self.variant, shards.tile, (shards.size,), (0,) * (1 + self.operands))


@dataclass(frozen=True)
class Rowwise:
    """One call per row-major shard, whose arguments are its rows, its width and `extra`."""

    variant: Variant
    result: ResolvedLayout
    operands: int
    extra: tuple[int, ...] = ()

    def calls(self) -> Calls:
        shards = self.result.shards
        rows, width = self.result.extents[shards.block].T
        return make_calls(self.variant, shards.tile, (rows, width, *self.extra), (0,) * (1 + self.operands))


@dataclass(frozen=True)
class Softmax:
    """Exponentials and statistics of whole rows of scores, one call per matrix."""

    result: ResolvedLayout
    depth: int
    """The length of the queries, whose root the scores are divided by."""

    @property
    def variant(self) -> Variant:
        return Variant("softmax", Precision.F16, Precision.F16)

    def calls(self) -> Calls:
        columns = self.result.partitions[2]
        return _per_matrix(
            self.variant, self.result, int((columns.stop - columns.start)[0]), int(columns.extent[0]), self.depth
        )


@dataclass(frozen=True)
class Merge:
    """Takes one block of keys into the attention so far, and divides by the sum after the last."""

    result: ResolvedLayout
    values: int
    first: bool
    last: bool

    @property
    def variant(self) -> Variant:
        return Variant("attention_merge", Precision.F16, Precision.F16 if self.last else Precision.F32)

    def calls(self) -> Calls:
        return _per_matrix(self.variant, self.result, self.values, self.first, self.last)


def _per_matrix(variant: Variant, layout: ResolvedLayout, *arguments: int) -> Calls:
    """Calls whose first argument is a matrix's rows, on operands whose matrices lie one after another."""
    tile, block, _, _ = layout.shards
    shard, matrix = ragged(layout.extents[block, 0])
    rows = layout.extents[block[shard], 1]
    sizes = variant.kernel.operand_bytes(variant, rows, *arguments)
    return make_calls(variant, tile[shard], (rows, *arguments), tuple(matrix * size for size in sizes))


Work = Product | Sum | Elementwise | Rowwise | Softmax | Merge
