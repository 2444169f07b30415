"""The streamed GEMM, which never empties the AMP between panels.

A launch's last round takes in the next panel's first partial sums, and its last results come out in the next launch,
after the weights have changed. That needs the accumulators to survive a launch, which is only inferred of the chip.

In slot t a worker multiplies word t of its rows, loads partial word t + 5, and stores result word t - 6. Both of
those wrap around, so a launch has a head of six slots, a loop, and a tail of six.
"""

import enum
from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import (
    M,
    a0_1,
    a0_3,
    a2_3,
    a4,
    a4_5,
    a6_7,
    azeros,
    lr,
    m0,
    m0_1,
    m1,
    m2,
    m3,
    mvertex_base,
    mzero,
)
from ipubuild.kernels.matmul import panels
from ipubuild.kernels.matmul.panels import GROUPS, LEFT, OWN_WORDS, PANEL_BYTES, PANELS, RESULT, RIGHT, ROW_BYTES, amp
from ipubuild.kernels.workers import LOCAL_SYNC
from ipubuild.support.arrays import Ints
from ipubuild.target.instructions.control import Csr

_LEFT_BYTES = OWN_WORDS

pointers = m0_1
result, panel_bytes, rows_in_loop, wrap_stride, to_next_panel, to_first_panel = M[4:10]

_RESULTS = a4_5, a6_7
_HEAD, _ROUND, _TAIL = range(6), range(6, 10), range(-6, 0)
_PARTIALS_WRAP, _RESULT_WRAPS = 0b000100, 0b010000


class _Panel(enum.StrEnum):
    """Its place in a group of columns."""

    FIRST = "first_panel"
    MIDDLE = "middle_panel"
    LAST = "last_panel"


def descriptor(variant: Variant, rows: Any, depth: Any, columns: Any, _: Any) -> Ints:
    """The supervisor's loop leaves out a group's last panel."""
    shared = panels.shared_words(rows, depth // variant.precision.panel - 1, columns)
    return words_by_call(*shared, rows * depth * variant.size_bytes)


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    asm = Assembler()
    _supervise(asm, variant)
    _set_up(asm)
    for panel in _Panel:
        _launch(asm, variant, panel)

    asm.label("drain")
    for slot in _HEAD:
        store = asm.st64pace(_RESULTS[slot % 2], pointers, mzero, 0)
        if slot < 4:
            store | amp(asm, variant, slot, _RESULTS[slot % 2], azeros)
    asm.exitz(mzero)
    return asm.code()


def _supervise(asm: Assembler, variant: Variant) -> None:
    weights, scale, formats, panels_left, groups_left, entry, middle_entry, last_entry, drain_entry = M[1:10]
    asm.ld32(weights, m0, RIGHT)
    panels.prepare_formats(asm, variant, scale, formats)
    asm.ld32(panels_left, m0, PANELS)
    asm.ld32(groups_left, m0, GROUPS)
    asm.setzi(entry, "set_up")
    asm.setzi(middle_entry, _Panel.MIDDLE)
    asm.setzi(last_entry, _Panel.LAST)
    asm.setzi(drain_entry, "drain")
    asm.put(Csr.CCCSLOAD, weights)
    panels.put_formats(asm, variant, scale, formats)
    asm.bri("load_panel")

    asm.label("next_panel")
    asm.sync(LOCAL_SYNC)
    asm.label("load_panel")
    panels.load_weights(asm, variant)
    asm.runall(entry, m0, 0)
    asm.mov(entry, middle_entry)
    asm.brnzdec(panels_left, "next_panel")
    asm.sync(LOCAL_SYNC)
    panels.load_weights(asm, variant)
    asm.runall(last_entry, m0, 0)
    asm.setzi(entry, _Panel.FIRST)
    asm.ld32(panels_left, m0, PANELS)
    asm.brnzdec(groups_left, "next_panel")
    asm.sync(LOCAL_SYNC)
    asm.runall(drain_entry, m0, 0)
    asm.sync(LOCAL_SYNC)
    asm.br(lr)


def _set_up(asm: Assembler) -> None:
    """The first head has no results yet. It stores six words in the worker's own rows, which are written again."""
    rows, offset, left = rows_in_loop, m0, m1
    asm.label("set_up")
    panels.share_rows(asm, rows, offset, m1, m2, m3)
    asm.ld32(panel_bytes, mvertex_base, PANEL_BYTES) | asm.setzi(a4, panels.CLEAR_ACCUMULATORS)
    asm.mul(to_next_panel, rows, -ROW_BYTES) | asm.uput(Csr.FP_CLR, a4)
    asm.add(to_next_panel, to_next_panel, panel_bytes)
    asm.ld32(to_first_panel, mvertex_base, _LEFT_BYTES)
    asm.sub(to_first_panel, to_next_panel, to_first_panel)
    asm.mul(wrap_stride, rows, -4)
    asm.add(wrap_stride, wrap_stride, 1)
    asm.sub(rows_in_loop, rows, 3)
    asm.ld32(result, mvertex_base, RESULT)
    asm.add(result, result, offset)
    asm.ld32(left, mvertex_base, LEFT)
    asm.add(left, left, offset)
    asm.ld64step(a0_1, left, 1)
    asm.tapack(pointers, left, result, result)
    asm.sub(result, result, panel_bytes)


def _launch(asm: Assembler, variant: Variant, panel: _Panel) -> None:
    """`$m0` starts with the left operand's pointer, so an addition moves that, and `tapack` keeps it."""
    asm.label(panel)
    for slot in _HEAD:
        _slot(asm, variant, panel, slot)
    if panel is _Panel.FIRST:
        asm.add(result, result, panel_bytes)
        asm.tapack(pointers, m0, result, result)
    with asm.rpt(rows_in_loop):
        for slot in _ROUND:
            _slot(asm, variant, panel, slot)
    for slot in _TAIL:
        if slot == -1:
            asm.add(m0, m0, to_first_panel if panel is _Panel.LAST else to_next_panel)
        _slot(asm, variant, panel, slot)
    asm.exitz(mzero)


def _takes_partials(panel: _Panel, slot: int) -> bool:
    """Negative slots count from the launch's end. Its last round works for the next panel."""
    return panel is not (_Panel.LAST if -4 <= slot < 0 else _Panel.FIRST)


def _slot(asm: Assembler, variant: Variant, panel: _Panel, slot: int) -> None:
    finished = _RESULTS[slot % 2]
    if _takes_partials(panel, slot + 1 or slot):
        selectors = _RESULT_WRAPS * (slot == _HEAD[-1]) | _PARTIALS_WRAP * (slot == _TAIL[0])
        access = asm.ld2xst64pace(a0_3, finished, pointers, wrap_stride, selectors)
    else:
        access = asm.ldst64pace(a0_1, finished, pointers, mzero, 0)
    access | amp(asm, variant, slot, finished, a2_3 if _takes_partials(panel, slot) else azeros)
