"""A generated phase of any size, for measuring how the scheduler scales."""

import numpy as np

from ipubuild.ir.phase import Phase
from ipubuild.support.arrays import Ints
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES

MOST_TRANSFERS = 4_000_000
"""About what fits in a snapshot file."""

_SENT_START, _RECEIVED_START = memory.SRAM_START, memory.INTERLEAVED_START


def scattered_phase(count: int, tile_count: int = MAX_TILES) -> Phase:
    """`count` transfers of 4 to 16 words between random tiles, from one packed buffer to another."""
    # numpy promises that a bit generator's raw output never changes.
    draws = np.random.PCG64(0).random_raw((3, count)) >> np.uint64(33)
    source, distance, words = draws.astype(np.int32)
    source, words = source % tile_count, 4 + words % 13
    destination = (source + 1 + distance % (tile_count - 1)) % tile_count
    first = np.arange(count + 1, dtype=np.int32)
    return Phase(
        tile_count,
        source,
        first,
        _SENT_START + _packed_offsets(source, 4 * words),
        words,
        np.zeros(count, bool),
        first,
        destination,
        _RECEIVED_START + _packed_offsets(destination, 4 * words),
    )


def _packed_offsets(tile: Ints, size_bytes: Ints) -> Ints:
    """Lay each tile's pieces end to end, in list order."""
    order = np.argsort(tile, kind="stable")
    before = np.cumsum(size_bytes[order]) - size_bytes[order]
    offsets = np.empty(len(tile), np.int32)
    offsets[order] = before - before[np.searchsorted(tile[order], tile[order])]
    return offsets
