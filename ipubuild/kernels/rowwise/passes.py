"""Passes over row-major rows, which norms, softmax and reductions are made of.

A pass takes a word of 8 bytes at a time, and makes one access a slot, so operands may lie anywhere. It reads up to two
words ahead. A row's `count` words are `whole` ones, and then perhaps a tail with padding, and words of padding alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir import row_shares
from ipubuild.ir.expression import ROW
from ipubuild.ir.kernels import F16, Variant
from ipubuild.ir.row_shares import WORD_BYTES
from ipubuild.kernels.assembler.builder import Emitted
from ipubuild.kernels.assembler.registers import A_PAIRS, M, a0, a1, a4_7, azeros
from ipubuild.kernels.rowwise import forms
from ipubuild.kernels.rowwise.crews import CLEAR_ACCUMULATORS, CREW_WORDS, SUM, Crew, Team, crew_words, row, spare
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

start, first, whole, count = M[2:6]
"""The byte offsets of the worker's first word in a row and in a matrix, and its numbers of words."""
pointers, result, other = M[6:9], M[9], M[10]
x, shift, held, made = A_PAIRS[:4]
"""A word of the input, a constant of the row, what lasts through a pass, and what a pass makes of `x`."""
held_and_made = a4_7

ROW_WORDS = (*CREW_WORDS, "whole", "stride_bytes", "padding_low", "padding_high")

Step = Callable[[], Emitted]


def row_words(variant: Variant, rows: Any, width: Any, stride: Any) -> dict[str, Any]:
    """The padding's two words have ones where the tail has no element."""
    shares, stride_bytes = row_shares.of_rows(variant.precision, rows, width), stride * variant.size_bytes
    tail_bytes = width * variant.size_bytes % WORD_BYTES
    return crew_words(rows, shares, stride_bytes // WORD_BYTES) | {
        "whole": shares.steps,
        "stride_bytes": stride_bytes,
        "padding_low": padding_mask(tail_bytes),
        "padding_high": padding_mask(tail_bytes - 4),
    }


def padding_mask(used_bytes: Any) -> Any:
    """32 bits, of which all but the lowest `used_bytes` are ones."""
    return 0xFFFFFFFF << 8 * np.clip(used_bytes, 0, 4).astype(np.int64) & 0xFFFFFFFF


def float_word(value: Any) -> Any:
    return np.asarray(value, np.float32).view(np.uint32)


def prepare(crew: Crew) -> None:
    asm = crew.asm
    crew.load(whole, "whole")
    if isinstance(crew, Team):
        crew.load_bounds(start, count)
        asm.min(whole, whole, count)
        asm.sub(whole, whole, start)
        asm.sub(count, count, start)
        asm.shl(start, start, 3)
        asm.mov(first, start)
    else:
        crew.load(count, "bound6")
        asm.zero(start)
        crew.load(spare, "stride_bytes")
        asm.mul(first, row, spare)


def advance(crew: Crew) -> None:
    """Move on to the worker's next row."""
    crew.load(spare, "stride_bytes")
    if crew.row_step > 1:
        crew.asm.mul(spare, spare, crew.row_step)
    crew.asm.add(first, first, spare)


class Term(NamedTuple):
    operand: int
    offset: Register


class Source:
    """Reads the words of a sum of operands."""

    def __init__(self, crew: Crew, terms: list[Term]) -> None:
        self.crew, self.asm, self.terms = crew, crew.asm, terms
        self.vector = "f16v4" if crew.variant.precision is F16 else "f32v2"

    @classmethod
    def of_inputs(cls, crew: Crew) -> "Source":
        leaves = forms.terms(crew.variant.expression)
        return cls(crew, [Term(1 + int(leaf.number), start if leaf.function == ROW else first) for leaf in leaves])

    @classmethod
    def of_result(cls, crew: Crew) -> "Source":
        return cls(crew, [Term(0, first)])

    @property
    def is_sum(self) -> bool:
        return len(self.terms) > 1

    def begin(self, pair: Register, *meanwhile: Step) -> None:
        """Load the first word of the first term. Each step is an aux instruction that need not wait for it."""
        loads = len(self.terms) + 1
        for index in range(max(loads, len(meanwhile))):
            if index >= loads:
                meanwhile[index]()
                continue
            is_pointer = index < len(self.terms)
            main = self.crew.load_address(pointers[index], self.terms[index].operand) if is_pointer else self.load(pair)
            if index < len(meanwhile):
                main | meanwhile[index]()

    def load(self, pair: Register, term: int = 0) -> Emitted:
        return self.asm.ld64step(pair, self.terms[term].offset, pointers[term], 1)

    def add(self, target: Register, left: Register, right: Register) -> Emitted:
        return self.asm.emit(self.vector + "add", target, left, right)

    def times(self, target: Register, scalar: Register, pair: Register) -> Emitted:
        spread = scalar.lower if self.crew.variant.precision is F16 else scalar.broadcast
        return self.asm.emit(self.vector + "mul", target, spread, pair)

    def add_later_terms(self, total: Register, addend: Register, meanwhile: Step | None = None) -> None:
        """Load the later terms, and add all but the last, which is left in `addend`."""
        load = self.load(addend, 1)
        if meanwhile:
            load | meanwhile()
        for term in range(2, len(self.terms)):
            self.load(addend, term) | self.add(total, total, addend)

    def complete(self, total: Register, addend: Register, meanwhile: Step | None = None) -> None:
        """Make the first term's word, in `total`, that of the sum. `meanwhile` may still read `addend`."""
        if self.is_sum:
            self.add_later_terms(total, addend, meanwhile)
            self.add(total, total, addend)
        elif meanwhile:
            meanwhile()


