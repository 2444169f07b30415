"""Transfer plans: everything that one hop does, between buffer offsets. Prices are read from these too."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.hop import WORD_BYTES, Hop, Landing
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.layout.traversal import Runs
from ipubuild.planner.convert.copies import copy_calls
from ipubuild.planner.convert.geometry import geometry_of
from ipubuild.planner.convert.pieces import Pieces, gaps_of, holders_of, pieces_of, positioned_runs
from ipubuild.planner.convert.staging import Staging, stage
from ipubuild.support.arrays import Bools, Ints, ceil_div, ragged
from ipubuild.target.fabric import MAX_ITEMS, loopback_collides, pair_collides


@dataclass(frozen=True)
class TransferPlan:
    """Bytes go from the source buffer to the landing buffer, which is the target unless the hop is staged."""

    messages: Pieces
    paired: Bools
    receivers: Ints
    """The tiles of each holder. A message to several is a multicast."""
    before: tuple[Calls, ...]
    """Zero fills and local copies. Their operands are the landing buffer and the source."""
    after: tuple[Calls, ...]
    """The rearrangement of a staged hop, then any fills. The operands are the target and the landing buffer."""

    @property
    def items(self) -> Ints:
        """The events that each message takes."""
        return _items(self.messages, self.paired)

    @property
    def loopback(self) -> Bools:
        """The messages that their sender receives too."""
        return _loops_back(self.messages, self.receivers)


@step(layer="transfers")
def plan_transfers(hop: Hop) -> TransferPlan:
    """Say which tile sends which bytes so that `hop.view` of the source ends up laid out as the target."""
    if hop.landing is Landing.ROW_MAJOR:
        landing = dataclasses.replace(hop, target=row_major(hop.target), landing=Landing.IN_PLACE)
        return dataclasses.replace(plan_transfers(landing), after=(_packing(hop),))
    geometry = geometry_of(hop.source, hop.view, hop.target)
    if hop.staged:
        staging = stage(geometry, len(hop.target.members), WORD_BYTES // hop.precision.size_bytes)
        runs = positioned_runs(staging.geometry)
        fills, after = [], _rearrangement(hop, staging)
    else:
        runs = positioned_runs(geometry)
        fills, after = _fills(hop, runs), []
    pieces, receivers = pieces_of(hop, runs), holders_of(hop.target).tiles
    local = (receivers.shape[1] == 1) & (receivers[pieces.holder, 0] == pieces.source_tile)
    copies = copy_calls(pieces.take(np.flatnonzero(local)), hop.precision)
    messages, paired = _messages(hop, pieces.take(np.flatnonzero(~local)) if copies else pieces, receivers)
    compact = Pieces(*(column.astype(np.int32) for column in messages))
    return TransferPlan(compact, paired, receivers.astype(np.int32), (*fills, *copies), tuple(after))


def _fills(hop: Hop, runs: Runs) -> list[Calls]:
    offset, length = gaps_of(hop.target, runs)
    if not length.any():
        return []
    tiles, size = holders_of(hop.target).tiles, hop.precision.size_bytes
    holder, member = ragged((length > 0) * tiles.shape[1])
    variant = Variant("zero_fill", hop.precision, hop.precision)
    return [make_calls(variant, tiles[holder, member], (length[holder] * size,), (offset[holder] * size,))]


def row_major(resolved: ResolvedLayout) -> ResolvedLayout:
    return resolve(resolved.shape, resolved.layout._replace(order=Order()))


def _packing(hop: Hop) -> Calls:
    tile, block, _, _ = hop.target.shards
    shard, matrix = ragged(hop.target.extents[block, :-2].prod(axis=1))
    rows, width = hop.target.extents[block[shard], -2:].T
    offset = matrix * rows * width * hop.precision.size_bytes
    variant = Variant("pack_block_major", hop.precision, hop.precision)
    return make_calls(variant, tile[shard], (rows, width), (offset, offset))


def _rearrangement(hop: Hop, staging: Staging) -> list[Calls]:
    """Blocks in which nothing lands lie wholly in a pad, and are only filled."""
    lands = staging.block_sizes[hop.target.shards.block] > 0
    tile, block, _, size = (it[lands] for it in hop.target.shards)
    arguments = size, staging.block_sizes[block], staging.block_rows[block], staging.block_rows[block + 1]
    calls = [make_calls(Variant("rearrange", hop.precision, hop.precision), tile, arguments, (0, 0), staging.table)]
    if not lands.all():
        tile, _, _, size = (it[~lands] for it in hop.target.shards)
        fill = Variant("zero_fill", hop.precision, hop.precision)
        calls.append(make_calls(fill, tile, (size * hop.precision.size_bytes,), (0,)))
    return calls


def _messages(hop: Hop, pieces: Pieces, receivers: Ints) -> tuple[Pieces, Bools]:
    """Pair the pieces that can be, and cut those that are too long or that no timing could encode."""
    paired = np.zeros(len(pieces.holder), bool)
    if hop.paired:
        aligned = (pieces.source_offset | pieces.target_offset | pieces.size_bytes) % 8 == 0
        has_partner = pieces.source_tile ^ 1 < hop.source.layout.tile_count
        paired = aligned & has_partner & whole_pairs(receivers)[pieces.holder]
    pieces, paired = _divided(pieces, paired, ceil_div(_items(pieces, paired), MAX_ITEMS))
    if paired.any():
        cases, case = np.unique(pieces.holder * (MAX_ITEMS + 1) + _items(pieces, paired), return_inverse=True)
        holder, items = np.divmod(cases, MAX_ITEMS + 1)
        paired &= np.count_nonzero(pair_collides(receivers[holder], items[:, None]), axis=1)[case] == 0
    while True:
        collides = _loops_back(pieces, receivers)
        own = np.flatnonzero(collides)
        collides[own] = loopback_collides(pieces.source_tile[own], _items(pieces.take(own), paired[own]), paired[own])
        if not collides.any():
            return pieces, paired
        pieces, paired = _divided(pieces, paired & ~collides, 1 + (collides & ~paired))


def whole_pairs(receivers: Ints) -> Bools:
    """The holders whose tiles are whole pairs of partners."""
    if receivers.shape[1] % 2:
        return np.zeros(len(receivers), bool)
    return np.asarray((receivers[:, ::2] ^ 1 == receivers[:, 1::2]).all(axis=1))


def _items(pieces: Pieces, paired: Bools) -> Ints:
    return np.asarray(pieces.size_bytes // (WORD_BYTES << paired))


def _loops_back(pieces: Pieces, receivers: Ints) -> Bools:
    holder_of = np.full(max(receivers.max(), pieces.source_tile.max(initial=0)) + 1, -1)
    holder_of[receivers] = np.arange(len(receivers))[:, None]
    return np.asarray(holder_of[pieces.source_tile] == pieces.holder)


def _divided(pieces: Pieces, paired: Bools, parts: Ints) -> tuple[Pieces, Bools]:
    """Cut each piece into nearly equal parts, of whole items."""
    if (parts == 1).all():
        return pieces, paired
    row, index = ragged(parts)
    items, item_bytes = _items(pieces, paired)[row], WORD_BYTES << paired[row]
    start, stop = (items * (index + i) // parts[row] * item_bytes for i in (0, 1))
    of = pieces.take(row)
    return Pieces(of.source_tile, of.source_offset + start, of.holder, of.target_offset + start, stop - start), paired[
        row
    ]
