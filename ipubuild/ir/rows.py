"""The machine code of one exchange. Each tile's part of it is called a row."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipubuild.ir.phase import Phase
from ipubuild.support.arrays import Ints, round_up

ROW_ALIGNMENT = 8
_ADDRESS_SHIFT = 3
"""Where a send's address starts in its word. The address counts items, of 4 bytes or of 8 if paired."""


class Relocations(NamedTuple):
    """Each `word` holds an address within the source of its `transfer`."""

    word: Ints
    transfer: Ints


@dataclass(frozen=True)
class ExchangeRows:
    """One row for each tile. A row may be stored at any multiple of 8 bytes, and its incoming base is 0."""

    first: Ints
    """Where each tile's row starts in `words`, then where the last one ends."""
    words: NDArray[np.uint32]
    horizon: int
    """The events that the longest row takes."""
    relocations: Relocations = field(default_factory=lambda: Relocations(*np.zeros((2, 0), np.int32)))
    """In order of their words. Left empty unless a source of the exchange moves."""

    def patched(self, phase: Phase, iteration: int) -> "ExchangeRows":
        """The rows as a later iteration of a Repeat runs them."""
        words, (word, transfer) = self.words.copy(), self.relocations
        if phase.stride_bytes is not None:
            stride_items = phase.stride_bytes[transfer] >> (2 + phase.paired[transfer])
            words[word] += (iteration * stride_items << _ADDRESS_SHIFT).astype(np.uint32)
        return dataclasses.replace(self, words=words)


def row_bytes(exchanges: Sequence[ExchangeRows], tile_count: int) -> Ints:
    """By tile: the bytes of its rows, which lie one after another, each padded so that the next is aligned."""
    words = np.array([np.diff(rows.first) for rows in exchanges], np.int64).reshape(-1, tile_count)
    return np.asarray(round_up(4 * words, ROW_ALIGNMENT).sum(axis=0))
