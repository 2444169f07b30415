"""Attention's merge: takes a block's weighted values into those so far, and divides by the sum after the last.

A block's rows are short, so each worker takes whole ones. Attention in one block has its own loop, in F16.
"""

from collections.abc import Callable
from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F16, STATISTICS_BYTES, Variant
from ipubuild.ir.row_shares import PANEL
from ipubuild.kernels.assembler.registers import A_PAIRS, M, a0, a1, a7, azero, mzero
from ipubuild.kernels.rowwise import crews
from ipubuild.kernels.rowwise.attention_softmax import ROW_BYTES
from ipubuild.kernels.rowwise.crews import Crew, row, spare
from ipubuild.support.arrays import Ints, ceil_div

RESULT, PRODUCT, STATISTICS, STATE = range(4)
PAIRS_IN_PANEL = PANEL // 2

result, product, statistics, state, offset, is_first, jump, panels, words = M[2:11]
weighted, old, factors = A_PAIRS[:3]
new_factor, old_factor = factors.singles
halves = a7

_WORDS = ("rows", "first", "jump", "gap_bytes", "result_bytes", "state_bytes", "pairs", "panels", "words")


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    return crews.solo_kernel(variant, _WORDS, _prepare, _merge)


def descriptor(variant: Variant, rows: Any, values: Any, first: Any, last: Any) -> Ints:
    pairs, words = ceil_div(values, 2), ceil_div(values, 4)
    state_bytes = 8 * pairs + STATISTICS_BYTES
    own = {
        "rows": rows,
        "first": first,
        "jump": 4 * rows - 3,
        "gap_bytes": ROW_BYTES * (rows - 1) - 4,  # From a pair past a row's end in one panel, to its start in the next.
        "result_bytes": 8 * words if variant.result is F16 else state_bytes,
        "state_bytes": state_bytes,
        "pairs": pairs,
        "panels": words // 4,
        "words": words % 4,
    }
    return crews.ordered(_WORDS, own)


def _prepare(crew: Crew) -> None:
    crew.load(is_first, "first")
    crew.load(jump, "jump")
    crew.load_address(statistics, STATISTICS)


def _merge(crew: Crew) -> None:
    asm, is_last = crew.asm, crew.variant.result is F16
    asm.ld64(weighted, statistics, mzero, row)
    crew.load_address(product, PRODUCT)
    crew.load_address(result, RESULT)
    crew.load(spare, "result_bytes")
    asm.mul(spare, spare, row)
    asm.add(result, result, spare)
    asm.mul(offset, row, ROW_BYTES)
    asm.brnz(is_first, "first_block")
    _later_block(crew)
    asm.bri("merged")
    asm.align()
    asm.label("first_block")
    if is_last:
        _only_block(crew)
    else:
        _first_block(crew)
    asm.label("merged")


def _only_block(crew: Crew) -> None:
    asm, reciprocal, low, high = crew.asm, new_factor, weighted, old
    crew.load(panels, "panels") | asm.f32oox(reciprocal, a1)
    crew.load(words, "words") | asm.f32tof16(reciprocal, reciprocal)
    with asm.rpt(panels):
        for words_on in (1, jump):
            asm.ld64step(low, offset, product, 1)
            asm.ld64step(high, offset, product, words_on) | asm.f16v4mul(low, reciprocal.lower, low)
            asm.st64step(low, mzero, result, 1) | asm.f16v4mul(high, reciprocal.lower, high)
            asm.st64step(high, mzero, result, 1)
    with asm.rpt(words):
        asm.ld64step(low, offset, product, 1)
        asm.f16v4mul(low, reciprocal.lower, low)
        asm.st64step(low, mzero, result, 1)


def _first_block(crew: Crew) -> None:
    asm = crew.asm
    crew.load(panels, "pairs")
    asm.st64(weighted, result, mzero, panels)

    def widen() -> None:
        asm.ld32step(halves, offset, product, 1)
        asm.st64step(weighted, mzero, result, 1) | asm.f16v2tof32(weighted, halves)

    _for_each_pair(crew, widen)


def _later_block(crew: Crew) -> None:
    asm, is_last = crew.asm, crew.variant.result is F16
    crew.load_address(state, STATE)
    crew.load(spare, "state_bytes")
    asm.mul(spare, spare, row)
    asm.add(state, state, spare)
    crew.load(panels, "pairs")
    asm.ld64(old, state, mzero, panels)
    maximum, total = A_PAIRS[3].singles
    asm.f32max(maximum, a0, old.low)
    asm.sort4x32lo(factors, weighted, old)
    asm.f32sub(new_factor, new_factor, maximum)
    asm.f32sub(old_factor, old_factor, maximum)
    asm.f32exp(new_factor, new_factor)
    asm.f32exp(old_factor, old_factor)
    asm.sort4x32hi(weighted, weighted, old)
    asm.f32v2mul(weighted, weighted, factors)
    asm.f32add(total, a0, a1)
    if is_last:
        asm.f32oox(total, total)
        asm.f32v2mul(factors, total.broadcast, factors)
    else:
        asm.st64(A_PAIRS[3], result, mzero, panels)

    def merge_pair() -> None:
        asm.ld64step(old, mzero, state, 1) | asm.f32v2mul(weighted, new_factor.broadcast, weighted)
        asm.ld32step(halves, offset, product, 1) | asm.f32v2mul(old, old_factor.broadcast, old)
        asm.f32v2add(weighted, weighted, old)
        if is_last:
            asm.f32v2tof16(weighted.low, weighted)
            asm.st32step(weighted.low, mzero, result, 1) | asm.f16v2tof32(weighted, halves)
        else:
            asm.st64step(weighted, mzero, result, 1) | asm.f16v2tof32(weighted, halves)

    _for_each_pair(crew, merge_pair)
    if is_last:  # An odd number of pairs leaves half a word of padding.
        crew.load(spare, "pairs")
        asm.and_(spare, spare, 1)
        with asm.rpt(spare):
            asm.st32(azero, result, mzero, 0)


def _for_each_pair(crew: Crew, work: Callable[[], None]) -> None:
    """`panels` has the number of pairs of values. `work` finds one in `weighted`, and leaves the next there."""
    asm, pairs_left, gap_bytes, next_panel = crew.asm, panels, words, crew.asm.new_label("panel")
    crew.load(gap_bytes, "gap_bytes")
    asm.label(next_panel)
    asm.ld32step(halves, offset, product, 1)
    asm.min(spare, pairs_left, PAIRS_IN_PANEL) | asm.f16v2tof32(weighted, halves)
    with asm.rpt(spare):
        work()
    asm.sub(pairs_left, pairs_left, spare)
    asm.add(product, product, gap_bytes)
    asm.brnz(pairs_left, next_panel)
