"""The GEMM kernels, with the chip's rounding.

The left operand and the result are in AMP left order, and the right one in AMP right order. The chip takes 8 bytes
of a row at a time, rounds their sum of products to F32, and adds that in F32. An F16 result is rounded after every
panel, and saturates. The order of additions is fixed, so every machine gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Array, Ints
from ipubuild.target.precision import F16_LARGEST
from ipubuild.verify.simulate.numbers import read, round_to_half, write

_DEPTH = 8
"""Of one pass over the rows."""
_VECTOR_ROWS = 8
"""More than a few rows are padded to a multiple of this, so that vector loops have no slow tail."""


class Format(NamedTuple):
    size_bytes: int
    panel: int
    table: Array


@compiled
def multiply(sram: Array, operands: Ints, arguments: Ints, number: Format, output: Format, unit: np.float32) -> int:
    """Run calls whose operands are positions in `sram`, and count the results that overflow.

    `unit` is what a product of two FP8 codes of 1 is.
    """
    overflows = 0
    for call in range(len(operands)):
        rows, depth, columns, accumulate = arguments[call]
        result_at, left_at, right_at = operands[call]
        padded = rows + (rows > 2) * (-rows % _VECTOR_ROWS)
        left, right = np.zeros((depth, padded), np.float64), np.empty(depth * columns, np.float32)
        before = np.zeros((columns, padded), np.float32)
        _get_columns(sram[left_at:], rows, number, left)
        read(sram[right_at:], number.size_bytes, number.table, right)
        if accumulate:
            _get_columns(sram[result_at:], rows, output, before)
        result, saturated = before.copy(), np.zeros(before.shape, np.bool_)
        _add_products(result, left, right, number, unit, saturated)
        overflows += int(np.count_nonzero(saturated))
        if output.size_bytes == 4 and _count_not_finite(result.reshape(-1)):
            overflows += _count_overflows(result, before, left, right, number.panel)
        _put_columns(sram[result_at:], rows, output, result)
    return overflows


@compiled
def _add_products(result: Array, left: Array, right: Array, number: Format, unit: np.float32, saturated: Array) -> None:
    """The loops are ordered so that a pass's left values and a group's sums stay in the processor's first cache."""
    depth, rows = left.shape
    for group in range(0, len(result), 16):
        sums = result[group : group + 16]
        for first in range(0, depth, number.panel):
            panel_at = _right_index(first, group, depth, number.panel)
            for k in range(0, number.panel, _DEPTH):
                values = left[first + k :]
                for column in range(16):
                    weights = right[panel_at + column * number.panel + k :]
                    if number.size_bytes == 4:
                        _add_singles(sums[column], values, weights)
                    else:
                        _add_dots(sums[column], values, weights, np.float64(unit), number.size_bytes == 2)
            if number.size_bytes < 4 and _round(sums.reshape(16 * rows)):
                for column in range(16):
                    _saturate(sums[column], saturated[group + column])


@compiled(allocates=False)
def _add_singles(sums: Array, left: Array, weights: Array) -> None:
    for k in range(_DEPTH):
        weight = weights[k]
        for r in range(len(sums)):
            sums[r] += weight * np.float32(left[k, r])


@compiled(allocates=False, fuses=True)
def _add_dots(sums: Array, left: Array, weights: Array, unit: np.float64, by_fours: bool) -> None:
    """Products of F16 or FP8 values are exact in F64."""
    w0, w1, w2, w3 = weights[0] * unit, weights[1] * unit, weights[2] * unit, weights[3] * unit
    w4, w5, w6, w7 = weights[4] * unit, weights[5] * unit, weights[6] * unit, weights[7] * unit
    for r in range(len(sums)):
        low = w0 * left[0, r] + w1 * left[1, r] + w2 * left[2, r] + w3 * left[3, r]
        high = w4 * left[4, r] + w5 * left[5, r] + w6 * left[6, r] + w7 * left[7, r]
        sums[r] = sums[r] + np.float32(low) + np.float32(high) if by_fours else sums[r] + np.float32(low + high)


@compiled(allocates=False)
def _round(sums: Array) -> bool:
    """To F16. Says whether any became infinite."""
    overflows = False
    for r in range(len(sums)):
        sums[r] = np.copysign(round_to_half(sums[r]), sums[r])
        overflows |= abs(sums[r]) == np.float32(np.inf)
    return overflows


@compiled(allocates=False)
def _saturate(sums: Array, saturated: Array) -> None:
    for r in range(len(sums)):
        if np.isinf(sums[r]):
            sums[r], saturated[r] = np.copysign(F16_LARGEST, sums[r]), True


@compiled
def _count_not_finite(values: Array) -> int:
    count = 0
    for index in range(len(values)):
        count += not abs(values[index]) < np.float32(np.inf)
    return count


@compiled
def _count_overflows(result: Array, before: Array, left: Array, right: Array, panel: int) -> int:
    """The results that are not finite, although all that was added up for them was."""
    depth, rows = left.shape
    finite_row = np.ones(rows, np.bool_)
    for k in range(depth):
        for row in range(rows):
            finite_row[row] &= np.isfinite(left[k, row])
    overflows = 0
    for column in range(len(result)):
        finite_column = True
        for k in range(depth):
            finite_column &= np.isfinite(right[_right_index(k, column, depth, panel)])
        for row in range(rows):
            finite_operands = finite_column and finite_row[row] and np.isfinite(before[column, row])
            overflows += finite_operands and not np.isfinite(result[column, row])
    return overflows


@compiled(inline=True)
def _right_index(k: int, column: int, depth: int, panel: int) -> int:
    """Where an element lies in AMP right order."""
    which, within = divmod(k, panel)
    return ((column // 16 * (depth // panel) + which) * 16 + column % 16) * panel + within


@compiled
def _get_columns(raw: Array, rows: int, number: Format, matrix: Array) -> None:
    """From AMP left order to `matrix`, which goes by column and row."""
    stored = np.empty(rows * len(matrix), np.float32)
    read(raw, number.size_bytes, number.table, stored)
    for column in range(len(matrix)):
        of = stored[column // number.panel * rows * number.panel + column % number.panel :]
        for row in range(rows):
            matrix[column, row] = of[np.uint64(row * number.panel)]


@compiled
def _put_columns(raw: Array, rows: int, number: Format, matrix: Array) -> None:
    stored = np.empty(rows * len(matrix), np.float32)
    for column in range(len(matrix)):
        to = stored[column // number.panel * rows * number.panel + column % number.panel :]
        for row in range(rows):
            to[np.uint64(row * number.panel)] = matrix[column, row]
    write(raw, number.size_bytes, np.float32(1), stored)
