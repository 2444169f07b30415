"""The tile kernels: each one's name, arguments, price and demands on memory.

To add a kernel, list it here, price it in prices.py and give it a meaning in verify/simulate/kernels.py.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipubuild.kernels import prices
from ipubuild.support.arrays import round_up
from ipubuild.target.precision import Precision

F32, F16, FP8 = Precision.F32, Precision.F16, Precision.FP8

GEMM_OVERREAD = 8
"""Elements that a GEMM reads past its left operand."""
STATISTICS_BYTES = 8
"""Two F32 numbers for each row: a softmax's maximum and sum, or a LayerNorm's mean and squared deviations."""

_WIDE = frozenset({(F32, F32), (F16, F16)})
_WIDE_OR_TO_FP8 = _WIDE | {(F16, FP8)}
_UNCHANGED = _WIDE | {(FP8, FP8)}
_HALF = frozenset({(F16, F16)})


@dataclass(frozen=True)
class Kernel:
    """The functions take the calls' `Variant`, then one array per argument."""

    arguments: str
    """Their names. Those before a `|` are the shape that reports show."""
    cycles: Callable[..., Any]
    operand_bytes: Callable[..., tuple[Any, ...]]
    """How much of each operand is touched."""
    legal: Callable[..., Any] = lambda *_: True
    precisions: frozenset[tuple[Precision, Precision]] = _WIDE
    """Of the operands and of the result."""
    results: int = 1
    """How many of the first operands are written."""
    alignment: int = 8
    in_place: bool = False
    """Whether the first result may lie exactly on an operand of its size."""
    interleaved: tuple[int, ...] = ()
    """Operands that must lie in interleaved memory."""
    overread: tuple[int, ...] = ()
    """Operands that are read up to `GEMM_OVERREAD` elements past their end."""
    apart: tuple[tuple[int, int], ...] = ()
    """Pairs of operands that may share no memory element."""

    def takes(self, variant: "Variant") -> bool:
        return (variant.precision, variant.result) in self.precisions

    @property
    def shape_names(self) -> list[str]:
        return self.arguments.partition("|")[0].split()

    @property
    def argument_count(self) -> int:
        return len(self.arguments.replace("|", " ").split())


@dataclass(frozen=True)
class Variant:
    """A kernel with its precisions and constants."""

    name: str
    precision: Precision
    result: Precision
    scale: int = 0
    """Of the FP8 operand or result. For a GEMM, the sum of both operands'."""
    epsilon: float = 0.0

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.name]

    @property
    def size_bytes(self) -> int:
        return self.precision.size_bytes

    def halves(self, n: Any) -> Any:
        """F32 kernels that the price list lacks are priced as F16 ones over as many bytes."""
        return n * self.size_bytes // 2


def _gemm(interleaved: bool) -> Kernel:
    return Kernel(
        "R K C | accumulate",
        lambda v, r, k, c, _: prices.gemm(v.precision, r, k, c, interleaved=interleaved),
        lambda v, r, k, c, _: (
            r * c * v.result.size_bytes,
            (r * k + GEMM_OVERREAD) * v.size_bytes,
            k * c * v.size_bytes,
        ),
        legal=lambda v, r, k, c, _: (r > 0) & (k > 0) & (k % v.precision.contraction_grain + c % 16 == 0),
        precisions=_WIDE | {(FP8, F16)},
        alignment=32,
        interleaved=(0, 2) if interleaved else (0,),
        overread=(1,),
        apart=((0, 1),),
    )


def _flat(
    operands: int, price: Callable[..., Any], precisions: frozenset[tuple[Precision, Precision]] = _WIDE
) -> Kernel:
    """Every operand is `n` elements in the same order."""
    return Kernel(
        "n",
        price,
        lambda v, n: (n * v.result.size_bytes, *[n * v.size_bytes] * operands),
        legal=lambda v, n: n * min(v.size_bytes, v.result.size_bytes) % 4 == 0,
        precisions=precisions,
        in_place=True,
    )


def _like_add(variant: Variant, n: Any) -> Any:
    return prices.add(1, variant.halves(n))


def _like_gelu(variant: Variant, n: Any) -> Any:
    return prices.gelu(variant.halves(n))


def _by_row(matrices: int, rows: int, price: Callable[..., Any], to_fp8: Callable[..., Any] | None = None) -> Kernel:
    """The operands are some row-major matrices, then some single rows."""
    return Kernel(
        "R W",
        lambda v, r, w: to_fp8(r, w) if to_fp8 and v.result is FP8 else price(r, v.halves(w)),
        lambda v, r, w: (r * w * v.result.size_bytes, *[r * w * v.size_bytes] * matrices, *[w * v.size_bytes] * rows),
        legal=lambda v, r, w: (r > 0) & (w > 0) & (w * v.result.size_bytes % 4 == 0),
        precisions=_WIDE_OR_TO_FP8 if to_fp8 else _WIDE,
        in_place=True,
    )


def _move(price: Callable[..., Any], word_bytes: int, operands: int = 2) -> Kernel:
    return Kernel(
        "bytes",
        lambda _, size: price(size),
        lambda _, size: (size,) * operands,
        legal=lambda _, size: size % word_bytes == 0,
        precisions=_UNCHANGED,
        alignment=word_bytes,
    )


