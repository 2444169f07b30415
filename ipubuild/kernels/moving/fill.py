"""Clearing memory that is aligned to 4 bytes, with stores of 8.

The workers start at the first multiple of 8. The supervisor clears the first word and the last two, which covers
what they leave at either alignment.
"""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, azeros, lr, m0, mvertex_base, mzero
from ipubuild.kernels.workers import LOCAL_SYNC, dealt, get_worker_number, load_share
from ipubuild.support.arrays import Ints

_RESULT = 0


def descriptor(_: Variant, size: Any) -> Ints:
    return words_by_call(*fill_words(size))


def fill_words(size: Any) -> tuple[Any, ...]:
    """The offsets of the last word and of the one before it, and the workers' stores."""
    return size - 4, np.maximum(size - 8, 0), dealt((size - 4) // 8)


@step(layer="kernels")
def assemble(_: Variant) -> Code:
    asm = Assembler()
    supervise_fill(asm, first_word=1)
    asm.br(lr)
    fill_worker(asm, first_word=1)
    return asm.code()


def supervise_fill(asm: Assembler, first_word: int) -> None:
    """The descriptor has `fill_words` from `first_word` on. This changes `$m1` to `$m4`."""
    last, before_last, result, entry = M[1:5]
    asm.ld32(last, m0, first_word)
    asm.ld32(before_last, m0, first_word + 1)
    asm.ld32(result, m0, _RESULT)
    asm.setzi(entry, "fill")
    asm.brneg(last, "filled")
    asm.st32(mzero, result, 0)
    asm.st32(mzero, result, before_last, 0)
    asm.st32(mzero, result, last, 0)
    asm.runall(entry, m0, 0)
    asm.sync(LOCAL_SYNC)
    asm.label("filled")


def fill_worker(asm: Assembler, first_word: int) -> None:
    result, number, words = M[:3]
    asm.label("fill")
    get_worker_number(asm, number)
    load_share(asm, words, number, first_word + 2)
    asm.ld32(result, mvertex_base, _RESULT)
    asm.add(result, result, 4)
    asm.andc(result, result, 7)
    asm.shl(number, number, 3)
    with asm.rpt(words):
        asm.st64step(azeros, result, number, WORKERS)
    asm.exitz(mzero)
