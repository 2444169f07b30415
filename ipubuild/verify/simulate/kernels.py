"""What each kernel does to the bytes at its operands' addresses."""

import math
from collections.abc import Callable

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.calls import Calls
from ipubuild.support.arrays import Array, Ints, ragged
from ipubuild.target.precision import MASKED
from ipubuild.verify.simulate import rows
from ipubuild.verify.simulate.gemm import Format, multiply
from ipubuild.verify.simulate.numbers import code_values
from ipubuild.verify.simulate.sram import Sram

Meaning = Callable[[Sram, Calls, Ints], None]
"""Takes the operands as positions in the SRAM."""

GELU_CLAMP = 8
"""The kernel clamps the argument of its cubic, which would otherwise overflow F16."""


def execute(sram: Sram, calls: Calls) -> None:
    with np.errstate(all="ignore"):
        _MEANINGS[calls.variant.name](sram, calls, sram.position(calls.tile[:, None], calls.operands))


def _gemm(sram: Sram, calls: Calls, at: Ints) -> None:
    variant = calls.variant
    number, output = (Format(it.size_bytes, it.panel, code_values(it)) for it in (variant.precision, variant.result))
    sram.overflows += multiply(
        sram.bytes,
        np.ascontiguousarray(at),
        calls.arguments.astype(np.int64),
        number,
        output,
        np.float32(2.0**variant.scale),
    )


def _sum(sram: Sram, calls: Calls, at: Ints) -> None:
    """Each partial sum is stored, and so rounded, before the next partial is added."""
    precision, (count, partials) = calls.variant.precision, calls.arguments.T
    for index in range(partials.max(initial=0) - 1):
        n = count * (index < partials - 1)
        so_far = sram.load(at[:, 0 if index else 1], n, precision)
        partial = sram.load(at[:, 2] + index * n * precision.size_bytes, n, precision)
        total = so_far + partial
        sram.count_infinities(total, so_far, partial)
        sram.store(at[:, 0], n, precision, total)


def _elementwise(function: Callable[..., Array]) -> Meaning:
    def meaning(sram: Sram, calls: Calls, at: Ints) -> None:
        count, variant = calls.arguments[:, 0], calls.variant
        operands = [sram.load(position, count, variant.precision, variant.scale) for position in at.T[1:]]
        result = function(*operands)
        sram.count_infinities(result, *operands)
        sram.store(at[:, 0], count, variant.result, result, variant.scale)

    return meaning


def _by_shape(kernel: rows.Shaped) -> Meaning:
    def meaning(sram: Sram, calls: Calls, at: Ints) -> None:
        shapes, which = np.unique(calls.arguments, axis=0, return_inverse=True)
        for index, arguments in enumerate(shapes.tolist()):
            kernel(sram, calls.variant, at[which.ravel() == index], *arguments)

    return meaning


def _gelu(x: Array) -> Array:
    clamped = np.clip(x, -GELU_CLAMP, GELU_CLAMP)
    return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * clamped * (1 + 0.044715 * clamped * clamped))))


def _copy(sram: Sram, calls: Calls, at: Ints) -> None:
    sram.copy(at[:, 0], at[:, 1], calls.arguments[:, 0])


def _strided_copy(sram: Sram, calls: Calls, at: Ints) -> None:
    call, row = ragged(calls.arguments[:, 0])
    _, size_bytes, target_stride, source_stride = calls.arguments[call].T
    sram.copy(at[call, 0] + row * target_stride, at[call, 1] + row * source_stride, size_bytes)


def _zero_fill(sram: Sram, calls: Calls, at: Ints) -> None:
    for start, size_bytes in zip(at[:, 0].tolist(), calls.arguments[:, 0].tolist(), strict=True):
        sram.bytes[start : start + size_bytes] = 0


def _rearrange(sram: Sram, calls: Calls, at: Ints) -> None:
    """Whatever the table does not fill is padding, and becomes zero."""
    assert calls.table is not None
    size_bytes, table = calls.variant.size_bytes, calls.table.astype(np.int64)
    for (target, source), (n, source_n, first, end) in zip(at.tolist(), calls.arguments.tolist(), strict=True):
        result = sram.bytes[target : target + n * size_bytes].reshape(n, size_bytes)
        result[:] = 0
        _gather(result, sram.bytes[source : source + source_n * size_bytes].reshape(-1, size_bytes), table[first:end])


@compiled
def _gather(result: Array, source: Array, table: Ints) -> None:
    for row in table:
        total = 1
        for column in range(2, len(row), 3):
            total *= row[column]
        for element in range(total):
            to, of, rest = row[0], row[1], element
            for column in range(2, len(row), 3):
                if row[column] > 1:
                    rest, index = divmod(rest, row[column])
                    to, of = to + index * row[column + 1], of + index * row[column + 2]
            for byte in range(result.shape[1]):
                result[to, byte] = source[of, byte]


_MEANINGS: dict[str, Meaning] = {
    "gemm_interleaved": _gemm,
    "gemm_standard": _gemm,
    "sum": _sum,
    "gelu": _elementwise(_gelu),
    "add": _elementwise(np.add),
    "subtract": _elementwise(np.subtract),
    "multiply": _elementwise(np.multiply),
    "divide": _elementwise(lambda a, b: np.where(a == 0, a, a / b)),  # So that padding stays zero.
    "mask": _elementwise(lambda scores, mask: np.where(mask <= MASKED, mask, scores + mask)),
    "relu": _elementwise(lambda x: np.maximum(x, 0)),
    "tanh": _elementwise(np.tanh),
    "erf": _elementwise(np.vectorize(math.erf, otypes=[np.float32])),
    "sqrt": _elementwise(np.sqrt),
    "add_row": _by_shape(rows.by_row(np.add)),
    "multiply_row": _by_shape(rows.by_row(np.multiply)),
    "bias_gelu": _by_shape(rows.by_row(lambda matrix, row: _gelu(matrix + row))),
    "layernorm": _by_shape(rows.layer_norm),
    "add_layernorm": _by_shape(rows.layer_norm),
    "layernorm_moments": _by_shape(rows.moments),
    "layernorm_apply": _by_shape(rows.apply_moments),
    "softmax": _by_shape(rows.softmax),
    "attention_merge": _by_shape(rows.merge),
    "pack_block_major": _by_shape(rows.pack_block_major),
    "cast": _elementwise(np.positive),
    "rearrange": _rearrange,
    "copy": _copy,
    "copy_supervisor": _copy,
    "copy_strided32": _strided_copy,
    "copy_strided64": _strided_copy,
    "zero_fill": _zero_fill,
}
