"""Attention's softmax: exponentials of scaled scores in AMP left order, and each row's maximum and sum.

A row has four words in each panel, and its next panel lies as many rows on as the matrix has. Loops read ahead, so
a worker's last panel is done apart: reading ahead from there could leave the operand far behind. That panel is also
masked, for it may hold padding, which may be anything. An FP8 result has two panels of scores in each of its own.
"""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir import row_shares
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import FP8, Variant
from ipubuild.ir.row_shares import PANEL
from ipubuild.kernels.assembler.builder import Emitted
from ipubuild.kernels.assembler.registers import (
    A_PAIRS,
    M,
    a0,
    a0_3,
    a1,
    a4_7,
    azeros,
    mvertex_base,
    mworker_base,
    mzero,
)
from ipubuild.kernels.rowwise import crews, passes
from ipubuild.kernels.rowwise.crews import CREW_WORDS, LAST_WORKER, Combiner, Crew, Team, row, spare, worker
from ipubuild.support.arrays import Ints, round_up
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

RESULT, STATISTICS, SCORES = range(3)
ROW_BYTES = 32
"""Of a row in a panel."""

first, result_first, earlier_panels, is_last, jump, scores, result, masks, result_step = M[2:11]
"""Byte offsets of the worker's first score and result, its panels but one, and whether it has the row's end."""
even, odd, zeros, shared = A_PAIRS[:4]
"""Two words at a time. `shared` holds the maximum, a mask and a sum in turn."""

_MASKS = tuple(f"mask{index}" for index in range(8))
# The three operands and one more word align the masks. Workers that have no padding use the two zeros before them.
_WORDS = ("factors", "zero_low", "zero_high", *_MASKS, *CREW_WORDS, "scale", "empty_panels")


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    return crews.kernel(variant, _WORDS, _prepare, _softmax)


def descriptor(variant: Variant, rows: Any, keys: Any, padded: Any, depth: Any) -> Ints:
    shares, scale = row_shares.of_scores(rows, keys), (1 / np.sqrt(depth)).astype(np.float16)
    last_bytes, scale_bits = 2 * (keys - PANEL * (shares.steps - 1)), scale.view(np.uint16).astype(np.int64)
    words = crews.crew_words(rows, shares, shares.steps) | {
        "factors": scale_bits | (scale_bits | 0x8000) << 16,
        "zero_low": 0,
        "zero_high": 0,
        "scale": passes.float_word(scale),
        "empty_panels": round_up(padded, variant.result.panel) // PANEL - shares.steps,
    }
    words |= {name: passes.padding_mask(last_bytes - 4 * index) for index, name in enumerate(_MASKS)}
    return crews.ordered(_WORDS, words)


