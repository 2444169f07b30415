"""The code of the elementwise kernels: a frame around the loops of `loops.py`.

Each worker takes one run of passes. The descriptor's own words are:

- A record for each worker. Its first word holds the count of passes in bits 15:0, the distance back from the worker's
  record to the first one in bits 23:16, and in bit 31 whether the worker takes the tail. The second is the byte at
  which the run starts in an input. With rows, a third is the pass at which it starts in its row.
- With rows: the passes in a row, and whether the narrow loop is needed.
- The constants, aligned to 8.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.expression import ROW
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler, Emitted
from ipubuild.kernels.assembler.registers import (
    A_PAIRS,
    A,
    M,
    a0,
    a0_3,
    azeros,
    lr,
    m0,
    m1,
    m2,
    m3,
    mvertex_base,
    mworker_base,
    mzero,
)
from ipubuild.kernels.elementwise.cost import MAX_INPUTS, shares
from ipubuild.kernels.elementwise.loops import Bundle, Loop, accesses_per_pass, loops_of, operand_places
from ipubuild.kernels.elementwise.operations import Area, Operation, Part, Place, Use
from ipubuild.support.arrays import Ints, round_up
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.operands import Register

LOCAL_SYNC = 2

back, count, input_offset, result_offset, left, row_passes = M[:6]
"""`back` leads from a worker's `$mvertex_base` to the descriptor. `left` counts the passes after this stretch."""

Instruction = Callable[[], Emitted]


class _Descriptor:
    """Where things lie in it, in words."""

    def __init__(self, variant: Variant) -> None:
        self.has_rows = variant.name == "elementwise_rows"
        self.records = 1 + len(variant.expression.inputs)
        self.record_words = 2 + self.has_rows
        self.row_passes = self.records + WORKERS * self.record_words
        self.is_narrow = self.row_passes + 1
        self.end_of_sizes = self.row_passes + 2 * self.has_rows
        places = [
            operation.place
            for loop in filter(None, loops_of(variant))
            for operation in (*loop.constants, *(main for main, _ in loop.prologue + loop.body))
            if operation and operation.place and operation.place.area is Area.CONSTANT
        ]
        self.constants = dict(zip(dict.fromkeys(places), itertools.count(round_up(self.end_of_sizes, 2), 2)))


