"""The drained GEMM: each launch fills the AMP, passes the rows through one panel, and empties it again.

A row takes one round of slots. Its partial sums go in a round before its left operand, and its results come out a
round after. Each AMP step is bundled with an access that loads the next step's operands and stores an earlier result.
Workers keep their pointers from one launch to the next.
"""

from typing import Any, NamedTuple

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F32, Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler, Emitted
from ipubuild.kernels.assembler.registers import (
    M,
    a0_1,
    a0_3,
    a2_3,
    a4,
    a4_5,
    a4_7,
    a6_7,
    azeros,
    lr,
    m0,
    m0_1,
    m1,
    m2,
    m2_3,
    m3,
    mvertex_base,
    mzero,
)
from ipubuild.kernels.matmul import panels
from ipubuild.kernels.matmul.cost import LOOP_ROWS
from ipubuild.kernels.matmul.panels import GROUPS, LEFT, OWN_WORDS, PANEL_BYTES, PANELS, RESULT, RIGHT, ROW_BYTES, amp
from ipubuild.kernels.workers import LOCAL_SYNC
from ipubuild.support.arrays import Ints
from ipubuild.target.instructions.control import Csr

_ACCUMULATE, _FEW_ROWS = range(OWN_WORDS, OWN_WORDS + 2)

# A worker's registers. `$m0` to `$m3` hold packed pointers.
left, left_start, result, panel_bytes, rows_after_first, rows_in_loop, own_path = M[4:11]
result_ahead = M[11]
"""For F32, the panel of the result's last eight columns. Otherwise, the worker's second row of the result."""

_RESULTS = a4_5, a6_7
_LEFT_STAYS, _PARTIALS_STAY = 0b0001, 0b0100
"""With `$mzero` as the strides, these selectors keep a pointer where it is."""


