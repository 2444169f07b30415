"""Sums of a GEMM's partials. Each worker takes a stretch of 16-byte chunks, and adds all partials of one at a time.

F16 is summed in the F32 accumulators and rounded once. The four `gina` that read a chunk's sums out also bring the
next chunk's first partial in. So a worker reads 16 bytes past its stretch of that partial.
"""

from collections.abc import Callable
from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F32, Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler, Emitted
from ipubuild.kernels.assembler.registers import A, M, a0_1, a0_3, a2_3, a4_5, a6_7, mvertex_base, mzero
from ipubuild.kernels.matmul.cost import CHUNK_BYTES, UNROLLED_PARTIALS
from ipubuild.kernels.workers import get_worker_number, launch_once
from ipubuild.support.arrays import Ints, ceil_div
from ipubuild.target.instructions.operands import Register

_RESULT, _FIRST, _OTHERS, _SHARE_BYTES, _LAST_CHUNK, _MIDDLE, _STRIDE, _BACK, _JUMP = range(9)
"""Words of the descriptor."""
_UNROLLED = range(2, UNROLLED_PARTIALS + 1)

result, first, cursor, offset, chunks_left, middle_partials, stride, back, jump, loop, spare, is_unrolled = M[:12]
_STEPS = (middle_partials, _MIDDLE), (stride, _STRIDE), (back, _BACK), (jump, _JUMP)


