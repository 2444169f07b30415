"""The GEMM kernel, with the chip's rounding.

The left operand and the result are in AMP left order, and the right one in AMP right order. Products are
summed in F32 within one panel of the contraction, and an F16 result is rounded after every panel. The order
of additions is fixed, so every machine gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Array, Ints
from ipubuild.verify.simulate.numbers import read, round_to_half, write

_DEPTH = 16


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
        left = _columns(sram[left_at:], rows, depth, number)
        right = np.empty(depth * columns, np.float32)
        read(sram[right_at:], number.size_bytes, number.table, right)
        result = (
            _columns(sram[result_at:], rows, columns, output) if accumulate else np.zeros((columns, rows), np.float32)
        )
        coefficients = np.empty(_DEPTH, np.float32)
        for first in range(0, depth, _DEPTH):
            rounds = output.size_bytes == 2 and (first + _DEPTH) % number.panel == 0
            for column in range(columns):
                for k in range(0, _DEPTH, 8):
                    at = _right_index(first + k, column, depth, number.panel)
                    for index in range(8):
                        coefficients[k + index] = right[np.uint64(at + index)] * unit
                _add_panel(result[column], left[first : first + _DEPTH], coefficients, rounds)
        if _count_not_finite(result.reshape(-1)):
            before = _columns(sram[result_at:], rows, columns, output) if accumulate else np.zeros_like(result)
            overflows += _count_overflows(result, before, left, right, number.panel)
        _put_columns(sram[result_at:], result, output)
    return overflows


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
def _add_panel(result: Array, left: Array, coefficients: Array, half: bool) -> None:
    c = coefficients
    c0, c1, c2, c3, c4, c5, c6, c7 = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
    c8, c9, c10, c11, c12, c13, c14, c15 = c[8], c[9], c[10], c[11], c[12], c[13], c[14], c[15]
    for r in range(len(result)):
        low = (c0 * left[0, r] + c1 * left[1, r]) + (c2 * left[2, r] + c3 * left[3, r])
        low += (c4 * left[4, r] + c5 * left[5, r]) + (c6 * left[6, r] + c7 * left[7, r])
        high = (c8 * left[8, r] + c9 * left[9, r]) + (c10 * left[10, r] + c11 * left[11, r])
        high += (c12 * left[12, r] + c13 * left[13, r]) + (c14 * left[14, r] + c15 * left[15, r])
        total = result[r] + (low + high)
        result[r] = round_to_half(total) if half else total


@compiled
def _columns(raw: Array, rows: int, columns: int, number: Format) -> Array:
    """A matrix in AMP left order, by column and row."""
    stored = np.empty(rows * columns, np.float32)
    read(raw, number.size_bytes, number.table, stored)
    matrix = np.empty((columns, rows), np.float32)
    for column in range(columns):
        of = stored[column // number.panel * rows * number.panel + column % number.panel :]
        for row in range(rows):
            matrix[column, row] = of[np.uint64(row * number.panel)]
    return matrix


@compiled
def _put_columns(raw: Array, matrix: Array, number: Format) -> None:
    columns, rows = matrix.shape
    stored = np.empty(rows * columns, np.float32)
    for column in range(columns):
        to = stored[column // number.panel * rows * number.panel + column % number.panel :]
        for row in range(rows):
            to[np.uint64(row * number.panel)] = matrix[column, row]
    write(raw, number.size_bytes, np.float32(1), stored)
