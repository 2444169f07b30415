"""The `transfers` layer: from a hop to its messages, local copies and fills."""

import dataclasses
import functools
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.hop import WORD_BYTES, Hop, Landing
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.transfers import Pieces, TransferPlan
from ipubuild.planner.convert.geometry import geometry_of
from ipubuild.planner.convert.messages import messages_of
from ipubuild.planner.convert.pieces import gaps_of, holders_of, partial_pieces, pieces_of
from ipubuild.planner.convert.staging import Staging, stage
from ipubuild.support.arrays import ragged


@step(layer="transfers")
def plan_transfers(hop: Hop) -> TransferPlan:
    """Say which tile sends which bytes so that `hop.view` of the source ends up laid out as the target."""
    if hop.landing is Landing.ROW_MAJOR:
        landing = dataclasses.replace(hop, target=row_major(hop.target), landing=Landing.IN_PLACE)
        return dataclasses.replace(plan_transfers(landing), after=(_packing(hop),))
    pieces, fills, after = delivery_of(
        dataclasses.replace(hop, paired=False, partials=None) if hop.paired or hop.partials else hop
    )
    messages, paired, copies = messages_of(hop, partial_pieces(hop, hop.partials, pieces) if hop.partials else pieces)
    return TransferPlan(messages, paired, holders_of(hop.target).tiles, fills, copies, after)


class Delivery(NamedTuple):
    """What is the same for a hop whether or not it is paired, and whichever partial sums it takes."""

    pieces: Pieces
    fills: tuple[Calls, ...]
    after: tuple[Calls, ...]


@functools.lru_cache(maxsize=4)
def delivery_of(hop: Hop) -> Delivery:
    geometry = geometry_of(hop.source, hop.view, hop.target, hop.zero_padded)
    if hop.staged:
        staging = stage(geometry, len(hop.target.members), WORD_BYTES // hop.precision.size_bytes)
        return Delivery(pieces_of(hop, staging.geometry), (), _rearrangement(hop, staging))
    pieces = pieces_of(hop, geometry)
    return Delivery(pieces, _fills(hop, pieces) if hop.clears else (), ())


def _fills(hop: Hop, pieces: Pieces) -> tuple[Calls, ...]:
    offset, size_bytes = gaps_of(hop, pieces)
    if not size_bytes.any():
        return ()
    tiles = holders_of(hop.target).tiles
    (holders,) = size_bytes.nonzero()
    holder, variant = holders.repeat(tiles.shape[1]), Variant("zero_fill", hop.precision, hop.precision)
    return (make_calls(variant, tiles[holders].ravel(), (size_bytes[holder],), (offset[holder],)),)


def row_major(resolved: ResolvedLayout) -> ResolvedLayout:
    return resolve(resolved.shape, resolved.layout._replace(order=Order()))


def _packing(hop: Hop) -> Calls:
    tile, block, _, _ = hop.target.shards
    shard, matrix = ragged(hop.target.extents[block, :-2].prod(axis=1))
    rows, width = hop.target.extents[block[shard], -2:].T
    offset = matrix * rows * width * hop.precision.size_bytes
    variant = Variant("pack_block_major", hop.precision, hop.precision)
    return make_calls(variant, tile[shard], (rows, width), (offset, offset))


def _rearrangement(hop: Hop, staging: Staging) -> tuple[Calls, ...]:
    """Blocks in which nothing lands lie wholly in a pad, and are only filled."""
    lands = staging.block_sizes[hop.target.shards.block] > 0
    tile, block, _, size = (column[lands] for column in hop.target.shards)
    arguments = size, staging.block_sizes[block], staging.block_rows[block], staging.block_rows[block + 1]
    variant = Variant("rearrange" if hop.clears else "insert", hop.precision, hop.precision)
    calls = [make_calls(variant, tile, arguments, (0, 0), staging.table)]
    if hop.clears and not lands.all():
        tile, _, _, size = (column[~lands] for column in hop.target.shards)
        fill = Variant("zero_fill", hop.precision, hop.precision)
        calls.append(make_calls(fill, tile, (size * hop.precision.size_bytes,), (0,)))
    return tuple(calls)
