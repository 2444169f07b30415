"""From a reshard's geometry to pieces: contiguous bytes with one source tile and one set of receivers."""

import functools
from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.traversal import BLOCK_BITS, Runs, Traversal
from ipubuild.ir.reshard import Partials, Pick, Reshard
from ipubuild.ir.transfers import Pieces
from ipubuild.planner.convert.geometry import count_at_most
from ipubuild.support.arrays import Ints


class Holders(NamedTuple):
    """The distinct shards of a layout: where each starts, and the tiles that hold it."""

    position: Ints
    """It has one more entry, past all blocks. A staging area may be larger than its shard, but ends before the next."""
    size: Ints
    tiles: Ints


@functools.lru_cache(maxsize=256)
def holders_of(resolved: ResolvedLayout) -> Holders:
    past_all = len(resolved.members) << BLOCK_BITS
    if resolved.layout.sharing is Sharing.COPIES:
        position = np.arange(0, past_all + 1, 1 << BLOCK_BITS)
        return Holders(position, resolved.block_sizes, resolved.members.astype(np.int32))
    tile, block, first, size = resolved.shards
    return Holders(np.append((block << BLOCK_BITS) + first, past_all), size, tile[:, None].astype(np.int32))


def empty_pieces(count: int) -> Pieces:
    return Pieces(*np.empty((len(Pieces._fields), count), np.int32))


def pieces_of(reshard: Reshard, geometry: Traversal) -> Pieces:
    """The geometry's runs, merged where they adjoin, and cut where they pass from one flat slice to the next."""
    receivers, senders, runs = holders_of(reshard.target), holders_of(reshard.source), geometry.runs()
    order = runs.target.argsort(kind="stable")
    capacity, count = 0, len(order) + len(receivers.size) + len(senders.size)
    while capacity < count:
        capacity, pieces = count, empty_pieces(count)
        count = _list_pieces(runs, order, receivers, senders, reshard.precision.size_bytes, pieces)
    return Pieces(*(column[:count] for column in pieces))


@compiled(allocates=False)
def _list_pieces(runs: Runs, order: Ints, receivers: Holders, senders: Holders, size: int, pieces: Pieces) -> int:
    """Count the pieces, and store those that fit. An element has `size` bytes."""
    count = holder = sender = 0
    target_end = source_end = -1
    for run in order:
        target, source, left = runs.target[run], runs.source[run], runs.length[run]
        while left:
            holder, sender = _holder(receivers.position, target, holder), _holder(senders.position, source, sender)
            target_offset, source_offset = target - receivers.position[holder], source - senders.position[sender]
            length = min(left, receivers.position[holder + 1] - target, senders.position[sender + 1] - source)
            adjoins = target == target_end and source == source_end and target_offset > 0 and source_offset > 0
            count += not adjoins
            piece = count - 1
            if piece < len(pieces.holder):
                if not adjoins:
                    pieces.source_tile[piece], pieces.source_offset[piece] = (
                        senders.tiles[sender, 0],
                        source_offset * size,
                    )
                    pieces.holder[piece], pieces.target_offset[piece] = holder, target_offset * size
                pieces.size_bytes[piece] = (target_offset + length) * size - pieces.target_offset[piece]
            target, source, left = target + length, source + length, left - length
            target_end, source_end = target, source
    return count


@compiled(inline=True, allocates=False)
def _holder(starts: Ints, position: int, guess: int) -> int:
    return guess if starts[guess] <= position < starts[guess + 1] else count_at_most(starts, position) - 1


def partial_pieces(reshard: Reshard, partials: Partials, pieces: Pieces) -> Pieces:
    """Each piece once for every partial sum that its owner takes, from the tile of the group that has it."""
    group, receivers = reshard.source.layout.group, holders_of(reshard.target)
    owner, number = np.arange(group.parts)[:, None], partials.first + np.arange(partials.amount)
    match partials.pick:
        case Pick.OWN:
            member = owner + np.zeros_like(number)
        case Pick.ASCENDING:
            member = number + (number >= owner)
        case Pick.ROTATED:
            member = (owner + 1 + number) % group.parts
    owners = (receivers.tiles[pieces.holder, 0] - pieces.source_tile) // group.tile_stride
    taken = empty_pieces(len(owners) * partials.amount)
    _repeat_by_slot(pieces, (member * group.tile_stride)[owners], receivers.size * reshard.precision.size_bytes, taken)
    return taken


@compiled(allocates=False)
def _repeat_by_slot(pieces: Pieces, tile_offsets: Ints, slot_bytes: Ints, taken: Pieces) -> None:
    """`tile_offsets` is by piece and slot. A holder's slots lie back to back."""
    row = first = 0
    while first < len(pieces.holder):
        holder = pieces.holder[first]
        end = first + 1
        while end < len(pieces.holder) and pieces.holder[end] == holder:
            end += 1
        for slot in range(tile_offsets.shape[1]):
            for piece in range(first, end):
                taken.source_tile[row] = pieces.source_tile[piece] + tile_offsets[piece, slot]
                taken.source_offset[row], taken.size_bytes[row] = pieces.source_offset[piece], pieces.size_bytes[piece]
                taken.holder[row] = holder
                taken.target_offset[row] = pieces.target_offset[piece] + slot * slot_bytes[holder]
                row += 1
        first = end


def gaps_of(reshard: Reshard, pieces: Pieces) -> tuple[Ints, Ints]:
    """For each holder, the offset and length in bytes of one stretch that covers all that no piece writes."""
    high = holders_of(reshard.target).size * reshard.precision.size_bytes
    low = np.zeros(len(high), np.int64)
    _trim(pieces, low, high)
    return low, np.maximum(high - low, 0)


@compiled(allocates=False)
def _trim(pieces: Pieces, low: Ints, high: Ints) -> None:
    """Move each holder's two bounds inwards, for as long as pieces cover them."""
    for piece in range(len(pieces.holder)):
        if pieces.target_offset[piece] == low[pieces.holder[piece]]:
            low[pieces.holder[piece]] += pieces.size_bytes[piece]
    for piece in range(len(pieces.holder) - 1, -1, -1):
        if pieces.target_offset[piece] + pieces.size_bytes[piece] == high[pieces.holder[piece]]:
            high[pieces.holder[piece]] = pieces.target_offset[piece]
