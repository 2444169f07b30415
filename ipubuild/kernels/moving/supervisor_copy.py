"""The supervisor's copy of 4-byte words, which launches no workers."""

from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, lr, m0
from ipubuild.kernels.moving.cost import SUPERVISOR_BATCH
from ipubuild.support.arrays import Ints

_RESULT, _SOURCE, _BATCHES, _SINGLES = range(4)


def descriptor(_: Variant, size: Any) -> Ints:
    return words_by_call(*divmod(size // 4, SUPERVISOR_BATCH))


@step(layer="kernels")
def assemble(_: Variant) -> Code:
    """A register that was written less than six cycles ago stalls the supervisor, so words move six at a time."""
    result, source, batches, *words = M[1:10]
    singles = m0
    asm = Assembler()
    asm.ld32(batches, m0, _BATCHES)
    asm.ld32(source, m0, _SOURCE)
    asm.ld32(result, m0, _RESULT)
    asm.ld32(singles, m0, _SINGLES)
    asm.brnzdec(batches, "batch")
    asm.brnzdec(singles, "single")
    asm.br(lr)

    asm.label("batch")
    for index, word in enumerate(words):
        asm.ld32(word, source, index)
    asm.add(source, source, 4 * SUPERVISOR_BATCH)
    for index, word in enumerate(words):
        asm.st32(word, result, index)
    asm.add(result, result, 4 * SUPERVISOR_BATCH)
    asm.brnzdec(batches, "batch")
    asm.brnzdec(singles, "single")
    asm.br(lr)

    asm.label("single")
    asm.ld32step(words[0], source, 1)
    asm.st32step(words[0], result, 1)
    asm.brnzdec(singles, "single")
    asm.br(lr)
    return asm.code()
