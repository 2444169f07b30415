"""What each kernel does to the bytes at its operands' addresses."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import Variant
from ipubuild.support.arrays import Array, Ints, boundaries, ragged, totals
from ipubuild.support.errors import InputError
from ipubuild.target.precision import F16_LARGEST, Precision
from ipubuild.verify.simulate import attention, elementwise, rowwise
from ipubuild.verify.simulate.gemm import Format, multiply
from ipubuild.verify.simulate.numbers import code_values
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.threads import on_threads

Meaning = Callable[[Sram, Calls, Ints], None]
"""Takes the operands as positions in the SRAM."""

_PART_BYTES = 2 << 20
"""The operands that a thread takes at a time. The parts do not depend on the machine, so neither do the results."""


def execute(sram: Sram, calls: Calls) -> None:
    variant = calls.variant
    rowwise_kernel = variant.name.startswith("row")
    known = not rowwise_kernel or variant.operator in rowwise.NORMS | rowwise.WHOLE_ROWS
    if not (known and elementwise.PRIMITIVES.keys() >= set(variant.expression.functions)):
        raise InputError(f"the simulator has no kernel {variant.label}; upgrade ipubuild, or build the package again")
    on_threads(sram, _execute_part, _by_tiles(calls))


def _by_tiles(calls: Calls) -> list[Calls]:
    """Split a batch, keeping each tile's calls together and in order."""
    tile_bytes = totals(calls.tile, calls.operand_bytes.sum(axis=1), 0)
    if tile_bytes.sum() <= _PART_BYTES:
        return [calls]
    part = (boundaries(tile_bytes) // _PART_BYTES)[calls.tile]
    return [
        dataclasses.replace(calls, tile=calls.tile[own], arguments=calls.arguments[own], operands=calls.operands[own])
        for own in (part == number for number in np.unique(part))
    ]


def _execute_part(sram: Sram, calls: Calls) -> None:
    with np.errstate(all="ignore"):
        _MEANINGS[calls.variant.name](sram, calls, sram.position(calls.tile[:, None], calls.operands))


def _gemm(sram: Sram, calls: Calls, at: Ints) -> None:
    variant = calls.variant
    number, output = _format(variant.precision), _format(variant.result)
    sram.overflows += multiply(
        sram.bytes,
        np.ascontiguousarray(at),
        calls.arguments.astype(np.int64),
        number,
        output,
        np.float32(2.0**variant.scale),
    )


@functools.cache
def _format(precision: Precision) -> Format:
    """F16 arithmetic takes an infinity as NaN."""
    values = code_values(precision)
    return Format(precision.size_bytes, precision.panel, np.where(np.isinf(values), np.float32(np.nan), values))


def _sum(sram: Sram, variant: Variant, at: Ints, n: int, partials: int) -> None:
    """Partials are added in order, in F32. An F16 result is rounded once, and saturates."""
    precision = variant.precision
    total = sram.load(at[:, 1], n, precision)
    for index in range(partials - 1):
        so_far, partial = total, sram.load(at[:, 2] + index * n * precision.size_bytes, n, precision)
        total = so_far + partial
        if precision is Precision.F32:
            sram.count_infinities(total, so_far, partial)
    if precision is Precision.F16:
        total[np.isinf(total)] = np.nan
        sram.overflows += int(np.isinf(total[np.abs(total) > F16_LARGEST].astype(np.float16)).sum())
        total = total.clip(-F16_LARGEST, F16_LARGEST)
    sram.store(at[:, 0], n, precision, total)


def _by_shape(kernel: Callable[..., None]) -> Meaning:
    def meaning(sram: Sram, calls: Calls, at: Ints) -> None:
        shapes, which = np.unique(calls.arguments, axis=0, return_inverse=True)
        for index, arguments in enumerate(shapes.tolist()):
            kernel(sram, calls.variant, at[which.ravel() == index], *arguments)

    return meaning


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
    assert calls.table is not None
    size_bytes, table = calls.variant.size_bytes, calls.table.astype(np.int64)
    for (target, source), (n, source_n, first, end) in zip(at.tolist(), calls.arguments.tolist(), strict=True):
        result = sram.bytes[target : target + n * size_bytes].reshape(n, size_bytes)
        if calls.variant.name == "rearrange":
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
    "gemm_streamed": _gemm,
    "sum": _by_shape(_sum),
    "sum_interleaved": _by_shape(_sum),
    "elementwise": elementwise.flat,
    "elementwise_rows": _by_shape(elementwise.with_rows),
    "rowwise": _by_shape(rowwise.whole),
    "row_reduce": _by_shape(rowwise.whole),
    "row_moments": _by_shape(rowwise.moments),
    "row_apply": _by_shape(rowwise.apply_moments),
    "softmax": _by_shape(attention.softmax),
    "attention_merge": _by_shape(attention.merge),
    "pack_block_major": _by_shape(attention.pack_block_major),
    "rearrange": _rearrange,
    "insert": _rearrange,
    "copy": _copy,
    "copy_supervisor": _copy,
    "copy_strided32": _strided_copy,
    "copy_strided64": _strided_copy,
    "zero_fill": _zero_fill,
}