def descriptor(variant: Variant, n: Any, partials: Any) -> Ints:
    """`cursor` walks through the other partials, and `back` takes it from their end to the second's next chunk."""
    size = n * variant.size_bytes
    share = ceil_div(size // CHUNK_BYTES, WORKERS) * CHUNK_BYTES
    back, load_bytes = CHUNK_BYTES - (partials - 1) * size, 16 if _is_wide(variant) else 8
    return words_by_call(share, size - CHUNK_BYTES, partials - 2, size // load_bytes, back, (back + size) // load_bytes)


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    asm = Assembler()
    launch_once(asm)
    _set_up(asm)
    if variant.precision is F32:
        _singles(asm)
    else:
        _halves(asm, _is_wide(variant))
    return asm.code()


def _is_wide(variant: Variant) -> bool:
    """Whether it loads 16 bytes at a time, which only interleaved memory allows."""
    return bool(variant.kernel.interleaved)


def _set_up(asm: Assembler) -> None:
    get_worker_number(asm, offset)
    asm.ld32(spare, mvertex_base, _SHARE_BYTES)
    asm.mul(offset, offset, spare)
    asm.ld32(chunks_left, mvertex_base, _LAST_CHUNK)
    asm.sub(chunks_left, chunks_left, offset)
    asm.brneg(chunks_left, "exit")
    asm.sub(spare, spare, CHUNK_BYTES)
    asm.min(chunks_left, chunks_left, spare)
    asm.shr(chunks_left, chunks_left, 4)
    for register, word in ((result, _RESULT), (first, _FIRST), (cursor, _OTHERS)):
        asm.ld32(register, mvertex_base, word)


def _singles(asm: Assembler) -> None:
    asm.add(cursor, cursor, offset)
    for register, word in _STEPS:
        asm.ld32(register, mvertex_base, word)
    asm.sub(cursor, cursor, back)
    asm.label("chunk")
    asm.ld64(a4_5, first, offset, 0)
    asm.ld64(a6_7, first, offset, 1)
    asm.ld64(a2_3, back, cursor, 1)
    asm.ld64step(a0_1, back, cursor, jump) | asm.f32v2add(a6_7, a6_7, a2_3)
    with asm.rpt(middle_partials):
        asm.ld64(a2_3, cursor, 1) | asm.f32v2add(a4_5, a4_5, a0_1)
        asm.ld64step(a0_1, cursor, stride) | asm.f32v2add(a6_7, a6_7, a2_3)
    asm.st64(a6_7, result, offset, 1) | asm.f32v2add(a4_5, a4_5, a0_1)
    asm.st64step(a4_5, result, offset, 2)
    asm.brnzdec(chunks_left, "chunk")
    asm.label("exit")
    asm.exitz(mzero)


def _halves(asm: Assembler, wide: bool) -> None:
    """The first chunk has no sums before it to store, so it runs ahead of the loop."""
    asm.add(cursor, cursor, offset)
    asm.add(result, result, offset)
    _load(asm, wide, first, offset, 1 if wide else 2)
    for pair, (register, word) in enumerate(_STEPS):
        asm.ld32(register, mvertex_base, word) | _swap(asm, pair)
    _load(asm, wide, mzero, cursor, stride)
    _add_partials(asm, wide)
    asm.cmpult(is_unrolled, middle_partials, len(_UNROLLED)) | _swap(asm, 0)
    asm.brnzdec(chunks_left, "more_chunks") | _swap(asm, 1)
    _store_last_chunk(asm)

    asm.align()
    asm.label("more_chunks")
    if wide:
        asm.brnz(is_unrolled, "unrolled") | asm.fnop()
    _chunks(asm, wide, "chunk")
    _store_last_chunk(asm)
    if wide:
        _unrolled_loops(asm)
    asm.label("exit")
    asm.exitz(mzero)


def _unrolled_loops(asm: Assembler) -> None:
    """A loop that is unrolled for its number of partials saves the slot of the `rpt`."""
    asm.label("unrolled")
    asm.shl(spare, middle_partials, 2)
    asm.setzi(loop, "loops")
    asm.add(loop, loop, spare)
    asm.br(loop)
    asm.label("loops")
    for partials in _UNROLLED:
        asm.bri(f"chunk_of_{partials}")
    for partials in _UNROLLED:
        _chunks(asm, True, f"chunk_of_{partials}", partials)
        _store_last_chunk(asm)


def _store_last_chunk(asm: Assembler) -> None:
    asm.st64step(a4_5, result, 1) | _swap(asm, 2)
    _swap(asm, 3)
    asm.st64step(a6_7, result, 1)
    asm.exitz(mzero)


def _chunks(asm: Assembler, wide: bool, label: str, partials: int | None = None) -> None:
    asm.align()
    asm.label(label)
    asm.st64step(a4_5, result, 1) | _swap(asm, 2)
    _load(asm, wide, back, cursor, jump, lambda: _swap(asm, 3))
    _add_partials(asm, wide, partials)
    asm.st64step(a6_7, result, 1) | _swap(asm, 0)
    asm.brnzdec(chunks_left, label) | _swap(asm, 1)


def _add_partials(asm: Assembler, wide: bool, partials: int | None = None) -> None:
    """All but the first. The second is in `$a0:3`, and the next chunk's first is there afterwards."""

    def add() -> Emitted:
        return asm.f16v8acc(a0_3)

    if partials is None:
        with asm.rpt(middle_partials):
            _load(asm, wide, mzero, cursor, stride, add)
    else:
        for _ in range(partials - 2):
            _load(asm, wide, mzero, cursor, stride, add)
    _load(asm, wide, first, offset, 1 if wide else 2, add)


def _load(
    asm: Assembler,
    wide: bool,
    base: Register,
    pointer: Register,
    steps: Register | int,
    last_use: Callable[[], Emitted] | None = None,
) -> None:
    """A chunk into `$a0:3`. `last_use` emits the instruction that still reads what is there."""
    load = asm.ld128step(a0_3, base, pointer, steps) if wide else asm.ld64(a2_3, base, pointer, 1)
    if last_use:
        load | last_use()
    if not wide:
        asm.ld64step(a0_1, base, pointer, steps)


def _swap(asm: Assembler, pair: int) -> Emitted:
    """Two sums leave the accumulators for `$a4:7`, and two values of `$a0:3` take their place."""
    return asm.f16v2gina(A[4 + pair], A[pair], 0)
