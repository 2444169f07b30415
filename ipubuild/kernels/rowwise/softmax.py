"""Softmax of row-major rows: a pass for the maximum, one that stores exponentials, and one that divides them."""

from typing import Any

from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F16, Variant
from ipubuild.kernels.assembler.builder import Emitted, f16_bits
from ipubuild.kernels.assembler.registers import a0, azero, azeros
from ipubuild.kernels.rowwise import crews, passes
from ipubuild.kernels.rowwise.crews import SUM, Crew, spare
from ipubuild.kernels.rowwise.passes import Source, count, first, held, made, result, shift, whole, x
from ipubuild.kernels.rowwise.reductions import extreme
from ipubuild.support.arrays import Ints

_WORDS = (*passes.ROW_WORDS, "finite_range")
minus_maximum, finite_range = shift.singles


def code(variant: Variant) -> Code:
    return crews.kernel(variant, _WORDS, passes.prepare, _softmax)


def descriptor(variant: Variant, rows: Any, width: Any, stride: Any) -> Ints:
    words = passes.row_words(variant, rows, width, stride) | {"finite_range": f16_bits(-65504, 65504)}
    return crews.ordered(_WORDS, words)


def _softmax(crew: Crew) -> None:
    source = Source.of_inputs(crew)
    extreme(source, "max")
    _exponentials(source)
    _divide(Source.of_result(crew))
    passes.advance(crew)


def _exponentials(source: Source) -> None:
    """Store them, with zeros for padding, and leave their sum in `$a0`."""
    crew, asm, is_half = source.crew, source.asm, source.crew.variant.precision is F16
    scalar = "f16v2" if is_half else "f32"

    def exponentiate() -> None:
        if is_half:
            # F16 arithmetic takes an infinity as NaN, and masks often hold minus infinity.
            source.load(x) | asm.f16v4clamp(made, x, finite_range)
            asm.f16v4add(made, minus_maximum.lower, made)
        else:
            source.load(x) | asm.f32v2add(made, minus_maximum.broadcast, x)
        for register in made.singles:
            asm.emit(scalar + "exp", register, register)

    def take() -> Emitted:
        return asm.f16v4acc(made) if is_half else asm.f32v2add(held, held, made)

    crew.load_address(result, 0) | asm.emit(scalar + "sub", minus_maximum, azero, a0)
    if is_half:
        crew.load(finite_range, "finite_range")
    source.begin(x, *(passes.clearing(crew) if is_half else [lambda: asm.zero(held)]))
    with asm.rpt(whole):
        exponentiate()
        asm.st64step(made, first, result, 1) | take()
    with passes.tail(crew):
        exponentiate()
        passes.load_padding(crew, x)
        asm.andc64(made, made, x)
        asm.st64step(made, first, result, 1) | take()
    asm.add(spare, whole, spare)
    asm.sub(spare, count, spare)
    with asm.rpt(spare):
        asm.st64step(azeros, first, result, 1)
    if is_half:
        passes.drain_low_lanes(crew)
    asm.f32add(a0, held.low, held.high)
    crew.combine(SUM)


def _divide(source: Source) -> None:
    crew, asm, is_half = source.crew, source.asm, source.crew.variant.precision is F16
    reciprocal = held.low
    crew.load_address(result, 0) | asm.f32oox(reciprocal, a0)
    source.begin(x, *[lambda: asm.f32tof16(reciprocal, reciprocal)] * is_half)
    with asm.rpt(count):
        source.load(x) | source.times(made, reciprocal, x)
        asm.st64step(made, first, result, 1)
