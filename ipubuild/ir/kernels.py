"""The tile kernels' contracts: each one's arguments, the bytes that it touches and what it asks of memory.

kernels/ says what a call costs, and verify/simulate/ what it computes.
"""

import dataclasses
import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipubuild.ir.expression import ROW, Expression, operand
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.support.arrays import round_up
from ipubuild.target.precision import Precision

F32, F16, FP8 = Precision.F32, Precision.F16, Precision.FP8

GEMM_OVERREAD = 8
"""Elements that a GEMM reads past its left operand."""
STATISTICS_BYTES = 8
"""Two F32 numbers for each row: a softmax's maximum and sum, or the moments of a part of a norm's row."""
STREAMED_ROWS = range(18, 769)
"""Each worker of a streamed GEMM needs three rows, and a packed stride must reach back over all of them."""
UNCHANGED = operand(0)
_USUAL_NAMES = {
    "x0": "cast",
    "maximum(x0, 0)": "relu",
    "gelu(add(x0, row1))": "bias_gelu",
    "gelu(add(row0, x1))": "bias_gelu",
    "where(equal(x0, 0), x0, divide(x0, x1))": "divide",
}

_WIDE = frozenset({(F32, F32), (F16, F16)})
_FROM_WIDE = frozenset(itertools.product((F32, F16), Precision))
_ANY = frozenset(itertools.product(Precision, Precision))
_SAME = _WIDE | {(FP8, FP8)}
_HALF = frozenset({(F16, F16)})


class KernelFamily(enum.StrEnum):
    MATMUL = "matmul"
    REDUCTION = "reduction"
    """Sums of a GEMM's partials."""
    ROWWISE = "rowwise"
    ELEMENTWISE = "elementwise"
    MOVING = "moving"


@dataclass(frozen=True)
class Kernel:
    """The functions take the calls' `Variant`, then one array per argument."""

    family: KernelFamily
    arguments: str
    """Their names. Those before a `|` are the shape that reports show."""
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
    expression: Expression = UNCHANGED
    """What an elementwise kernel computes, or what a rowwise one makes of its inputs before all else."""
    operator: str = ""
    """A rowwise kernel's entry in `ir/operators.py`."""
    vectors: int = 0
    """The operands of that operator after its first."""

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.name]

    @property
    def size_bytes(self) -> int:
        return self.precision.size_bytes

    @property
    def label(self) -> str:
        """Its name in reports."""
        functions = self.expression.functions
        if self.operator:
            base = self.operator.replace("_", "") if self.vectors else f"row_{self.operator}"
            stage = {"row_moments": ["moments"], "row_apply": ["apply"]}.get(self.name, [])
            return "_".join([*functions, base, *stage])
        if self.kernel.family is not KernelFamily.ELEMENTWISE:
            return self.name
        with_rows = "_row" * (self.name == "elementwise_rows")
        return _USUAL_NAMES.get(str(self.expression)) or "_".join(functions) + with_rows


