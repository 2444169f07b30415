"""Every tile's SRAM as bytes."""

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Array, Ints, boundaries
from ipubuild.target import memory
from ipubuild.target.precision import Precision
from ipubuild.verify.simulate.numbers import code_values, read, write

_TILE_BYTES = memory.SRAM_END - memory.SRAM_START
_NAN_PATTERN = 0xFF80FF80
"""Not a number as F32 or F16, and in every other byte as FP8."""


class Sram:
    """It starts as NaN, so that reading what nothing wrote spoils the result."""

    def __init__(self, tile_count: int) -> None:
        self.bytes = np.full(tile_count * _TILE_BYTES // 4, _NAN_PATTERN, np.uint32).view(np.uint8)
        self.clipped = 0
        """How many values have been too large for FP8."""
        self.overflows = 0
        """How many infinities have come of finite values. One that is only handed on is not counted again."""

    def position(self, tile: Ints, address: Ints) -> Ints:
        """Where addresses lie in `bytes`."""
        return tile.astype(np.int64) * _TILE_BYTES + (address - memory.SRAM_START)

    def copy(self, target: Ints, source: Ints, size_bytes: Ints) -> None:
        """Copy whole words between positions, one range after another."""
        _copy(self.bytes.view(np.uint32), target // 4, source // 4, size_bytes.astype(np.int64) // 4)

    def load(self, position: Ints, count: Ints | int, precision: Precision, scale: int = 0) -> Array:
        """The elements of several ranges, back to back, as F32."""
        first = boundaries(np.broadcast_to(count, position.shape))
        values, table = np.empty(first[-1], np.float32), code_values(precision, scale)
        _load(self.bytes, np.ascontiguousarray(position), first, precision.size_bytes, table, values)
        return values

    def store(self, position: Ints, count: Ints | int, precision: Precision, values: Array, scale: int = 0) -> None:
        """The reverse of `load`, with rounding."""
        first, flat = (
            boundaries(np.broadcast_to(count, position.shape)),
            np.require(values, np.float32, ("C", "W")).reshape(-1),
        )
        per_unit = np.float32(2.0**-scale)
        too_large = _store(self.bytes, np.ascontiguousarray(position), first, precision.size_bytes, per_unit, flat)
        self.count_too_large(too_large, precision)

    def count_too_large(self, count: int, precision: Precision) -> None:
        if precision is Precision.FP8:
            self.clipped += count
        else:
            self.overflows += count

    def count_infinities(self, result: Array, *operands: Array) -> None:
        """Count the overflows of F32 arithmetic, which `store` cannot tell from infinities that were loaded."""
        infinite = np.isinf(result)
        if infinite.any():
            for operand in operands:
                infinite &= np.isfinite(operand)
            self.overflows += int(infinite.sum())


@compiled
def _copy(words: Array, target: Ints, source: Ints, count: Ints) -> None:
    for index in range(len(target)):
        to, of = words[target[index] :], words[source[index] :]
        for word in range(count[index]):
            to[word] = of[word]


@compiled
def _load(sram: Array, position: Ints, first: Ints, size_bytes: int, table: Array, values: Array) -> None:
    for index in range(len(position)):
        read(sram[position[index] :], size_bytes, table, values[first[index] : first[index + 1]])


@compiled
def _store(sram: Array, position: Ints, first: Ints, size_bytes: int, per_unit: np.float32, values: Array) -> int:
    too_large = 0
    for index in range(len(position)):
        too_large += write(sram[position[index] :], size_bytes, per_unit, values[first[index] : first[index + 1]])
    return too_large
