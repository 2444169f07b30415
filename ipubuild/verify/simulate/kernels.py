"""What each kernel does to the bytes at its operands' addresses."""

import dataclasses
from collections.abc import Callable

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.calls import Calls
from ipubuild.support.arrays import Array, Ints, boundaries, ragged, totals
from ipubuild.support.errors import InputError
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
    "sum": _sum,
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