def _gemm(interleaved: bool) -> Kernel:
    return Kernel(
        KernelFamily.MATMUL,
        "R K C | accumulate",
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


def _streamable(variant: Variant, rows: Any, depth: Any, columns: Any, accumulate: Any) -> Any:
    fits = (rows >= STREAMED_ROWS.start) & (rows < STREAMED_ROWS.stop) & (depth >= 2 * variant.precision.panel)
    return fits & (accumulate == 0) & KERNELS["gemm_interleaved"].legal(variant, rows, depth, columns, accumulate)


_SUM = Kernel(
    KernelFamily.REDUCTION,
    "n P",
    lambda v, n, p: (n * v.size_bytes, n * v.size_bytes, (p - 1) * n * v.size_bytes),
    legal=lambda _, n, p: (n > 0) & (n % 8 == 0) & (p > 1),
    in_place=True,
)


def _input_bytes(variant: Variant, rows: Any, width: Any) -> list[Any]:
    """The inputs of the variant's expression: row-major matrices, and single rows."""
    return [width * variant.size_bytes * (1 if leaf.function == ROW else rows) for leaf in variant.expression.inputs]


def _matrix_bytes(variant: Variant, rows: Any, width: Any) -> tuple[Any, ...]:
    """A result of the inputs' shape, the inputs, and a rowwise operator's vectors."""
    vectors = [width * variant.size_bytes] * variant.vectors
    return rows * width * variant.result.size_bytes, *_input_bytes(variant, rows, width), *vectors


def _whole_words(variant: Variant, count: Any) -> Any:
    return count * min(variant.size_bytes, variant.result.size_bytes) % 4 == 0


def _rowwise(arguments: str, operand_bytes: Callable[..., tuple[Any, ...]], *, in_place: bool) -> Kernel:
    """Rows of `W` elements lie `stride` apart. The padding between them is zero, in the result too."""

    def legal(variant: Variant, rows: Any, width: Any, *rest: Any) -> Any:
        *_, stride = rest
        return (rows > 0) & (width > 0) & (width <= stride) & _whole_words(variant, stride)

    return Kernel(KernelFamily.ROWWISE, arguments, operand_bytes, legal, _FROM_WIDE, in_place=in_place)


def _move(word_bytes: int, operands: int = 2) -> Kernel:
    return Kernel(
        KernelFamily.MOVING,
        "bytes",
        lambda _, size: (size,) * operands,
        legal=lambda _, size: size % word_bytes == 0,
        precisions=_SAME,
        alignment=word_bytes,
    )


def _strided_copy(word_bytes: int) -> Kernel:
    return Kernel(
        KernelFamily.MOVING,
        "R bytes | result_stride source_stride",
        lambda _, r, size, *strides: tuple((r - 1) * stride + size for stride in strides),
        legal=lambda _, r, size, a, b: (r > 0) & (size > 0) & (a >= size) & ((size | a | b) % word_bytes == 0),
        precisions=_SAME,
        alignment=word_bytes,
    )


_BY_TABLE = Kernel(
    KernelFamily.MOVING,
    "n | source_n first_row end_row",
    lambda v, n, source_n, *rest: (n * v.size_bytes, source_n * v.size_bytes),
    precisions=_SAME,
    alignment=4,
)


def _softmax_bytes(variant: Variant, rows: Any, keys: Any, padded: Any, depth: Any) -> tuple[Any, ...]:
    """The result, the statistics and the scores. The matrices are in AMP left order, with their precisions' panels."""
    result = rows * round_up(padded, variant.result.panel) * variant.result.size_bytes
    return result, rows * STATISTICS_BYTES, 2 * rows * padded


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
    "gemm_streamed": dataclasses.replace(_gemm(interleaved=True), legal=_streamable, precisions=_HALF | {(FP8, F16)}),
    "sum": _SUM,
    "sum_interleaved": dataclasses.replace(_SUM, precisions=_HALF, alignment=16, interleaved=(1, 2)),
    "elementwise": Kernel(
        KernelFamily.ELEMENTWISE, "n", lambda v, n: _matrix_bytes(v, 1, n), _whole_words, _ANY, in_place=True
    ),
    "elementwise_rows": Kernel(
        KernelFamily.ELEMENTWISE,
        "R W",
        _matrix_bytes,
        legal=lambda v, r, w: (r > 0) & (w > 0) & _whole_words(v, w),
        precisions=_FROM_WIDE,
        in_place=True,
    ),
    "rowwise": _rowwise("R W | stride", lambda v, r, w, stride: _matrix_bytes(v, r, stride), in_place=True),
    # Each row's one number is padded like any other row.
    "row_reduce": _rowwise(
        "R W | stride",
        lambda v, r, w, stride: (r * ROW_GRAIN * v.result.size_bytes, *_input_bytes(v, r, stride)),
        in_place=False,
    ),
    # A norm whose rows are cut into `P` equal parts: each tile takes moments, then applies those of all parts.
    "row_moments": _rowwise(
        "R W | stride", lambda v, r, w, stride: (r * STATISTICS_BYTES, *_input_bytes(v, r, stride)), in_place=False
    ),
    "row_apply": _rowwise(
        "R W P | stride",
        lambda v, r, w, p, stride: (*_matrix_bytes(v, r, stride), p * r * STATISTICS_BYTES),
        in_place=True,
    ),
    "softmax": Kernel(
        KernelFamily.ROWWISE,
        "R k p | depth",
        _softmax_bytes,
        legal=lambda _, r, k, p, depth: (r > 0) & (k > 0) & (k <= p) & (p % 16 == 0) & (depth > 0),
        precisions=_HALF | {(F16, FP8)},
        results=2,
        in_place=True,
    ),
    "attention_merge": Kernel(
        KernelFamily.ROWWISE,
        "R V | first last",
        _merge_bytes,
        legal=lambda v, r, values, first, last: (r > 0) & (values > 0) & (first <= 1) & (last == (v.result is F16)),
        precisions=_HALF | {(F16, F32)},
        in_place=True,
    ),
    "pack_block_major": Kernel(
        KernelFamily.MOVING,
        "R W",
        lambda _, r, w: (2 * r * w,) * 2,
        legal=lambda _, r, w: (r > 0) & (w > 0) & ((r | w) % 16 == 0),
        precisions=_HALF,
    ),
    # `rearrange` clears what its table does not fill, and `insert` leaves that as it is.
    "rearrange": _BY_TABLE,
    "insert": _BY_TABLE,
    "copy": _move(8),
    "copy_supervisor": _move(4),
    "copy_strided32": _strided_copy(4),
    "copy_strided64": _strided_copy(8),
    "zero_fill": _move(4, operands=1),
}
