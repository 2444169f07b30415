"""Kernel calls as tables: a row for each call, on whichever tile."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ipubuild.ir.kernels import Variant
from ipubuild.support.arrays import Ints, totals


@dataclass(frozen=True)
class Calls:
    """Independent calls of one kernel."""

    variant: Variant
    tile: Ints
    arguments: Ints
    operands: Ints
    """Byte offsets into the operands' buffers; in a package, addresses."""
    table: Ints | None = None
    """For `rearrange`: rows of (result offset, source offset, then count, result stride and source stride
    for each dimension), in elements. Each call names its first and last row."""

    @property
    def cycles(self) -> Ints:
        return np.asarray(self.variant.kernel.cycles(self.variant, *self.arguments.T.astype(np.int64)))

    @property
    def operand_bytes(self) -> Ints:
        sizes = self.variant.kernel.operand_bytes(self.variant, *self.arguments.T.astype(np.int64))
        return np.stack(sizes, axis=1)

    def tile_cycles(self, tile_count: int) -> Ints:
        return totals(self.tile, self.cycles, tile_count)


def make_calls(
    variant: Variant, tile: Ints, arguments: tuple[Any, ...], operands: tuple[Any, ...], table: Any = None
) -> Calls:
    """Build calls from one number or array per argument and per operand."""

    def columns(values: tuple[Any, ...]) -> Ints:
        matrix = np.empty((len(tile), len(values)), np.int32)
        for index, value in enumerate(values):
            matrix[:, index] = value
        return matrix

    return Calls(variant, tile.astype(np.int32), columns(arguments), columns(operands), table)
