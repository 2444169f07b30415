"""The peer's price list: modelled cycles of one kernel call, launch included, on padded local sizes.

The formulas are the peer's (ipu-stack), which fitted them to a C600. Change one
only to fit a hardware sample better. Sizes are integers or arrays of them, and count F16 elements unless
named otherwise. Six workers share a kernel, which is why so much rounds up to sixes.

How well they fit the peer's hardware samples:
- GEMMs are within 2%. The standard form is inferred from two samples, and F32 is an estimate.
- `sum` is within 6 cycles, `bias_gelu` within 0.5%, and softmax within 20%. `gelu` and `add` are measured.
- LayerNorm is within 5%, for widths from 96 that 8 divides. It and `gelu` are estimates when they give FP8.
- Attention's merge was measured on an earlier kernel. Packing, casts and fills have one sample each, copies are
  instruction counts, and `rearrange` is an estimate.
- Kernels that the peer has not measured are priced as `add` (`multiply`, `subtract`, `relu`), as two of those (`mask`),
  or as `gelu` (`tanh`, `erf`, `sqrt`, `divide`). An unlisted F32 kernel is priced as the F16 one over as many bytes.
The peer's packed-output GEMM and panel cast are not used.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.expression import ROW
from ipubuild.ir.kernels import F16, FP8, Variant
from ipubuild.support.arrays import ceil_div, round_up
from ipubuild.target.precision import Precision

Sizes = Any
Cycles = Any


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


def cycles(variant: Variant, *arguments: Sizes) -> Cycles:
    """What calls with these arguments cost. A kernel that the peer lacks is estimated from those that it has."""
    return _BY_KERNEL[variant.name](variant, *arguments)


def call_cycles(calls: Calls) -> Cycles:
    return cycles(calls.variant, *calls.arguments.T.astype(np.int64))


def has_kernel(variant: Variant) -> bool:
    """Whether the peer has one kernel for all of an elementwise or rowwise variant."""
    casts = variant.result is not variant.precision
    if casts and (variant.precision, variant.result) != (F16, FP8):
        return False
    if not variant.operator:
        forms = _ELEMENTWISE.get(_form(variant))
        return forms is not None and (not casts or forms.to_fp8 is not None)
    whole_norm = variant.name == "rowwise" and variant.vectors > 0
    if variant.expression.functions:
        return whole_norm and not casts and _form(variant) == (("add",), 2, 0)
    return whole_norm or not casts


class _Forms(NamedTuple):
    plain: Callable[..., Cycles]
    to_fp8: Callable[..., Cycles] | None = None


_ELEMENTWISE = {
    (("gelu",), 1, 0): _Forms(gelu, gelu_to_fp8),
    (("add",), 1, 1): _Forms(add),
    (("multiply",), 1, 1): _Forms(add),
    (("add", "gelu"), 1, 1): _Forms(bias_gelu, bias_gelu_to_fp8),
}
_ADDS = {"mask": 2, "where": 2} | dict.fromkeys(
    ("add", "subtract", "multiply", "maximum", "minimum", "equal", "less", "less_equal", "abs"), 1
)
"""How many adds each function is priced as. Any other is priced as a GELU."""


def _form(variant: Variant) -> tuple[tuple[str, ...], int, int]:
    """An expression's functions, and how many whole operands and rows it has."""
    rows = sum(leaf.function == ROW for leaf in variant.expression.inputs)
    return tuple(variant.expression.functions), len(variant.expression.inputs) - rows, rows


def _halves(variant: Variant, n: Sizes) -> Sizes:
    """F32 kernels are priced as F16 ones over as many bytes."""
    return n * variant.size_bytes // 2


def _elementwise(variant: Variant, *sizes: Sizes) -> Cycles:
    *rows, width = sizes
    if forms := _ELEMENTWISE.get(_form(variant)):
        if forms.to_fp8 and variant.result is FP8:
            return forms.to_fp8(*sizes)
        return forms.plain(*rows, _halves(variant, width))
    if not variant.expression.functions:
        return cast(variant.precision, variant.result, width)
    n = _halves(variant, width)
    return sum(_ADDS[name] * add(1, n) if name in _ADDS else gelu(n) for name in variant.expression.functions)


def _rowwise(variant: Variant, rows: Sizes, width: Sizes, stride: Sizes) -> Cycles:
    """Every norm is priced as LayerNorm, and anything else as attention's two kernels."""
    halves = _halves(variant, width)
    if not variant.vectors:
        return softmax(rows, halves, round_up(halves, 16)) + attention_merge(rows, halves, 1, 1, to_f16=True)
    if variant.result is FP8:
        return layer_norm_to_fp8(rows, width)
    return (add_layer_norm if variant.expression.functions else layer_norm)(rows, halves)


def _moments(variant: Variant, rows: Sizes, width: Sizes, stride: Sizes) -> Cycles:
    return layer_norm_moments(rows, _halves(variant, width))


_BY_KERNEL: dict[str, Callable[..., Cycles]] = {
    "gemm_interleaved": lambda v, r, k, c, _: gemm(v.precision, r, k, c, interleaved=True),
    "gemm_standard": lambda v, r, k, c, _: gemm(v.precision, r, k, c, interleaved=False),
    "sum": lambda v, n, partials: sum_partials(_halves(v, n), partials),
    "elementwise": _elementwise,
    "elementwise_rows": _elementwise,
    "rowwise": _rowwise,
    "row_reduce": _moments,
    "row_moments": _moments,
    "row_apply": lambda v, r, w, parts, _: layer_norm_apply(r, _halves(v, w), parts),
    "softmax": lambda _, r, keys, padded, depth: softmax(r, keys, padded),
    "attention_merge": lambda v, *arguments: attention_merge(*arguments, to_f16=v.result is F16),
    "pack_block_major": lambda _, r, w: pack_block_major(r, w),
    "rearrange": lambda _, n, *rest: rearrange(n),
    "insert": lambda _, n, source_n, *rest: rearrange(source_n),
    "copy": lambda _, size: copy(size),
    "copy_supervisor": lambda _, size: supervisor_copy(size),
    "copy_strided32": lambda _, r, size, *strides: strided_copy(r, size // 4),
    "copy_strided64": lambda _, r, size, *strides: strided_copy(r, size // 8),
    "zero_fill": lambda _, size: zero_fill(size),
}
