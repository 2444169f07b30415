"""From pieces to messages that the fabric can carry."""

import functools
from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.ir.reshard import WORD_BYTES, Reshard
from ipubuild.ir.transfers import Pieces
from ipubuild.planner.convert.pieces import empty_pieces, holders_of
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target.fabric import MAX_ITEMS, loopback_collides, pair_collides
from ipubuild.target.topology import MAX_TILES

SAFE_ITEMS = 127
"""No message of this length or more collides with itself, so the tables of collisions end here."""


class _Rules(NamedTuple):
    """What decides how a reshard's pieces travel."""

    holder_of: Ints
    """By sender: the holder whose messages it receives, or -1."""
    unicast: bool
    may_pair: Bools
    """By holder and 64-bit items. It is empty if the reshard is not paired."""
    loopback_collides: Bools
    """By whether the message is paired, its sender, and its items."""


def messages_of(reshard: Reshard, pieces: Pieces) -> tuple[Pieces, Bools, Pieces]:
    """The messages, which of them are paired, and the pieces that stay on their tile."""
    rules = _rules_of(reshard.target, reshard.paired, reshard.source.layout.tile_count)
    paired, parts = np.empty(len(pieces.holder), bool), np.empty(len(pieces.holder), np.int16)
    message_count, copy_count = _decide(pieces, rules, paired, parts)
    if not copy_count and message_count == len(parts):
        return pieces, paired, empty_pieces(0)
    messages, copies = empty_pieces(message_count), empty_pieces(copy_count)
    message_paired = np.empty(message_count, bool)
    _divide(pieces, paired, parts, messages, message_paired, copies)
    return messages, message_paired, copies


@functools.lru_cache(maxsize=64)
def _rules_of(target: ResolvedLayout, paired: bool, sender_count: int) -> _Rules:
    receivers = holders_of(target).tiles
    holder_of = np.full(MAX_TILES, -1, np.int32)
    holder_of[receivers] = np.arange(len(receivers))[:, None]
    may_pair = np.empty((0, 0), bool)
    if paired:
        may_pair = whole_pairs(receivers)[:, None] & ~_pair_collisions()[receivers].any(axis=1)
    return _Rules(holder_of[:sender_count], receivers.shape[1] == 1, may_pair, _loopback_collisions())


def whole_pairs(receivers: Ints) -> Bools:
    """The holders whose tiles are whole pairs of partners."""
    if receivers.shape[1] % 2:
        return np.zeros(len(receivers), bool)
    return np.asarray((receivers[:, ::2] ^ 1 == receivers[:, 1::2]).all(axis=1))


@functools.cache
def _pair_collisions() -> Bools:
    return pair_collides(np.arange(MAX_TILES)[:, None], np.arange(SAFE_ITEMS + 1))


@functools.cache
def _loopback_collisions() -> Bools:
    tile, items = np.arange(MAX_TILES)[:, None], np.arange(SAFE_ITEMS + 1)
    return np.stack([loopback_collides(tile, items, paired) for paired in (False, True)])


@compiled(allocates=False)
def _decide(pieces: Pieces, rules: _Rules, paired: Bools, parts: Ints) -> tuple[int, int]:
    """Pair the pieces that can be, and give more parts to those that are too long or that no timing could encode.

    A piece that stays on its tile has no parts. Returns the number of messages, and of such pieces.
    """
    message_count = copy_count = 0
    for piece in range(len(parts)):
        tile, holder, size_bytes = pieces.source_tile[piece], pieces.holder[piece], pieces.size_bytes[piece]
        loops_back, words = rules.holder_of[tile] == holder, size_bytes // WORD_BYTES
        pairs = len(rules.may_pair) > 0 and tile ^ 1 < len(rules.holder_of)
        if pairs:
            aligned = (pieces.source_offset[piece] | pieces.target_offset[piece] | size_bytes) % (2 * WORD_BYTES) == 0
            items = min(words // 2, SAFE_ITEMS)
            pairs = aligned and rules.may_pair[holder, items]
            pairs = pairs and not (loops_back and rules.loopback_collides[1, tile, items])
        count = -(-(words // 2 if pairs else words) // MAX_ITEMS)
        if loops_back and rules.unicast:
            count = 0
            copy_count += 1
        elif loops_back and not pairs and rules.loopback_collides[0, tile, min(words, SAFE_ITEMS)]:
            count = 2  # Half of a length that collides never does.
        paired[piece], parts[piece] = pairs, count
        message_count += count
    return message_count, copy_count


@compiled(allocates=False)
def _divide(
    pieces: Pieces, paired: Bools, parts: Ints, messages: Pieces, message_paired: Bools, copies: Pieces
) -> None:
    """Cut each piece into nearly equal parts, of whole items."""
    message = copy = 0
    for piece in range(len(parts)):
        size_bytes, count, start = pieces.size_bytes[piece], parts[piece], 0
        if not count:
            _store(pieces, piece, start, size_bytes, copies, copy)
            copy += 1
        item_bytes = 2 * WORD_BYTES if paired[piece] else WORD_BYTES
        for part in range(1, count + 1):
            stop = size_bytes if part == count else size_bytes // item_bytes * part // count * item_bytes
            _store(pieces, piece, start, stop, messages, message)
            message_paired[message] = paired[piece]
            message, start = message + 1, stop


@compiled(inline=True, allocates=False)
def _store(pieces: Pieces, piece: int, start: int, stop: int, table: Pieces, row: int) -> None:
    """Make bytes `start` to `stop` of a piece a row of `table`."""
    table.source_tile[row], table.source_offset[row] = pieces.source_tile[piece], pieces.source_offset[piece] + start
    table.holder[row], table.target_offset[row] = pieces.holder[piece], pieces.target_offset[piece] + start
    table.size_bytes[row] = stop - start
