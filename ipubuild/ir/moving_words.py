"""The table from which a Repeat sets its moving words: operands in descriptors, outgoing bases and patches of rows.

It has a column for each worker. The first word of a column is its count of entries. An entry is three words: an
address, the value there in the last iteration, and the stride.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipubuild.ir.machine_code import MovingWords
from ipubuild.support.arrays import Ints, boundaries, ceil_div

COLUMNS = 6
_ENTRY_WORDS = 3


class Tables(NamedTuple):
    words: NDArray[np.uint32]
    first: Ints
    """Where each tile's table starts, then where the last one ends."""


def table_bytes(entries: Ints) -> Ints:
    """A multiple of 8, like a row's room."""
    return np.asarray(4 * COLUMNS * (1 + _ENTRY_WORDS * ceil_div(entries, COLUMNS)) * (entries > 0))


def tables(moving: MovingWords, iterations: int, tile_count: int) -> Tables:
    order = np.argsort(moving.tile, kind="stable")
    tile, address, value, stride = (column[order].astype(np.int64) for column in moving)
    counts = np.bincount(tile, minlength=tile_count)
    first = boundaries(table_bytes(counts) // 4)
    line, column = np.divmod(np.arange(len(tile)) - boundaries(counts)[tile], COLUMNS)
    words = np.bincount(first[tile] + column, minlength=first[-1])
    for index, field in enumerate((address, value + (iterations - 1) * stride, stride)):
        words[first[tile] + COLUMNS * (1 + _ENTRY_WORDS * line + index) + column] = field
    return Tables(words.astype(np.uint32), first)
