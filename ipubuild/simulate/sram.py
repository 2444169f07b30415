"""Every tile's SRAM as bytes."""

import numpy as np

from ipubuild.arrays import Array, Ints, boundaries
from ipubuild.engine.jit import compiled
from ipubuild.simulate.numbers import HALF_VALUES, read, write
from ipubuild.target import memory
from ipubuild.target.precision import Precision

_TILE_BYTES = memory.SRAM_END - memory.SRAM_START
_NAN_PATTERN = 0xFF80FF80
"""Not a number, whether it is read as F32 or as F16."""


class Sram:
    """It starts as NaN, so that reading what nothing wrote spoils the result."""

    def __init__(self, tile_count: int) -> None:
        self.bytes = np.full(tile_count * _TILE_BYTES // 4, _NAN_PATTERN, np.uint32).view(np.uint8)

    @staticmethod
    def position(tile: Ints, address: Ints) -> Ints:
        """Where addresses lie in `bytes`."""
        return tile.astype(np.int64) * _TILE_BYTES + (address - memory.SRAM_START)

    def copy(self, target: Ints, source: Ints, size_bytes: Ints) -> None:
        """Copy whole words between positions, one range after another."""
        _copy(self.bytes.view(np.uint32), target // 4, source // 4, size_bytes.astype(np.int64) // 4)

    def load(self, position: Ints, count: Ints, precision: Precision) -> Array:
        """The elements of several ranges, back to back, as F32."""
        first = boundaries(count)
        values = np.empty(first[-1], np.float32)
        _load(self.bytes, np.ascontiguousarray(position), first, precision.size_bytes, HALF_VALUES, values)
        return values

    def store(self, position: Ints, count: Ints, precision: Precision, values: Array) -> None:
        """The reverse of `load`, with rounding."""
        values = np.ascontiguousarray(values, np.float32)
        _store(self.bytes, np.ascontiguousarray(position), boundaries(count), precision.size_bytes, values)


@compiled
def _copy(words: Array, target: Ints, source: Ints, count: Ints) -> None:
    for index in range(len(target)):
        to, of = words[target[index] :], words[source[index] :]
        for word in range(count[index]):
            to[word] = of[word]


@compiled
def _load(sram: Array, position: Ints, first: Ints, size_bytes: int, halves: Array, values: Array) -> None:
    for index in range(len(position)):
        read(sram[position[index] :], size_bytes, halves, values[first[index] : first[index + 1]])


@compiled
def _store(sram: Array, position: Ints, first: Ints, size_bytes: int, values: Array) -> None:
    for index in range(len(position)):
        write(sram[position[index] :], size_bytes, values[first[index] : first[index + 1]])