def _strided_copy(word_bytes: int) -> Kernel:
    return Kernel(
        "R bytes | result_stride source_stride",
        lambda _, r, size, *strides: prices.strided_copy(r, size // word_bytes),
        lambda _, r, size, *strides: tuple((r - 1) * stride + size for stride in strides),
        legal=lambda _, r, size, a, b: (r > 0) & (size > 0) & (a >= size) & ((size | a | b) % word_bytes == 0),
        precisions=_UNCHANGED,
        alignment=word_bytes,
    )


def _merge_bytes(variant: Variant, rows: Any, values: Any, first: Any, last: Any) -> tuple[Any, ...]:
    """The result, a block's product in AMP left order, the block's statistics, and the state so far.

    A row of state is its values, then its statistics, in F32. The last block's result is row-major F16.
    """
    state = rows * (4 * round_up(values, 2) + STATISTICS_BYTES)
    result = rows * 2 * round_up(values, 4) if variant.result is F16 else state
    return result, rows * 2 * round_up(values, 16), rows * STATISTICS_BYTES, state * (first == 0)


KERNELS: dict[str, Kernel] = {
    "gemm_interleaved": _gemm(interleaved=True),
    "gemm_standard": _gemm(interleaved=False),
    "sum": Kernel(
        "n P",
        lambda v, n, p: prices.sum_partials(v.halves(n), p),
        lambda v, n, p: (n * v.size_bytes, n * v.size_bytes, (p - 1) * n * v.size_bytes),
        legal=lambda _, n, p: (n > 0) & (n % 8 == 0) & (p > 1),
        in_place=True,
    ),
    "gelu": _flat(1, lambda v, n: prices.gelu_to_fp8(n) if v.result is FP8 else _like_gelu(v, n), _WIDE_OR_TO_FP8),
    **dict.fromkeys(("add", "subtract", "multiply"), _flat(2, _like_add)),
    "relu": _flat(1, _like_add),
    "mask": _flat(2, lambda v, n: 2 * _like_add(v, n), _HALF),
    **dict.fromkeys(("tanh", "erf", "sqrt"), _flat(1, _like_gelu)),
    "divide": _flat(2, _like_gelu),
    "cast": _flat(
        1, lambda v, n: prices.cast(v.precision, v.result, n), frozenset(itertools.permutations(Precision, 2))
    ),
    "add_row": _by_row(1, 1, prices.add),
    "multiply_row": _by_row(1, 1, prices.add),
    "bias_gelu": _by_row(1, 1, prices.bias_gelu, prices.bias_gelu_to_fp8),
    "layernorm": _by_row(1, 2, prices.layer_norm, prices.layer_norm_to_fp8),
    "add_layernorm": _by_row(2, 2, prices.add_layer_norm),
    "layernorm_moments": Kernel(
        "R W",
        lambda v, r, w: prices.layer_norm_moments(r, v.halves(w)),
        lambda v, r, w: (r * STATISTICS_BYTES, r * w * v.size_bytes),
        legal=lambda _, r, w: (r > 0) & (w > 0) & (w % 4 == 0),
    ),
    "layernorm_apply": Kernel(
        "R W P",
        lambda v, r, w, p: prices.layer_norm_apply(r, v.halves(w), p),
        lambda v, r, w, p: (*[r * w * v.size_bytes] * 2, *[w * v.size_bytes] * 2, p * r * STATISTICS_BYTES),
        legal=lambda _, r, w, p: (r > 0) & (w > 0) & (w % 4 == 0) & (p > 0),
        in_place=True,
    ),
    "softmax": Kernel(
        "R k p | depth",
        lambda _, r, k, p, depth: prices.softmax(r, k, p),
        lambda _, r, k, p, depth: (2 * r * p, r * STATISTICS_BYTES, 2 * r * p),
        legal=lambda _, r, k, p, depth: (r > 0) & (k > 0) & (k <= p) & (p % 16 == 0) & (depth > 0),
        precisions=_HALF,
        results=2,
        in_place=True,
    ),
    "attention_merge": Kernel(
        "R V | first last",
        lambda v, *arguments: prices.attention_merge(*arguments, to_f16=v.result is F16),
        _merge_bytes,
        legal=lambda v, r, values, first, last: (r > 0) & (values > 0) & (first <= 1) & (last == (v.result is F16)),
        precisions=_HALF | {(F16, F32)},
        in_place=True,
    ),
    "pack_block_major": Kernel(
        "R W",
        lambda _, r, w: prices.pack_block_major(r, w),
        lambda _, r, w: (2 * r * w,) * 2,
        legal=lambda _, r, w: (r > 0) & (w > 0) & ((r | w) % 16 == 0),
        precisions=_HALF,
    ),
    "rearrange": Kernel(
        "n | source_n first_row end_row",
        lambda _, n, *rest: prices.rearrange(n),
        lambda v, n, source_n, *rest: (n * v.size_bytes, source_n * v.size_bytes),
        precisions=_UNCHANGED,
        alignment=4,
    ),
    "copy": _move(prices.copy, 8),
    "copy_supervisor": _move(prices.supervisor_copy, 4),
    "copy_strided32": _strided_copy(4),
    "copy_strided64": _strided_copy(8),
    "zero_fill": _move(prices.zero_fill, 4, operands=1),
}
