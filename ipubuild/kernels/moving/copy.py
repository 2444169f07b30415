"""The workers' copy of 8-byte words. It loads and stores in turn, since both operands may lie in one element."""

from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, a0_1, mvertex_base, mzero
from ipubuild.kernels.workers import dealt, get_worker_number, launch_once, load_share
from ipubuild.support.arrays import Ints

_RESULT, _SOURCE, _WORDS = range(3)


def descriptor(_: Variant, size: Any) -> Ints:
    return words_by_call(dealt(size // 8))


@step(layer="kernels")
def assemble(_: Variant) -> Code:
    result, source, number, offset, words = M[:5]
    asm = Assembler()
    launch_once(asm)
    get_worker_number(asm, number)
    load_share(asm, words, number, _WORDS)
    asm.shl(offset, number, 3)
    asm.ld32(result, mvertex_base, _RESULT)
    asm.ld32(source, mvertex_base, _SOURCE)
    with asm.rpt(words):
        asm.ld64(a0_1, source, offset, 0)
        asm.st64step(a0_1, result, offset, WORKERS)
    asm.exitz(mzero)
    return asm.code()
