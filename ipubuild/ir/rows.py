"""The machine code of one exchange. Each tile's part of it is called a row."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipubuild.ir.phase import Phase
from ipubuild.support.arrays import Bools, Ints, round_up

ROW_ALIGNMENT = 8
_ADDRESS_SHIFT = 3
"""Where a send's address starts in its word. The address counts items, of 4 bytes or of 8 if paired."""


class Relocations(NamedTuple):
    """Each `word` holds an address within the source of its `transfer`."""

    word: Ints
    transfer: Ints
    based: Bools
    """Whether the outgoing base is added to it. If not, and its source moves, it is patched."""

    @classmethod
    def none(cls) -> "Relocations":
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool))


class MovingBases(NamedTuple):
    """By tile: the outgoing base that its row is entered with, and that a switch goes back to. 0 if it has none."""

    address: Ints
    stride_bytes: Ints


class Patches(NamedTuple):
    """Each iteration adds `step` to `word`."""

    word: Ints
    step: Ints


@dataclass(frozen=True)
class ExchangeRows:
    """One row for each tile. A row may be stored at any multiple of 8 bytes, and its incoming base is 0."""

    first: Ints
    """Where each tile's row starts in `words`, then where the last one ends."""
    words: NDArray[np.uint32]
    horizon: int
    """The events that the longest row takes."""
    relocations: Relocations = field(default_factory=Relocations.none)
    """In order of their words. Left empty unless a source of the exchange moves."""
    bases: MovingBases | None = None
    events: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    """By tile: what its row takes. Version 1 does not say."""

    def patches(self, phase: Phase) -> Patches:
        word, transfer, based = self.relocations
        stride_bytes = 0 * transfer if phase.stride_bytes is None else phase.stride_bytes[transfer] * ~based
        step = stride_bytes >> (2 + phase.paired[transfer]) << _ADDRESS_SHIFT
        return Patches(word[step > 0], step[step > 0])

    def moving_words(self, phase: Phase) -> Ints:
        """By tile: how many words each iteration sets, the base included."""
        patched = np.diff(np.searchsorted(self.patches(phase).word, self.first))
        return patched if self.bases is None else patched + (self.bases.stride_bytes > 0)

    def patched(self, phase: Phase, iteration: int) -> "ExchangeRows":
        """The rows as a later iteration of a Repeat runs them."""
        words, (word, step), bases = self.words.copy(), self.patches(phase), self.bases
        words[word] += (iteration * step).astype(np.uint32)
        if bases is not None:
            bases = bases._replace(address=bases.address + iteration * bases.stride_bytes)
        return dataclasses.replace(self, words=words, bases=bases)


def row_bytes(exchanges: Sequence[ExchangeRows], tile_count: int) -> Ints:
    """By tile: the bytes of its rows, which lie one after another, each padded so that the next is aligned."""
    words = np.array([np.diff(rows.first) for rows in exchanges], np.int64).reshape(-1, tile_count)
    return np.asarray(round_up(4 * words, ROW_ALIGNMENT).sum(axis=0))