def descriptor(variant: Variant, rows: Any, depth: Any, columns: Any, accumulate: Any) -> Ints:
    shared = panels.shared_words(rows, depth // variant.precision.panel, columns)
    return words_by_call(*shared, accumulate, rows < LOOP_ROWS * WORKERS)


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    asm = Assembler()
    _supervise(asm, variant)
    _set_up(asm, variant)
    _initialize(asm, variant)

    asm.label("add_first_panel")
    _next_columns(asm, variant)
    asm.mov(left, left_start)
    asm.label("add_by_own_path")
    asm.br(own_path)
    _accumulate(asm, _Pass(variant, rows=1), "add_one_row")
    _accumulate(asm, _Pass(variant, rows=2), "add_two_rows")
    _accumulate(asm, _Pass(variant, rows=LOOP_ROWS), "add_rows")
    return asm.code()


def _supervise(asm: Assembler, variant: Variant) -> None:
    panels_left, panel_count, groups_left, entry, later_entry, first_entry, few_rows, accumulate, other = M[1:10]
    asm.ld32(m1, m0, RIGHT)
    panels.prepare_formats(asm, variant, m2, m3)
    asm.ld32(few_rows, m0, _FEW_ROWS)
    asm.ld32(accumulate, m0, _ACCUMULATE)
    asm.setzi(later_entry, "add_rows")
    asm.setzi(other, "add_by_own_path")
    asm.setzi(first_entry, "initialize")
    asm.setzi(entry, "add_first_panel")
    asm.put(Csr.CCCSLOAD, m1)
    panels.put_formats(asm, variant, m2, m3)
    asm.movz(later_entry, few_rows, other)
    asm.movz(first_entry, accumulate, entry)
    asm.ld32(panel_count, m0, PANELS)
    asm.ld32(panels_left, m0, PANELS)
    asm.ld32(groups_left, m0, GROUPS)
    asm.setzi(entry, "set_up")
    asm.bri("load_panel")

    asm.label("next_panel")
    asm.sync(LOCAL_SYNC)
    asm.label("load_panel")
    panels.load_weights(asm, variant)
    asm.runall(entry, m0, 0)
    asm.mov(entry, later_entry)
    asm.brnzdec(panels_left, "next_panel")
    asm.mov(entry, first_entry)
    asm.mov(panels_left, panel_count)
    asm.brnzdec(groups_left, "next_panel")
    asm.sync(LOCAL_SYNC)
    asm.br(lr)


def _set_up(asm: Assembler, variant: Variant) -> None:
    """The pointers start one panel early, as each pass first moves them on."""
    rows, offset = rows_in_loop, m0
    asm.label("set_up")
    panels.share_rows(asm, rows, offset, m1, m2, m3)
    asm.sub(rows_after_first, rows, 1)
    asm.sub(rows_in_loop, rows, LOOP_ROWS)
    asm.ld32(panel_bytes, mvertex_base, PANEL_BYTES)
    asm.sub(offset, offset, panel_bytes)
    asm.ld32(m1, mvertex_base, LEFT)
    asm.add(left_start, m1, offset)
    asm.ld32(m1, mvertex_base, RESULT)
    asm.add(result_ahead if variant.precision is F32 else result, m1, offset)

    asm.setzi(own_path, "add_rows")
    asm.brpos(rows_in_loop, "path_chosen")
    asm.setzi(own_path, "add_one_row")
    asm.brz(rows_after_first, "path_chosen")
    asm.setzi(own_path, "add_two_rows")
    asm.brpos(rows_after_first, "path_chosen")
    asm.setzi(own_path, "exit")
    asm.label("exit")
    asm.exitz(mzero)
    asm.label("path_chosen")
    asm.ld32(m1, mvertex_base, _ACCUMULATE)
    asm.brnz(m1, "add_first_panel")


def _next_columns(asm: Assembler, variant: Variant) -> None:
    if variant.precision is F32:
        asm.add(result, result_ahead, panel_bytes)
        asm.add(result_ahead, result, panel_bytes)
    else:
        asm.add(result, result, panel_bytes)
        asm.add(result_ahead, result, ROW_BYTES)


def _pack_pointers(asm: Assembler, variant: Variant) -> None:
    """The words of an F32 row go to the result's two panels in turn, so each panel has pointers of its own."""
    if variant.precision is F32:
        asm.tapack(m2_3, left, result_ahead, result_ahead)
    asm.tapack(m0_1, left, result, result)


class _Pass(NamedTuple):
    """One worker's rows through one panel. Slots count from the AMP's first step."""

    variant: Variant
    rows: int
    accumulates: bool = True

    @property
    def round_slots(self) -> int:
        return 8 if self.variant.precision is F32 else 4

    @property
    def first_product(self) -> int:
        return self.round_slots * self.accumulates

    @property
    def first_result(self) -> int:
        return self.first_product + self.round_slots

    @property
    def first_store(self) -> int:
        """A load and a store of partial sums must be an odd number of words apart, which can take a slot more."""
        waits = self.accumulates and self.rows >= LOOP_ROWS and self.variant.precision is not F32
        return self.first_result + 1 + waits

    @property
    def end(self) -> int:
        return self.first_store + self.rows * self.round_slots

    def covers(self, word: int) -> bool:
        return 0 <= word < self.rows * self.round_slots


def _initialize(asm: Assembler, variant: Variant) -> None:
    """A group's first panel, when there are no partial sums. One row alone reads two words past the left operand."""
    asm.label("initialize")
    asm.brneg(rows_after_first, "exit") | asm.setzi(a4, panels.CLEAR_ACCUMULATORS)
    asm.add(left, left_start, panel_bytes) | asm.uput(Csr.FP_CLR, a4)
    _next_columns(asm, variant)
    _pack_pointers(asm, variant)
    _loop(asm, _Pass(variant, rows=1, accumulates=False), -1, rows_after_first)


def _accumulate(asm: Assembler, rows_pass: _Pass, label: str) -> None:
    variant = rows_pass.variant
    asm.align()
    asm.label(label)
    if variant.precision is F32:
        asm.add(left, left, panel_bytes)
        _pack_pointers(asm, variant)
        start = -1
    else:
        # Wide loads of the first partial sums leave two slots free for the pointers.
        asm.ld128(a4_7, result, 0)
        asm.ld128(a0_3, result, 1) | amp(asm, variant, 0, azeros, a4_5)
        asm.add(left, left, panel_bytes) | amp(asm, variant, 1, azeros, a6_7)
        partials = result_ahead if rows_pass.rows > 1 else result
        asm.tapack(m0_1, left, partials, result) | amp(asm, variant, 2, azeros, a0_1)
        start = 3
    if rows_pass.rows == LOOP_ROWS:
        _loop(asm, rows_pass, start, rows_in_loop)
    else:
        _slots(asm, rows_pass, start, rows_pass.end)
        asm.exitz(mzero)


def _loop(asm: Assembler, shortest: _Pass, start: int, further_rows: Any) -> None:
    longer, steady = shortest._replace(rows=shortest.rows + 2), shortest.first_store
    _slots(asm, longer, start, steady)
    with asm.rpt(further_rows):
        _slots(asm, longer, steady, steady + shortest.round_slots)
    _slots(asm, shortest, steady, shortest.end)
    asm.exitz(mzero)


def _slots(asm: Assembler, rows_pass: _Pass, start: int, end: int) -> None:
    partials = a2_3 if rows_pass.accumulates else azeros
    for slot in range(start, end):
        access = _access(asm, rows_pass, slot)
        if slot >= 0 and (slot < rows_pass.first_result or rows_pass.covers(slot - rows_pass.first_result)):
            product = amp(asm, rows_pass.variant, slot, _RESULTS[slot % 2], partials)
            if access:
                access | product


def _access(asm: Assembler, rows_pass: _Pass, slot: int) -> Emitted | None:
    streams = (m0_1, m2_3) if rows_pass.variant.precision is F32 else (m0_1,)
    pointers = streams[(slot + 1) % len(streams)]
    loads_left = rows_pass.covers(slot + 1 - rows_pass.first_product)
    loads_partials = rows_pass.accumulates and rows_pass.covers(slot + 1)
    if rows_pass.covers(slot - rows_pass.first_store):
        finished = _RESULTS[(slot - rows_pass.first_store) % 2]
        if loads_partials:
            return asm.ld2xst64pace(a0_3, finished, pointers, mzero, 0)
        if loads_left:
            return asm.ldst64pace(a0_1, finished, pointers, mzero, 0)
        return asm.st64pace(finished, pointers, mzero, 0)
    if not (loads_left or loads_partials):
        return None
    # No pace form loads just one word. Past the result, a needless load could meet the left operand's element.
    more_partials = loads_partials and rows_pass.covers(slot + 1 + len(streams))
    selectors = _LEFT_STAYS * (not loads_left) | _PARTIALS_STAY * (not more_partials)
    return asm.ld2x64pace(a0_1, a2_3, pointers, mzero, selectors)