def clearing(crew: Crew) -> tuple[Step, Step]:
    """The two steps that zero the accumulators."""
    asm = crew.asm
    return lambda: asm.setzi(made.low, CLEAR_ACCUMULATORS), lambda: asm.uput(Csr.FP_CLR, made.low)


def tail(crew: Crew) -> Emitted:
    """For `with`: a block that runs if the worker's words go on into padding. It leaves 1 or 0 in `spare`."""
    crew.asm.cmpne(spare, whole, count)
    return crew.asm.rpt(spare)


def load_padding(crew: Crew, pair: Register) -> None:
    crew.load(pair.low, "padding_low")
    crew.load(pair.high, "padding_high")


def total(source: Source, *, of_squares: bool = False) -> None:
    """Leave the F32 sum of the row's elements, or of their squares, in `$a0`. Padding adds nothing."""
    crew, asm, is_half = source.crew, source.asm, source.crew.variant.precision is F16

    def take(pair: Register) -> Emitted:
        if of_squares:
            return asm.f16v4cmac(pair, pair) if is_half else asm.f32v2mac(pair, pair)
        return asm.f16v4acc(pair) if is_half else asm.f32v2add(held, held, pair)

    setup = clearing(crew) if is_half or of_squares else (lambda: asm.zero(held),)
    if source.is_sum:
        source.begin(x, *setup, lambda: asm.zero(made))
        _take_sums(source, take)
    else:
        source.begin(x, *setup)
        with asm.rpt(count):
            source.load(x) | take(x)
    if of_squares:
        asm.f32v2gina(held, azeros, 0)
    elif is_half:
        drain_low_lanes(crew)
    asm.f32add(a0, held.low, held.high)
    crew.combine(SUM)


def _take_sums(source: Source, take: Callable[[Register], Emitted]) -> None:
    crew, asm, keeps = source.crew, source.asm, forms.keeps_sum(source.crew.variant)
    if keeps:
        crew.load_address(result, 0)
    with asm.rpt(count):
        source.add_later_terms(x, made, lambda: take(made))
        source.load(x) | source.add(made, x, made)
        if keeps:
            asm.st64step(made, first, result, 1)
    take(made)


def shifted_pass(source: Source, make: Step, take: Step, *setup: Step) -> None:
    """`make` puts the sum of `x` and `shift` in `made`, and `take` uses that. In padding, `shift` becomes zero."""
    crew, asm = source.crew, source.asm
    source.begin(x, *setup, lambda: asm.zero(made))
    with asm.rpt(whole):
        source.complete(x, made, take)
        source.load(x) | make()
    with tail(crew):
        source.complete(x, made, take)
        load_padding(crew, made)
        asm.andc64(shift, shift, made)
        make()
    take()


def drain_high_lanes(crew: Crew) -> None:
    """Leave the row's sum of accumulators 4 to 7 in `$a0`, and zeros in all eight."""
    asm = crew.asm
    for pair in (azeros, azeros, x, made):
        asm.f32v2gina(pair, azeros, 0)
    asm.f32v2add(x, x, made)
    asm.f32add(a0, a0, a1)
    crew.combine(SUM)


def drain_low_lanes(crew: Crew) -> None:
    """Leave two sums of accumulators 0 to 3 in `held`."""
    crew.asm.f32v2gina(held, azeros, 0)
    crew.asm.f32v2gina(made, azeros, 0)
    crew.asm.f32v2add(held, held, made)
