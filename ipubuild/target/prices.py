"""The price list: modelled cycles of one kernel call, launch included, on padded local sizes.

The formulas are the peer's (ipu-stack), which fitted them to a C600; docs/target.md says how well. Change one
only to fit a hardware sample better. Sizes are integers or arrays of them, and count F16 elements unless
named otherwise. Six workers share a kernel, which is why so much rounds up to sixes.
"""

from typing import Any

import numpy as np

from ipubuild.arrays import ceil_div
from ipubuild.target.precision import Precision

Sizes = Any
Cycles = Any

PHASE_OVERHEAD = 260
"""What an exchange costs beyond its horizon: the barrier, and entering and leaving the row."""


def gemm(precision: Precision, rows: Sizes, depth: Sizes, columns: Sizes, *, interleaved: bool) -> Cycles:
    """`interleaved` says where the right operand lies: wide loads save 32 cycles a panel."""
    panels = ceil_div(depth, precision.contraction_grain) * ceil_div(columns, 16)
    if precision is Precision.F32:
        return 294 + panels * (16 * rows + 532)
    return 294 + panels * (4 * rows + (160 if interleaved else 192))


def sum_partials(n: Sizes, partials: Sizes) -> Cycles:
    return 282 + 6 * ceil_div(n, 48) * (9 + 2 * partials)


def gelu(n: Sizes) -> Cycles:
    blocks, tail = n // 16, n % 16 // 2
    uneven = np.maximum(330 + 480 * ceil_div(blocks, 6), 342 + 480 * (blocks // 6) + 120 * tail)
    return np.where(tail == 0, 330 + 462 * ceil_div(n, 96), uneven)


def add(rows: Sizes, width: Sizes) -> Cycles:
    """A dense add is one row. With more, the second operand is a single row that each of them reuses."""
    wide = 504 + 18 * rows * ceil_div(width, 24) + 234 * (rows - 1)
    return np.where(width % 4 == 0, wide, rows * (450 + 54 * ceil_div(width, 12)))


def cast_f32(n: Sizes) -> Cycles:
    return 330 + 48 * ceil_div(n, 12)


def rearrange(n: Sizes) -> Cycles:
    """Any reordering of `n` elements."""
    return 11 + 10 * n


def copy(size_bytes: Sizes) -> Cycles:
    """Whole 8-byte words."""
    return 246 + 12 * ceil_div(size_bytes, 48)


def strided_copy(rows: Sizes, words: Sizes) -> Cycles:
    """Rows of 4-byte or of 8-byte words."""
    return 294 + 6 * ceil_div(rows, 6) * (2 * words + 6)


def supervisor_copy(size_bytes: Sizes) -> Cycles:
    """4-byte words, with no workers to launch."""
    return 104 + 23 * (size_bytes // 4)


def zero_fill(size_bytes: Sizes) -> Cycles:
    return 250 + ceil_div(size_bytes, 8)
