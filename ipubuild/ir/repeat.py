"""Exchanges inside a Repeat. One row serves every iteration, and only the addresses of moving sources change."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import Rows
from ipubuild.kernels.prices import BASE_UPDATE, PATCH_PER_WORD
from ipubuild.support.arrays import Ints, boundaries, ragged, totals

_ITEM_SHIFT, _ITEM_MASK = 3, 0x3FFFF
_TILE_SHIFT = 20
"""An address has fewer bits than this."""


@dataclass(frozen=True)
class SteppedPhase:
    """A phase whose size does not grow with its iterations."""

    first: Phase
    """With each transfer's first source address alone."""
    stride_bytes: Ints | None
    """What each iteration adds to each source address, unless none moves."""

    @classmethod
    def of(cls, phase: Phase) -> "SteppedPhase":
        at, moves = phase.source_first[:-1], np.diff(phase.source_first) > 1
        if not moves.any():
            return cls(phase, None)
        address = phase.source_address[at]
        first = dataclasses.replace(phase, source_first=np.arange(len(at) + 1, dtype=np.int32), source_address=address)
        return cls(first, phase.source_address[at + moves] - address)

    def during(self, iterations: range) -> Phase:
        """The phase with the source addresses of these iterations."""
        if self.stride_bytes is None:
            return self.first
        counts = np.where(self.stride_bytes != 0, len(iterations), 1)
        transfer, index = ragged(counts)
        address = self.first.source_address[transfer] + (iterations.start + index) * self.stride_bytes[transfer]
        source_first = boundaries(counts).astype(np.int32)
        return dataclasses.replace(self.first, source_first=source_first, source_address=address.astype(np.int32))


class Patches(NamedTuple):
    """After each iteration, `step` is added to the row word with index `word`."""

    word: Ints
    step: Ints

    def applied(self, rows: Rows, iterations: int) -> Rows:
        words = rows.words.copy()
        words[self.word] += (self.step * iterations).astype(np.uint32)
        return dataclasses.replace(rows, words=words)


def patches_of(phase: SteppedPhase, rows: Rows) -> Patches:
    """Every word that gives the address of a moving source."""
    if phase.stride_bytes is None:
        return Patches(np.zeros(0, np.int32), np.zeros(0, np.int32))
    word, tile, item_bytes = _address_words(rows)
    position = tile << _TILE_SHIFT | (rows.words[word] >> _ITEM_SHIFT & _ITEM_MASK) * item_bytes
    # Moving sources lie in buffers of their own, so the nearest transfer below an address has its stride.
    starts = phase.first.source_tile.astype(np.int64) << _TILE_SHIFT | phase.first.source_address
    order = np.argsort(starts)
    stride_bytes = phase.stride_bytes[order[np.searchsorted(starts[order], position, side="right") - 1]]
    moving = stride_bytes != 0
    return Patches(word[moving].astype(np.int32), (stride_bytes // item_bytes << _ITEM_SHIFT)[moving].astype(np.int32))


def update_cycles(rows: Rows, patches: Patches) -> int:
    """What the slowest tile spends on addresses before the exchange.

    A tile whose sends all move by one stride sets its outgoing base register instead of patching them.
    """
    if not len(patches.word):
        return 0
    (word, tile, item_bytes), tile_count = _address_words(rows), len(rows.first) - 1
    step = np.zeros(len(rows.words), np.int64)
    step[patches.word] = patches.step
    stride = step[word] * item_bytes
    mixed = totals(tile, stride != stride[np.searchsorted(tile, tile)], tile_count) > 0
    patched = totals(tile, stride != 0, tile_count)
    return int(np.where(mixed, PATCH_PER_WORD * patched, BASE_UPDATE * (patched > 0)).max())


def _address_words(rows: Rows) -> tuple[Ints, Ints, Ints]:
    """Each `send` and each transmitting `sendpicp`: its index, its tile, and the bytes of its items."""
    words = rows.words
    word = np.flatnonzero((words >> 27 == 0x0F) | ((words >> 28 == 0xF) & (words & 7 != 0)))
    return word, np.searchsorted(rows.first, word, side="right") - 1, np.where(words[word] & 4, 8, 4)
