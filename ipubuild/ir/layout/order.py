"""Element orders: where each element of a padded shard lies in the tile's memory.

Every order is a permutation of digits. An axis is written in mixed radix, and the element's index is the
number that all the axes' digits spell, outermost first.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from ipubuild.support.arrays import Ints


class Digit(NamedTuple):
    """The value `coordinate // unit % radix`. An axis's top digit has radix 0: it takes all that is left."""

    axis: int
    unit: int = 1
    radix: int = 0


class Form(enum.StrEnum):
    ROW_MAJOR = "row-major"
    AMP_LEFT = "AMP left"
    AMP_RIGHT = "AMP right"
    AMP_OUTPUT = "AMP output"
    BLOCK_MAJOR = "block-major"


class Order(NamedTuple):
    """An order of the last two axes, and of the matrices along any axes before them."""

    form: Form = Form.ROW_MAJOR
    panel: int = 0
    """Elements in a row of an AMP panel. A cast keeps its operand's, so the precision does not give it."""
    block: tuple[int, int] = (0, 0)
    """Block-major's rows and columns."""
    transposed: bool = False
    stacked: bool = False
    """Keeps AMP left or output matrices one after another, instead of folding leading axes into the rows."""

    def digits(self, rank: int) -> tuple[Digit, ...]:
        row, column = (rank - 1, rank - 2) if self.transposed else (rank - 2, rank - 1)
        leading, m = tuple(Digit(axis) for axis in range(rank - 2)), self.panel
        before, folded = (leading, ()) if self.stacked else ((), leading)
        match self.form:
            case Form.ROW_MAJOR:
                return (*leading, Digit(row), Digit(column))
            case Form.AMP_LEFT:
                return (*before, Digit(column, m), *folded, Digit(row), Digit(column, 1, m))
            case Form.AMP_OUTPUT:
                within = Digit(column, 2, 4), Digit(column, 8, 2), Digit(column, 1, 2)
                return (*before, Digit(column, 16), *folded, Digit(row), *within)
            case Form.AMP_RIGHT:
                return (*leading, Digit(column, 16), Digit(row, m), Digit(column, 1, 16), Digit(row, 1, m))
            case Form.BLOCK_MAJOR:
                rows, columns = self.block
                within = Digit(row, m, rows // m), Digit(column, 1, columns), Digit(row, 1, m)
                return (*leading, Digit(row, rows), Digit(column, columns), *within)

    def __str__(self) -> str:
        return "transposed " * self.transposed + self.form


class Addressing(NamedTuple):
    """An order applied to many shards, each with its own padded extents."""

    digits: tuple[Digit, ...]
    extents: Ints
    strides: Ints
    """Elements, by shard and digit."""

    @classmethod
    def of(cls, order: Order, extents: Ints) -> "Addressing":
        digits = order.digits(extents.shape[1])
        strides = np.ones((len(extents), len(digits)), np.int64)
        for index in range(len(digits) - 1, 0, -1):
            axis, unit, radix = digits[index]
            strides[:, index - 1] = strides[:, index] * (radix or extents[:, axis] // unit)
        return cls(digits, extents, strides)

    def offset(self, shard: Ints, axis: int, coordinate: Ints | int) -> Ints:
        """What a coordinate along one axis adds to an element's index."""
        total = np.zeros(len(shard), np.int64)
        for index, digit in enumerate(self.digits):
            if digit.axis == axis:
                value = coordinate // digit.unit
                total += (value % digit.radix if digit.radix else value) * self.strides[shard, index]
        return total

    def period(self, axis: int) -> int:
        """Steps of this length along the axis always move the index by the same amount."""
        return math.lcm(*(digit.unit for digit in self.digits if digit.axis == axis))

    def stretch(self, axis: int) -> int:
        """Single steps along the axis move the index evenly between multiples of this; 0 means always."""
        return min((digit.unit for digit in self.digits if digit.axis == axis and digit.unit > 1), default=0)
