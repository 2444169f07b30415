"""Element orders: where each element of a padded shard lies in the tile's memory.

Every order is a permutation of digits. An axis is written in mixed radix, and the element's index is the
number that all the axes' digits spell, outermost first.
"""

import enum
import functools
import math
from typing import NamedTuple

import numpy as np

from ipubuild.support.arrays import Array, Ints

ROW_GRAIN = 4
"""Row-major rows are padded to this many elements, so that each is whole words for the fabric."""


class Digit(NamedTuple):
    """The value `coordinate // unit % radix`. An axis's top digit has radix 0: it takes all that is left."""

    axis: int
    unit: int = 1
    radix: int = 0


_DIGIT = np.dtype([(field, np.int64) for field in Digit._fields])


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
    """An order applied to many blocks, each with its own padded extents, in a form that compiled code can read."""

    digits: Array
    """Records with the fields of `Digit`."""
    periods: Ints
    """By axis: steps of this length always move the index by the same amount."""
    stretches: Ints
    """By axis: single steps move the index evenly between multiples of this; 0 means always."""
    extents: Ints
    strides: Ints
    """Elements, by block and digit."""

    @classmethod
    def of(cls, order: Order, extents: Ints) -> "Addressing":
        digits, periods, stretches = _digit_tables(order, extents.shape[1])
        strides = np.ones((len(extents), len(digits)), np.int64)
        for index in range(len(digits) - 1, 0, -1):
            axis, unit, radix = digits.item(index)
            strides[:, index - 1] = strides[:, index] * (radix or extents[:, axis] // unit)
        return cls(digits, periods, stretches, extents, strides)


@functools.lru_cache(maxsize=256)
def _digit_tables(order: Order, rank: int) -> tuple[Array, Ints, Ints]:
    digits = order.digits(rank)
    units = [[digit.unit for digit in digits if digit.axis == axis and digit.unit > 1] for axis in range(rank)]
    periods, stretches = [math.lcm(*of_axis) for of_axis in units], [min(of_axis, default=0) for of_axis in units]
    return np.array(list(digits), _DIGIT), np.array(periods), np.array(stretches)