def descriptor(variant: Variant, *sizes: Any) -> Ints:
    layout, (wide, narrow) = _Descriptor(variant), loops_of(variant)
    *_, width = sizes
    is_uneven = width % wide.elements > 0
    elements = np.where(is_uneven, narrow.elements, wide.elements) if narrow and layout.has_rows else wide.elements
    first, passes = shares(np.prod(sizes, axis=0) // elements)
    words = []
    for worker in range(WORKERS):
        takes_tail = is_uneven & (worker == WORKERS - 1 and not layout.has_rows)
        distance = -4 * layout.record_words * worker % 256
        words.append(passes[..., worker] | distance << 16 | takes_tail << 31)
        words.append(first[..., worker] * elements * variant.precision.size_bytes)
        if layout.has_rows:
            words.append(first[..., worker] % (width // elements))
    if layout.has_rows:
        words += [width // elements, is_uneven]
    if layout.constants:
        words += [0] * (layout.end_of_sizes % 2)
    return words_by_call(*words, *(half for place in layout.constants for half in divmod(place.which, 2**32)[::-1]))


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    if len(variant.expression.inputs) > MAX_INPUTS[variant.name]:
        raise InputError(f"{variant.label} has more inputs than the {MAX_INPUTS[variant.name]} that a kernel can take")
    writer, (wide, narrow) = _Writer(variant), loops_of(variant)
    if not writer.layout.has_rows:
        writer.supervisor(chooses=False)
        writer.flat_worker(wide, narrow)
    else:
        writer.supervisor(chooses=bool(narrow))
        writer.row_worker("wide", wide)
        if narrow:
            writer.row_worker("narrow", narrow)
    return writer.asm.code()


class _Writer:
    def __init__(self, variant: Variant) -> None:
        self.asm, self.layout, self._variant = Assembler(), _Descriptor(variant), variant
        self._pointers = M[row_passes.number + 1 if self.layout.has_rows else left.number :][: self.layout.records]
        self._rows = [1 + int(leaf.number) for leaf in variant.expression.inputs if leaf.function == ROW]
        self._casts = variant.precision.size_bytes != variant.result.size_bytes

    def supervisor(self, *, chooses: bool) -> None:
        asm, entry, is_narrow, narrow_entry = self.asm, m1, m2, m3
        if chooses:
            asm.ld32(is_narrow, m0, self.layout.is_narrow)
            asm.setzi(narrow_entry, "narrow")
        asm.setzi(entry, "wide")
        if chooses:
            asm.movnz(entry, is_narrow, narrow_entry)
        asm.runall(entry, m0, self.layout.record_words)
        asm.sync(LOCAL_SYNC)
        asm.br(lr)

    def flat_worker(self, wide: Loop, narrow: Loop | None) -> None:
        asm = self.asm
        asm.label("wide")
        # `rpt` takes only the low half of this word, whose sign says whether there is a tail.
        self._set_up(wide, [functools.partial(asm.ld32, count, mvertex_base, self.layout.records)], [])
        self._stretch(wide)
        if narrow:
            asm.brneg(count, "tail")
        asm.exitz(mzero)
        if narrow:
            asm.label("tail")
            self._rewind(wide.leads)
            self._constants(narrow)
            self._bundles(narrow.prologue + narrow.body, narrow)
            asm.exitz(mzero)

    def row_worker(self, name: str, loop: Loop) -> None:
        asm, layout, column, later = self.asm, self.layout, count, functools.partial
        asm.label(name)
        pass_bytes = loop.elements * self._variant.precision.size_bytes
        column_bytes = left
        to_first_stretch: list[Instruction] = [
            later(asm.mul, column_bytes, column, pass_bytes),
            *(later(asm.add, self._pointers[row], self._pointers[row], column_bytes) for row in self._rows),
            later(asm.ld32, row_passes, mvertex_base, back, layout.row_passes),
            later(asm.ldz16, left, mvertex_base, 2 * layout.records),
            later(asm.sub, count, row_passes, column),
            later(asm.min, count, count, left),
        ]
        self._set_up(loop, [later(asm.ld32, column, mvertex_base, layout.records + 2)], to_first_stretch)
        stretch = asm.label(asm.new_label("stretch"))
        asm.sub(left, left, count)
        self._stretch(loop)
        self._rewind({operand: lead for operand, lead in loop.leads.items() if operand not in self._rows})
        for row in self._rows:
            self._load_pointer(row)
        asm.min(count, row_passes, left)
        asm.brnz(left, stretch)
        asm.exitz(mzero)

    def _set_up(self, loop: Loop, first: list[Instruction], last: list[Instruction]) -> None:
        """Load the worker's share and the pointers, and meanwhile set the control registers."""
        asm, variant, later = self.asm, self._variant, functools.partial
        main: list[Instruction] = [
            later(asm.lds8, back, mvertex_base, 4 * self.layout.records + 2),
            later(asm.ld32, input_offset, mvertex_base, self.layout.records + 1),
            *first,
            *(later(self._load_pointer, operand) for operand in range(self.layout.records)),
            *last,
        ]
        if self._casts:
            doublings = variant.result.size_bytes.bit_length() - variant.precision.size_bytes.bit_length()
            main.append(later(asm.shl if doublings > 0 else asm.shr, result_offset, input_offset, abs(doublings)))
        aux: list[Instruction] = []
        for register, value in loop.controls.items():
            high, low = divmod(value, 2**20)
            aux.append(later(asm.setzi, a0, low))
            aux += [later(asm.or_, a0, a0, high << 20)] if high else []
            aux.append(later(asm.uput, register, a0))
        for halves in itertools.zip_longest(main, aux):
            _bundle(*halves)
        self._constants(loop)

    def _load_pointer(self, operand: int) -> Emitted:
        return self.asm.ld32(self._pointers[operand], mvertex_base, back, operand)

    def _constants(self, loop: Loop) -> None:
        for load in loop.constants:
            self._access(load, 0)

    def _rewind(self, leads: dict[int, int]) -> None:
        for operand, lead in leads.items():
            self.asm.sub(self._pointers[operand], self._pointers[operand], lead)

    def _stretch(self, loop: Loop) -> None:
        """Run `count` passes."""
        asm = self.asm
        self._bundles(loop.prologue, loop, is_prologue=True)
        if loop.fits_rpt:
            with asm.rpt(count):
                self._bundles(loop.body, loop)
            return
        top, test = asm.new_label("pass"), asm.new_label("test")
        asm.sort4x16lo(count, count, mzero)
        asm.bri(test)
        asm.align()
        asm.label(top)
        self._bundles(loop.body, loop)
        asm.label(test)
        asm.brnzdec(count, top)
        asm.ld32(count, mvertex_base, self.layout.records)  # The branch has used up the word that marks the tail.

    def _bundles(self, bundles: Sequence[Bundle], loop: Loop, *, is_prologue: bool = False) -> None:
        """Each access to an operand moves its pointer on to the next one."""
        upcoming = operand_places(bundles)
        for place in operand_places(loop.body):
            skipped = 0 if is_prologue else accesses_per_pass(self._variant, loop.elements, place)
            upcoming.append(place._replace(position=place.position + skipped))
        for main, aux in bundles:
            distance = 0
            if main and main.place and main.place.area is Area.OPERAND:
                place = upcoming.pop(0)
                distance = next(other for other in upcoming if other.which == place.which).position - place.position
            _bundle(main and functools.partial(self._access, main, distance), aux and functools.partial(self._aux, aux))

    def _access(self, operation: Operation, distance: int) -> Emitted:
        place = operation.place
        assert place
        use = operation.target or operation.sources[0]
        data = _register(use if place.size_bytes == 8 else use._replace(part=Part.LOW))
        mnemonic = f"{operation.mnemonic}{8 * place.size_bytes}"
        if place.area is Area.CONSTANT:
            return self.asm.emit(mnemonic, data, mvertex_base, back, self.layout.constants[place] // 2)
        if place.area is Area.STACK:
            return self.asm.emit(mnemonic, data, mworker_base, mzero, place.which)
        offset = (
            mzero if place.which in self._rows else result_offset if place.is_result and self._casts else input_offset
        )
        return self.asm.emit(mnemonic + "step", data, offset, self._pointers[place.which], distance)

    def _aux(self, operation: Operation) -> Emitted:
        uses = [use for use in (operation.target, *operation.sources) if use and use.part is not Part.QUAD_END]
        return self.asm.emit(operation.mnemonic, *map(_register, uses), *operation.immediates)


def _bundle(main: Instruction | None, aux: Instruction | None) -> None:
    emitted = [instruction() for instruction in (main, aux) if instruction]
    functools.reduce(Emitted.__or__, emitted)


def _register(use: Use) -> Register:
    if use.part is Part.QUAD:
        return a0_3
    pair = azeros if isinstance(use.value, Place) else A_PAIRS[use.value]
    return pair if use.part is Part.PAIR else A[pair.number + (use.part is Part.HIGH)]