def _prepare(crew: Crew) -> None:
    asm, start, panel_bytes = crew.asm, scores, result
    crew.load(jump, "rows") | asm.setzi(a0, crews.CLEAR_ACCUMULATORS)
    if isinstance(crew, Team):
        asm.mul(panel_bytes, jump, ROW_BYTES) | asm.uput(Csr.FP_CLR, a0)
        crew.load_bounds(start, earlier_panels)
        asm.sub(earlier_panels, earlier_panels, start)
        asm.mul(first, start, panel_bytes)
        asm.cmpeq(is_last, worker, LAST_WORKER)
        if crew.variant.result is FP8:
            asm.and_(spare, start, 1)
            asm.shr(start, start, 1)
            asm.mul(result_first, start, panel_bytes)
            asm.mul(spare, spare, ROW_BYTES // 2)
            asm.add(result_first, result_first, spare)
    else:
        asm.mul(first, row, ROW_BYTES) | asm.uput(Csr.FP_CLR, a0)
        crew.load(earlier_panels, "bound6")
        asm.setzi(is_last, 1)
        if crew.variant.result is FP8:
            asm.mov(result_first, first)
    asm.add(earlier_panels, earlier_panels, -1)
    asm.mul(jump, jump, 4)
    asm.add(jump, jump, -3)


def _softmax(crew: Crew) -> None:
    asm, maximum = crew.asm, passes.made.low
    _maximum(crew)
    _exponentials(crew)
    _zero_empty_panels(crew)
    passes.drain_high_lanes(crew)
    asm.ld32(maximum, mworker_base, mzero, 0) | asm.mov(a1, a0)
    crew.load(a0, "scale") | asm.f16tof32(maximum, maximum)
    crew.load_address(result, STATISTICS) | asm.f32mul(a0, a0, maximum)
    crew.store_once(lambda: asm.st64(even, result, mzero, row))
    for offset in (first, result_first)[: 1 + (crew.variant.result is FP8)]:
        asm.add(offset, offset, ROW_BYTES * crew.row_step)


def _load(crew: Crew, pair: Register, word: int) -> Emitted:
    """Load a word of scores, which is this one of its panel or of the next."""
    return crew.asm.ld64step(pair, first, scores, jump if word % 4 == 3 else 1)


def _load_mask(crew: Crew, pair: Register) -> Emitted:
    return crew.asm.ld64step(pair, mvertex_base, masks, is_last)


def _maximum(crew: Crew) -> None:
    """Leave the row's in all lanes of `shared`. All ones are a quiet NaN, which `max` passes over."""
    asm, largest, mask, masked = crew.asm, zeros, odd, shared
    crew.load_address(scores, SCORES) | asm.not64(largest, azeros)
    asm.mul(masks, is_last, 8)
    asm.add(masks, masks, 4 * crew.index("zero_low"))
    _load(crew, even, 0)
    with asm.rpt(earlier_panels):
        for word in range(4):
            _load(crew, even, word + 1) | asm.f16v4max(largest, largest, even)
    _load_mask(crew, mask)
    for word in range(3):
        _load(crew, even, word + 1) | asm.or64(masked, even, mask)
        _load_mask(crew, mask) | asm.f16v4max(largest, largest, masked)
    asm.mul(spare, is_last, 32) | asm.or64(masked, even, mask)
    asm.sub(masks, masks, spare) | asm.f16v4max(largest, largest, masked)
    crew.load_address(scores, SCORES) | asm.f16v4maxc(a0, largest)
    crew.combine(Combiner("f16v4max", "f16v2max"))
    crew.load(odd.low, "factors") | asm.swap16(a1, a0)
    crew.load_address(result, RESULT) | asm.f16v2max(shared.low, a0, a1)
    _load(crew, even, 0) | asm.mov(shared.high, shared.low)


def _exponentials(crew: Crew) -> None:
    """`mix` subtracts the maximum and scales, and gives the result of the `mix` before it."""
    asm = crew.asm
    asm.st64(shared, mworker_base, mzero, 0) | asm.uput(Csr.TAS, odd.low)
    _load(crew, even, 1) | asm.f16v4mix(odd, even, shared)
    if crew.variant.result is FP8:
        asm.and_(spare, result_first, ROW_BYTES // 2) | asm.f16v4mix(even, even, shared)
        asm.cmpeq(spare, spare, 0) | asm.zero(zeros)
        asm.setzi(result_step, 1)
        asm.movnz(result_step, spare, jump)
    else:
        asm.f16v4mix(even, even, shared)
        asm.zero(zeros)
    with asm.rpt(earlier_panels):
        _two_words(crew, 0, is_last_panel=False)
        _two_words(crew, 2, is_last_panel=False)
    _two_words(crew, 0, is_last_panel=True)
    _two_words(crew, 2, is_last_panel=True)


def _two_words(crew: Crew, word: int, *, is_last_panel: bool) -> None:
    """From the exponents of `word` in `even`, and those of the next word in the accumulators."""
    asm, to_fp8 = crew.asm, crew.variant.result is FP8

    def with_load(pair: Register, ahead: int, aux: passes.Step) -> None:
        if is_last_panel and word + ahead > 3:
            aux()
        else:
            _load(crew, pair, word + ahead) | aux()

    def finish_odd() -> Emitted:
        return asm.andc64(odd, odd, shared) if is_last_panel else asm.f16v2exp(odd.high, odd.high)

    with_load(odd, 2, lambda: asm.f16v2exp(even.low, even.low))
    if to_fp8:
        _change_result_step(crew, word) | asm.f16v2exp(even.high, even.high)
    else:
        asm.f16v2exp(even.high, even.high)
    asm.f16v4mix(odd, odd, shared)
    if is_last_panel:
        _load_mask(crew, shared) | asm.f16v2exp(odd.low, odd.low)
        _load_mask(crew, shared) | asm.andc64(even, even, shared)
        asm.f16v2exp(odd.high, odd.high)
    else:
        asm.f16v2exp(odd.low, odd.low)
    if to_fp8:
        finish_odd()
        asm.f16v4add(shared, even, odd)
        with_load(even, 3, lambda: asm.f16v8tof8(odd, a0_3))
    else:
        asm.st64step(even, first, result, 1) | finish_odd()
        with_load(even, 3, lambda: asm.f16v4add(shared, even, odd))
    # `mix` works in accumulators 0 to 3, so the sums go to 4 to 7, with zeros beside them.
    asm.ld64(shared, mworker_base, mzero, 0) | asm.f16v8acc(a4_7)
    words_on = (result_step if to_fp8 else jump) if word else 1
    asm.st64step(odd, result_first if to_fp8 else first, result, words_on) | asm.f16v4mix(even, even, shared)


def _zero_empty_panels(crew: Crew) -> None:
    asm = crew.asm
    crew.load(spare, "empty_panels")
    asm.mul(spare, spare, is_last)
    with asm.rpt(spare):
        if crew.variant.result is FP8:
            for word, words_on in ((0, 1), (2, result_step)):
                _change_result_step(crew, word)
                asm.st64step(azeros, result_first, result, words_on)
        else:
            for words_on in (1, 1, 1, jump):
                asm.st64step(azeros, first, result, words_on)


def _change_result_step(crew: Crew, word: int) -> Emitted:
    """An FP8 result moves on by 1 and by `jump` in turn after each panel of scores. The change has two halves."""
    return crew.asm.add(result_step, result_step, 1) if word else crew.asm.sub(result_step, jump, result_step)
