"""From a hop's geometry to pieces: contiguous bytes with one source tile and one set of receivers."""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.hop import Hop, Partials, Pick
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.traversal import Runs, merged
from ipubuild.planner.convert.geometry import SOURCE, TARGET, Geometry
from ipubuild.support.arrays import Ints, boundaries, ragged

_BLOCK_BITS = 32
"""A position is a block's number above an offset in that block, so runs of different blocks never adjoin."""


class Pieces(NamedTuple):
    """In order of holder and target offset. Offsets are bytes into the tiles' buffers."""

    source_tile: Ints
    source_offset: Ints
    holder: Ints
    """A row of the receivers' table."""
    target_offset: Ints
    size_bytes: Ints

    def take(self, rows: Ints) -> "Pieces":
        return Pieces(*(column[rows] for column in self))


class Holders(NamedTuple):
    """The distinct shards of a layout: where each starts, and the tiles that hold it."""

    position: Ints
    size: Ints
    tiles: Ints


def holders_of(resolved: ResolvedLayout) -> Holders:
    if resolved.layout.sharing is Sharing.COPIES:
        blocks = np.arange(len(resolved.members))
        return Holders(blocks << _BLOCK_BITS, resolved.block_sizes, resolved.members)
    shards = resolved.shards
    return Holders((shards.block << _BLOCK_BITS) + shards.first, shards.size, shards.tile[:, None])


def positioned_runs(geometry: Geometry) -> Runs:
    """The geometry's runs in the target's order, merged where adjacent, with positions for offsets."""
    runs = geometry.traversal.runs()
    blocks = np.stack((geometry.target_block, geometry.source_block), axis=1) << _BLOCK_BITS
    return merged(runs._replace(offset=runs.offset + blocks.take(runs.box, axis=0)))


def pieces_of(hop: Hop, runs: Runs) -> Pieces:
    receivers, senders = holders_of(hop.target), holders_of(hop.source)
    for side, resolved, holders in ((TARGET, hop.target, receivers), (SOURCE, hop.source, senders)):
        runs = _split(runs, side, holders) if resolved.layout.sharing is Sharing.SLICES else runs
    holder, sender = _holder(receivers, runs.offset[:, TARGET]), _holder(senders, runs.offset[:, SOURCE])
    size = hop.precision.size_bytes
    pieces = Pieces(
        senders.tiles[sender, 0],
        (runs.offset[:, SOURCE] - senders.position[sender]) * size,
        holder,
        (runs.offset[:, TARGET] - receivers.position[holder]) * size,
        runs.length * size,
    )
    if hop.partials is None:
        return pieces
    owner = (receivers.tiles[holder, 0] - pieces.source_tile) // hop.source.layout.group.tile_stride
    row, slot = ragged(np.full(len(holder), hop.partials.amount))
    member = _partial(hop.partials, owner[row], slot, senders.tiles.shape[1])
    pieces = pieces.take(row)._replace(source_tile=senders.tiles[sender[row], member])
    pieces.target_offset[:] += slot * receivers.size[pieces.holder] * size
    return pieces.take(np.lexsort((pieces.target_offset, pieces.holder)))


def gaps_of(target: ResolvedLayout, runs: Runs) -> tuple[Ints, Ints]:
    """For each holder, the offset and length in elements of one stretch that covers all that no run writes."""
    holders = holders_of(target)
    low, high = holders.size.copy(), np.zeros_like(holders.size)
    if runs.length.sum() < holders.size.sum():
        runs = _split(runs, TARGET, holders)
        start, stop = runs.offset[:, TARGET], runs.offset[:, TARGET] + runs.length
        gap_start = np.sort(np.concatenate((holders.position, stop)))
        gap_stop = np.sort(np.concatenate((start, holders.position + holders.size)))
        gap_start, gap_stop = gap_start[gap_stop > gap_start], gap_stop[gap_stop > gap_start]
        holder = _holder(holders, gap_start)
        np.minimum.at(low, holder, gap_start - holders.position[holder])
        np.maximum.at(high, holder, gap_stop - holders.position[holder])
    return low, np.maximum(high - low, 0)


def _holder(holders: Holders, position: Ints) -> Ints:
    if len(holders.position) == (holders.position[-1] >> _BLOCK_BITS) + 1:  # No block is sliced.
        return position >> _BLOCK_BITS
    return np.searchsorted(holders.position, position, side="right") - 1


def _split(runs: Runs, side: int, holders: Holders) -> Runs:
    """Cut runs where they pass from one flat slice to the next."""
    start = runs.offset[:, side]
    first = _holder(holders, start)
    counts = _holder(holders, start + runs.length - 1) - first + 1
    if (counts == 1).all():
        return runs
    row, index = ragged(counts)
    skip = np.where(index > 0, holders.position[first[row] + index] - start[row], 0)
    end = np.append(skip[1:], 0)
    end[boundaries(counts)[1:] - 1] = runs.length
    return Runs(runs.box[row], runs.offset.take(row, axis=0) + skip[:, None], end - skip)


def _partial(partials: Partials, owner: Ints, slot: Ints, group_size: int) -> Ints:
    number = partials.first + slot
    match partials.pick:
        case Pick.OWN:
            return owner
        case Pick.ASCENDING:
            return number + (number >= owner)
        case Pick.ROTATED:
            return (owner + 1 + number) % group_size
