"""Copies of rows that lie at constant strides.

The workers are dealt lines, and copy each with a `rpt`. A line is a row, or one word of every row if that is quicker.
"""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, a0, a0_1, mvertex_base, mzero
from ipubuild.kernels.moving.cost import line_slots
from ipubuild.kernels.workers import dealt, get_worker_number, launch_once, load_share
from ipubuild.support.arrays import Ints

_RESULT, _SOURCE, _LINES, _LENGTH, _RESULT_STEPS = range(5)
_SOURCE_STEPS = _RESULT_STEPS + 3


def descriptor(variant: Variant, rows: Any, size: Any, *strides: Any) -> Ints:
    """Each side has three steps: in bytes to the next line, then in words along a line and to a worker's next line."""
    word_bytes = variant.kernel.alignment
    words = size // word_bytes
    by_rows = line_slots(rows, words) <= line_slots(words, rows)
    lines, length = np.where(by_rows, rows, words), np.where(by_rows, words, rows)
    steps = []
    for stride in strides:
        across, along = np.where(by_rows, stride // word_bytes, 1), np.where(by_rows, 1, stride // word_bytes)
        steps += [across * word_bytes, along, WORKERS * across - (length - 1) * along]
    return words_by_call(dealt(lines - WORKERS), length - 1, *steps)


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    number, offset, lines_left, length, result, result_step, result_skip, source, source_step, source_skip = M[:10]
    load, store, word = (
        ("ld64step", "st64step", a0_1) if variant.kernel.alignment == 8 else ("ld32step", "st32step", a0)
    )
    asm = Assembler()
    launch_once(asm)
    get_worker_number(asm, number)
    load_share(asm, lines_left, number, _LINES)
    asm.brneg(lines_left, "exit")
    asm.ld32(length, mvertex_base, _LENGTH)
    for pointer, along, skip, address, steps in (
        (result, result_step, result_skip, _RESULT, _RESULT_STEPS),
        (source, source_step, source_skip, _SOURCE, _SOURCE_STEPS),
    ):
        asm.ld32(pointer, mvertex_base, address)
        asm.ld32(offset, mvertex_base, steps)
        asm.mul(offset, offset, number)
        asm.add(pointer, pointer, offset)
        asm.ld32(along, mvertex_base, steps + 1)
        asm.ld32(skip, mvertex_base, steps + 2)

    asm.label("line")
    with asm.rpt(length):
        asm.emit(load, word, source, source_step)
        asm.emit(store, word, result, result_step)
    asm.emit(load, word, source, source_skip)
    asm.emit(store, word, result, result_skip)
    asm.brnzdec(lines_left, "line")
    asm.label("exit")
    asm.exitz(mzero)
    return asm.code()
