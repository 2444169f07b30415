"""The tile kernels: each one's name, arguments, price and demands on memory.

To add a kernel, list it here, price it in prices.py and give it a meaning in simulate/kernels.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipubuild.arrays import Ints, totals
from ipubuild.target import prices
from ipubuild.target.precision import Precision

GEMM_OVERREAD = 8
"""Elements that a GEMM reads past its left operand."""


@dataclass(frozen=True)
class Kernel:
    """The functions take the calls' `Variant`, then one array per argument."""

    arguments: str
    """Their names. Those before a `|` are the shape that reports show."""
    cycles: Callable[..., Any]
    operand_bytes: Callable[..., tuple[Any, ...]]
    """How much of each operand is touched. The first operand is the one written."""
    legal: Callable[..., Any] = lambda *_: True
    alignment: int = 8
    in_place: bool = False
    """Whether the result may lie exactly on an operand."""
    interleaved: tuple[int, ...] = ()
    """Operands that must lie in interleaved memory."""
    overread: tuple[int, ...] = ()
    """Operands that are read up to `GEMM_OVERREAD` elements past their end."""
    apart: tuple[tuple[int, int], ...] = ()
    """Pairs of operands that may share no memory element."""
    casts: bool = False
    """Whether the result's precision differs from the operands'."""

    def takes(self, variant: "Variant") -> bool:
        precisions = {variant.precision, variant.result}
        return precisions <= {Precision.F32, Precision.F16} and len(precisions) == 1 + self.casts

    @property
    def shape_names(self) -> list[str]:
        return self.arguments.partition("|")[0].split()

    @property
    def argument_count(self) -> int:
        return len(self.arguments.replace("|", " ").split())


@dataclass(frozen=True)
class Variant:
    """A kernel at one precision."""

    name: str
    precision: Precision
    result: Precision

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.name]

    @property
    def size_bytes(self) -> int:
        return self.precision.size_bytes

    def halves(self, n: Any) -> Any:
        """F32 kernels that the price list lacks are priced as F16 ones over as many bytes."""
        return n * self.size_bytes // 2


@dataclass(frozen=True)
class Calls:
    """Independent calls of one kernel, a row each."""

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
        alignment=32,
        interleaved=(0, 2) if interleaved else (0,),
        overread=(1,),
        apart=((0, 1),),
    )


def _strided_copy(word_bytes: int) -> Kernel:
    return Kernel(
        "R bytes | result_stride source_stride",
        lambda _, r, size, *strides: prices.strided_copy(r, size // word_bytes),
        lambda _, r, size, *strides: tuple((r - 1) * stride + size for stride in strides),
        legal=lambda _, r, size, a, b: (r > 0) & (a >= size) & ((size | a | b) % word_bytes == 0),
        alignment=word_bytes,
    )


_BINARY = Kernel("n", lambda v, n: prices.add(1, v.halves(n)), lambda v, n: (n * v.size_bytes,) * 3, in_place=True)
_BY_ROW = Kernel(
    "R W",
    lambda v, r, w: prices.add(r, v.halves(w)),
    lambda v, r, w: (r * w * v.size_bytes, r * w * v.size_bytes, w * v.size_bytes),
    in_place=True,
)

KERNELS: dict[str, Kernel] = {
    "gemm_interleaved": _gemm(interleaved=True),
    "gemm_standard": _gemm(interleaved=False),
    "sum": Kernel(
        "n P",
        lambda v, n, p: prices.sum_partials(v.halves(n), p),
        lambda v, n, p: (n * v.size_bytes, n * v.size_bytes, (p - 1) * n * v.size_bytes),
        legal=lambda _, n, p: (n % 8 == 0) & (p > 1),
        in_place=True,
    ),
    "gelu": Kernel(
        "n",
        lambda v, n: prices.gelu(v.halves(n)),
        lambda v, n: (n * v.size_bytes,) * 2,
        legal=lambda _, n: n % 2 == 0,
        in_place=True,
    ),
    "add": _BINARY,
    "multiply": _BINARY,
    "add_row": _BY_ROW,
    "multiply_row": _BY_ROW,
    "cast": Kernel(
        "n",
        lambda _, n: prices.cast_f32(n),
        lambda v, n: (n * v.result.size_bytes, n * v.size_bytes),
        casts=True,
    ),
    "rearrange": Kernel(
        "n | source_n first_row end_row",
        lambda _, n, *rest: prices.rearrange(n),
        lambda v, n, source_n, *rest: (n * v.size_bytes, source_n * v.size_bytes),
        alignment=4,
    ),
    "copy": Kernel(
        "bytes",
        lambda _, size: prices.copy(size),
        lambda _, size: (size, size),
        lambda _, size: size % 8 == 0,
    ),
    "copy_supervisor": Kernel(
        "bytes",
        lambda _, size: prices.supervisor_copy(size),
        lambda _, size: (size, size),
        legal=lambda _, size: size % 4 == 0,
        alignment=4,
    ),
    "copy_strided32": _strided_copy(4),
    "copy_strided64": _strided_copy(8),
    "zero_fill": Kernel(
        "bytes",
        lambda _, size: prices.zero_fill(size),
        lambda _, size: (size,),
        legal=lambda _, size: size % 4 == 0,
        alignment=4,
    ),
}
