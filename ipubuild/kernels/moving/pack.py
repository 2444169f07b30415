"""Packing a row-major F16 matrix into panels of 16 by 16, each of them transposed.

The workers are dealt strips of 16 rows by 4 columns, which lie one after another in the result. A strip is four
blocks of 4 by 4, and the accumulators transpose each: its last two columns come out as the next block goes in.
"""

from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, a0_1, a2_3, a4_5, a6_7, mvertex_base, mzero
from ipubuild.kernels.workers import dealt, get_worker_number, launch_once, load_share
from ipubuild.support.arrays import Ints, ceil_div

_RESULT, _SOURCE, _STRIPS, _ROW_WORDS, _RECIPROCAL, _TO_NEXT_GROUP = range(6)
_RECIPROCAL_BITS = 20
"""Enough to divide exactly, as fewer than 1,024 panels fit a tile."""
_STRIP_BYTES = 128
_COLUMN_WORDS = 4

strip, strips_left, result, source, cursor, row_words, panel_bytes, reciprocal, to_next_group, panel, offset = M[:11]


def descriptor(_: Variant, rows: Any, width: Any) -> Ints:
    """A group is 16 columns. The reciprocal is that of the number of its panels."""
    reciprocal = ceil_div(1 << _RECIPROCAL_BITS, rows // 16)
    return words_by_call(dealt(rows * width // 64 - WORKERS), width // 4, reciprocal, 32 - 2 * rows * width)


@step(layer="kernels")
def assemble(_: Variant) -> Code:
    asm = Assembler()
    launch_once(asm)
    get_worker_number(asm, strip)
    load_share(asm, strips_left, strip, _STRIPS)
    asm.brneg(strips_left, "exit")
    asm.ld32(result, mvertex_base, _RESULT)
    asm.mul(offset, strip, _STRIP_BYTES)
    asm.add(result, result, offset)
    asm.ld32(source, mvertex_base, _SOURCE)
    asm.ld32(row_words, mvertex_base, _ROW_WORDS)
    asm.mul(panel_bytes, row_words, 16 * 8)
    asm.ld32(reciprocal, mvertex_base, _RECIPROCAL)
    asm.ld32(to_next_group, mvertex_base, _TO_NEXT_GROUP)

    asm.label("strip")
    _find_strip(asm)
    _transpose_strip(asm)
    asm.brnzdec(strips_left, "strip")
    asm.label("exit")
    asm.exitz(mzero)
    return asm.code()


def _find_strip(asm: Assembler) -> None:
    asm.shr(panel, strip, 2)
    asm.mul(cursor, panel, panel_bytes)
    asm.mul(offset, panel, reciprocal)
    asm.shr(offset, offset, _RECIPROCAL_BITS)
    asm.mul(offset, offset, to_next_group)
    asm.add(cursor, cursor, offset)
    asm.and_(offset, strip, 3)
    asm.shl(offset, offset, 3)
    asm.add(cursor, cursor, offset)


def _transpose_strip(asm: Assembler) -> None:
    asm.ld64step(a0_1, source, cursor, row_words)
    asm.ld64step(a2_3, source, cursor, row_words)
    asm.ld64step(a0_1, source, cursor, row_words) | asm.f16v4istacc(a4_5, a0_1, a2_3, 0)
    asm.ld64step(a2_3, source, cursor, row_words)
    with asm.rpt(3) | asm.f16v4istacc(a6_7, a0_1, a2_3, 1):
        asm.ld64step(a0_1, source, cursor, row_words) | asm.f16v4stacc(a4_5, 0)
        asm.ld64step(a2_3, source, cursor, row_words) | asm.f16v4stacc(a6_7, 1)
        asm.st64step(a4_5, result, _COLUMN_WORDS) | asm.f16v4istacc(a4_5, a0_1, a2_3, 0)
        asm.ld64step(a0_1, source, cursor, row_words)
        asm.ld64step(a2_3, source, cursor, row_words)
        asm.st64step(a6_7, result, _COLUMN_WORDS) | asm.f16v4istacc(a6_7, a0_1, a2_3, 1)
        asm.st64step(a4_5, result, _COLUMN_WORDS)
        asm.st64step(a6_7, result, 1 - 3 * _COLUMN_WORDS)
    asm.add(strip, strip, WORKERS) | asm.f16v4stacc(a4_5, 0)
    asm.st64step(a4_5, result, _COLUMN_WORDS) | asm.f16v4stacc(a6_7, 1)
    asm.st64step(a6_7, result, _COLUMN_WORDS) | asm.f16v4istacc(a4_5, a0_1, a2_3, 0)
    asm.st64step(a4_5, result, _COLUMN_WORDS) | asm.f16v4istacc(a6_7, a0_1, a2_3, 1)
    asm.st64step(a6_7, result, 1 + (WORKERS - 1) * _STRIP_BYTES // 8)
