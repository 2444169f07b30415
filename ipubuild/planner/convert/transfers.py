"""The `transfers` layer: from a reshard to its messages, local copies and fills."""

import dataclasses
import functools
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.reshard import WORD_BYTES, Landing, Reshard
from ipubuild.ir.transfers import Pieces, TransferPlan
from ipubuild.planner.convert.geometry import geometry_of
from ipubuild.planner.convert.messages import messages_of
from ipubuild.planner.convert.pieces import gaps_of, holders_of, partial_pieces, pieces_of
from ipubuild.planner.convert.staging import Staging, stage
from ipubuild.support.arrays import ragged


@step(layer="transfers")
def plan_transfers(reshard: Reshard) -> TransferPlan:
    """Say which tile sends which bytes so that `reshard.view` of the source ends up laid out as the target."""
    if reshard.landing is Landing.ROW_MAJOR:
        landing = dataclasses.replace(reshard, target=row_major(reshard.target), landing=Landing.IN_PLACE)
        return dataclasses.replace(plan_transfers(landing), after=(_packing(reshard),))
    pieces, fills, after = delivery_of(
        dataclasses.replace(reshard, paired=False, partials=None) if reshard.paired or reshard.partials else reshard
    )
    messages, paired, copies = messages_of(
        reshard, partial_pieces(reshard, reshard.partials, pieces) if reshard.partials else pieces
    )
    return TransferPlan(messages, paired, holders_of(reshard.target).tiles, fills, copies, after)


class Delivery(NamedTuple):
    """What is the same for a reshard whether or not it is paired, and whichever partial sums it takes."""

    pieces: Pieces
    fills: tuple[Calls, ...]
    after: tuple[Calls, ...]


@functools.lru_cache(maxsize=4)
def delivery_of(reshard: Reshard) -> Delivery:
    geometry = geometry_of(reshard.source, reshard.view, reshard.target, reshard.zero_padded)
    if reshard.staged:
        staging = stage(geometry, len(reshard.target.members), WORD_BYTES // reshard.precision.size_bytes)
        return Delivery(pieces_of(reshard, staging.geometry), (), _rearrangement(reshard, staging))
    pieces = pieces_of(reshard, geometry)
    return Delivery(pieces, _fills(reshard, pieces) if reshard.clears else (), ())


def _fills(reshard: Reshard, pieces: Pieces) -> tuple[Calls, ...]:
    offset, size_bytes = gaps_of(reshard, pieces)
    if not size_bytes.any():
        return ()
    tiles = holders_of(reshard.target).tiles
    (holders,) = size_bytes.nonzero()
    holder, variant = holders.repeat(tiles.shape[1]), Variant("zero_fill", reshard.precision, reshard.precision)
    return (make_calls(variant, tiles[holders].ravel(), (size_bytes[holder],), (offset[holder],)),)


def row_major(resolved: ResolvedLayout) -> ResolvedLayout:
    return resolve(resolved.shape, resolved.layout._replace(order=Order()))


def _packing(reshard: Reshard) -> Calls:
    tile, block, _, _ = reshard.target.shards
    shard, matrix = ragged(reshard.target.extents[block, :-2].prod(axis=1))
    rows, width = reshard.target.extents[block[shard], -2:].T
    offset = matrix * rows * width * reshard.precision.size_bytes
    variant = Variant("pack_block_major", reshard.precision, reshard.precision)
    return make_calls(variant, tile[shard], (rows, width), (offset, offset))


def _rearrangement(reshard: Reshard, staging: Staging) -> tuple[Calls, ...]:
    """Blocks in which nothing lands lie wholly in a pad, and are only filled."""
    lands = staging.block_sizes[reshard.target.shards.block] > 0
    tile, block, _, size = (column[lands] for column in reshard.target.shards)
    arguments = size, staging.block_sizes[block], staging.block_rows[block], staging.block_rows[block + 1]
    variant = Variant("rearrange" if reshard.clears else "insert", reshard.precision, reshard.precision)
    calls = [make_calls(variant, tile, arguments, (0, 0), staging.table)]
    if reshard.clears and not lands.all():
        tile, _, _, size = (column[~lands] for column in reshard.target.shards)
        fill = Variant("zero_fill", reshard.precision, reshard.precision)
        calls.append(make_calls(fill, tile, (size * reshard.precision.size_bytes,), (0,)))
    return tuple(calls)
