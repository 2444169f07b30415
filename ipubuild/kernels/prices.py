"""The price list: modelled cycles of one kernel call, launch included, on padded local sizes.

The formulas are the peer's (ipu-stack), which fitted them to a C600; docs/target.md says how well. Change one
only to fit a hardware sample better. Sizes are integers or arrays of them, and count F16 elements unless
named otherwise. Six workers share a kernel, which is why so much rounds up to sixes.
"""

from typing import Any

import numpy as np

from ipubuild.support.arrays import ceil_div
from ipubuild.target.precision import Precision

Sizes = Any
Cycles = Any

PHASE_OVERHEAD = 260
"""What an exchange costs beyond its horizon: the barrier, and entering and leaving the row."""
LOOP_OVERHEAD = 250
"""For each iteration of a Repeat."""
BASE_UPDATE = 13
PATCH_PER_WORD = 25
"""Before an exchange in a Repeat, a tile moves all its sends with one register, or patches the words of some."""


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


def gelu_to_fp8(n: Sizes) -> Cycles:
    return 138 + 372 + 1002 * ceil_div(n, 192)


def bias_gelu(rows: Sizes, width: Sizes) -> Cycles:
    blocks, tail = width // 16, width % 16 // 2
    uneven = np.maximum(240 + 534 * ceil_div(blocks, 6), 276 + 534 * (blocks // 6) + 138 * tail)
    return 222 + rows * np.where(width % 4 == 0, 228 + 90 * ceil_div(width, 24), uneven)


def bias_gelu_to_fp8(rows: Sizes, width: Sizes) -> Cycles:
    return 330 + rows * (198 + 1104 * ceil_div(width, 192))


def layer_norm(rows: Sizes, width: Sizes) -> Cycles:
    return 132 + rows * (1419 + 12 * ceil_div(width, 48) + 102 * ceil_div(width, 24))


def layer_norm_to_fp8(rows: Sizes, width: Sizes) -> Cycles:
    return 132 + rows * (1623 + 12 * ceil_div(width, 48) + 36 * ceil_div(width, 24) + 60 * ceil_div(width, 12))


def add_layer_norm(rows: Sizes, width: Sizes) -> Cycles:
    return 132 + rows * (1476 + 30 * ceil_div(width, 48) + 126 * ceil_div(width, 24))


def layer_norm_moments(rows: Sizes, width: Sizes) -> Cycles:
    return 126 + rows * (1104 + 12 * ceil_div(width, 48) + 30 * ceil_div(width, 24))


def layer_norm_apply(rows: Sizes, width: Sizes, parts: Sizes) -> Cycles:
    return 774 + rows * (402 + 54 * parts + 72 * ceil_div(width, 24))


def softmax(rows: Sizes, keys: Sizes, padded: Sizes) -> Cycles:
    """The kernel gives each worker whole rows, or cuts long rows in three if that is cheaper."""
    passes, empty_panels = 6 * ceil_div(rows, 6), padded // 16 - ceil_div(keys, 16)
    masked = 250 + passes * (80 + 41 * (keys // 16) + 12 * ceil_div(keys % 16, 2) + 10 * empty_panels)
    whole = np.where(keys == padded, 222 + passes * (37 + 41 * (keys // 16)), masked)
    in_thirds = 408 + 6 * ceil_div(rows, 2) * (123 + 41 * ceil_div(padded, 48)) + 126 * ceil_div(rows, 6)
    return np.where(keys >= 128, np.minimum(whole, in_thirds), whole)


def attention_merge(rows: Sizes, values: Sizes, first: Sizes, last: Sizes, *, to_f16: bool) -> Cycles:
    per_row = np.where(first, 25 + 3 * last, 32 + 5 * last) + 3 * to_f16
    per_pair = np.where(first, 4, 6) + to_f16
    return 222 + 6 * ceil_div(rows, 6) * (per_row + 3 * (values // 16) + per_pair * ceil_div(values, 2))


def cast(source: Precision, result: Precision, n: Sizes) -> Cycles:
    """In flat order. F16 to F32 is not in the price list, and takes the price of its reverse."""
    if (source, result) == (Precision.F16, Precision.FP8):
        return 330 + 24 * ceil_div(n, 48)
    if Precision.FP8 in (source, result):
        return 11 + ceil_div(n * (source.size_bytes + result.size_bytes), 8)
    return 330 + 48 * ceil_div(n, 12)


def pack_block_major(rows: Sizes, width: Sizes) -> Cycles:
    """From row-major order."""
    return 300 + ceil_div(rows, 12) * np.where(width == 16, 360, 6 * (12 + 140 * ceil_div(width, 16)))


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
