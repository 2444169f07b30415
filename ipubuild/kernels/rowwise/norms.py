"""LayerNorm and RMSNorm: of whole rows, and in the two kernels `row_moments` and `row_apply` for parts of rows.

LayerNorm takes the mean first and the deviations from it afterwards, so it is right where the mean dwarfs the spread.
In F16 the mean is split in two: the nearest F16 value, which `mix` subtracts exactly, and a small residue. Means are
kept negated, as shifts to be added. The padding of the scale and the bias is zero, and so the result's is too.
"""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F16, FP8, STATISTICS_BYTES, Variant
from ipubuild.kernels.assembler.builder import Emitted, f16_bits
from ipubuild.kernels.assembler.registers import a0, a0_3, a1, a6, a7, azero, azeros, mworker_base, mzero
from ipubuild.kernels.rowwise import crews, forms, passes
from ipubuild.kernels.rowwise.crews import SUM, Crew, row, spare
from ipubuild.kernels.rowwise.passes import Source, count, first, held, made, other, result, shift, start, x
from ipubuild.support.arrays import Ints
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

variance = a0
residue, factor = held.singles
"""The residue is what the shift has beyond `shift`. In F32 it is the whole shift."""

_OWN_WORDS = {
    "rowwise": ("minus_width", "per_element", "halves", "epsilon"),
    "row_moments": ("minus_width", "per_element", "halves"),
    "row_apply": ("later_parts", "per_part", "per_element", "epsilon"),
}


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    return code(variant)


def code(variant: Variant) -> Code:
    work = {"rowwise": _whole, "row_moments": _moments, "row_apply": _apply_moments}[variant.name]
    return crews.kernel(variant, passes.ROW_WORDS + _OWN_WORDS[variant.name], passes.prepare, work)


def descriptor(variant: Variant, rows: Any, width: Any, *rest: Any) -> Ints:
    parts, stride = rest if variant.name == "row_apply" else (1, *rest)
    are_halved = variant.precision is F16 and forms.is_centred(variant) and variant.name != "row_apply"
    words = passes.row_words(variant, rows, width, stride) | {
        "minus_width": passes.float_word(-width),
        "per_element": passes.float_word(np.divide(4 if are_halved else 1, parts * width)),
        "halves": f16_bits(0.5, 0.5),
        "epsilon": passes.float_word(variant.epsilon),
        "later_parts": parts - 1,
        "per_part": passes.float_word(np.divide(1, parts)),
    }
    return crews.ordered(passes.ROW_WORDS + _OWN_WORDS[variant.name], words)


def _whole(crew: Crew) -> None:
    inputs = Source.of_inputs(crew)
    again = Source.of_result(crew) if forms.keeps_sum(crew.variant) else inputs
    if forms.is_centred(crew.variant):
        _shift_and_variance(inputs, again)
    else:
        passes.total(inputs, of_squares=True)
        crew.load(a1, "per_element")
        crew.asm.f32mul(variance, a0, a1)
    _normalize(again)
    passes.advance(crew)


def _moments(crew: Crew) -> None:
    """The mean and the sum of squared deviations. RMSNorm's deviations are from zero."""
    asm, inputs = crew.asm, Source.of_inputs(crew)
    if forms.is_centred(crew.variant):
        _shift_and_variance(inputs, inputs)
        crew.load(a1, "minus_width")
        asm.ld32(a0, mworker_base, mzero, 0) | asm.f32mul(a1, variance, a1)
        crew.load_address(result, 0) | asm.f32v2sub(x, azeros, x)
    else:
        passes.total(inputs, of_squares=True)
        crew.load_address(result, 0) | asm.roll32(x, azeros, x)
    crew.store_once(lambda: asm.st64(x, result, mzero, row))
    passes.advance(crew)


def _apply_moments(crew: Crew) -> None:
    asm, moments, rows = crew.asm, result, other
    crew.load_address(moments, crew.operand_count - 1)
    asm.mul(spare, row, STATISTICS_BYTES)
    crew.load(rows, "rows")
    asm.ld64step(held, spare, moments, rows)
    later_parts = passes.pointers[0]
    if forms.is_centred(crew.variant):
        _join_parts(crew, later_parts, lambda: asm.ld64step(x, spare, moments, rows))
    else:
        crew.load(later_parts, "later_parts")
        with asm.rpt(later_parts):
            asm.ld64step(x, spare, moments, rows)
            asm.f32v2add(held, held, x)
        crew.load(a1, "per_element")
        asm.f32mul(variance, held.high, a1)
    _normalize(Source.of_inputs(crew))
    passes.advance(crew)


def _join_parts(crew: Crew, later_parts: Register, load_part: passes.Step) -> None:
    """From the first part's moments in `held`. The other means are taken as offsets from its mean, which are small."""
    asm, first_mean, (offsets, deviations), (per_part, per_element) = crew.asm, shift.low, held.singles, made.singles
    choose_clearing, clear = passes.clearing(crew)
    crew.load(later_parts, "later_parts") | choose_clearing()
    crew.load(per_element, "per_element") | clear()
    crew.load(per_part, "per_part") | asm.mov(first_mean, held.low)
    asm.zero(offsets)
    with asm.rpt(later_parts):
        load_part()
        asm.f32sub(a0, first_mean, a0)
        asm.f32v2add(held, held, x)
        asm.f32mac(a0, a0)
    asm.f32v2gina(x, azeros, 0)
    asm.f32v2mul(held, held, made)
    asm.f32mul(a0, a0, per_part)
    asm.f32mul(a1, offsets, offsets)
    asm.f32sub(a0, a0, a1)
    asm.f32add(variance, a0, deviations)
    asm.f32sub(residue, offsets, first_mean)
    if crew.variant.precision is F16:
        _split_shift(crew)


def _shift_and_variance(inputs: Source, again: Source) -> None:
    """The whole shift is also left on the stack, as a pass needs all the registers."""
    crew, asm = inputs.crew, inputs.asm
    passes.total(inputs)
    crew.load(a1, "minus_width")
    asm.f32div(residue, a0, a1)
    if crew.variant.precision is F16:
        _half_variance(again)
    else:
        _single_variance(again)


def _half_variance(source: Source) -> None:
    """The deviations are halved, since a difference of two F16 values can be too large for F16."""
    crew, asm = source.crew, source.asm
    asm.st32(residue, mworker_base, mzero, 0) | asm.f32tof16(shift.low, residue)
    crew.load(a1, "halves") | asm.mov(shift.high, shift.low)
    asm.uput(Csr.TAS, a1)

    # `mix` works in accumulators 0 to 3, so the squares go to 4 to 7, with zeros beside them.
    def take() -> Emitted:
        return asm.f16v8sqacc(passes.held_and_made)

    setup = *passes.clearing(crew), lambda: asm.zero(held)
    passes.shifted_pass(source, lambda: asm.f16v4mix(made, x, shift), take, *setup)
    asm.f16v4gacc(made)  # A `mix` gives the result of the one before it.
    take()
    passes.drain_high_lanes(crew)
    asm.ld32(residue, mworker_base, mzero, 0)
    _split_shift(crew)
    crew.load(a6, "per_element") | asm.f32mul(a1, residue, residue)
    asm.f32mul(a0, a0, a6)
    asm.f32sub(a0, a0, a1)
    asm.f32max(variance, a0, azero)


def _single_variance(source: Source) -> None:
    """A long F32 sum is rounded, so the mean of the deviations first corrects the mean."""
    crew, asm = source.crew, source.asm

    def spread_shift() -> None:
        asm.st32(residue, mworker_base, mzero, 0) | asm.sort4x32lo(shift, held, held)

    def make() -> Emitted:
        return asm.f32v2add(made, x, shift)

    spread_shift()
    passes.shifted_pass(source, make, lambda: asm.f32v2add(held, held, made), lambda: asm.zero(held))
    asm.f32add(a0, held.low, held.high)
    crew.combine(SUM)
    crew.load(a1, "minus_width")
    asm.ld32(residue, mworker_base, mzero, 0) | asm.f32div(a0, a0, a1)
    asm.f32add(residue, residue, a0)
    spread_shift()
    passes.shifted_pass(source, make, lambda: asm.f32v2mac(made, made), *passes.clearing(crew))
    asm.f32v2gina(x, azeros, 0)
    asm.f32add(a0, a0, a1)
    crew.combine(SUM)
    crew.load(a1, "per_element")
    asm.f32mul(variance, a0, a1)


def _split_shift(crew: Crew) -> None:
    asm = crew.asm
    asm.f32tof16(shift.low, residue)
    asm.mov(shift.high, shift.low)
    asm.f16tof32(a7, shift.low)
    asm.f32sub(residue, residue, a7)


def _normalize(source: Source) -> None:
    crew, asm, variant = source.crew, source.asm, source.crew.variant
    scale, bias, y = other, spare, x
    is_centred, uses_mix = forms.is_centred(variant), forms.is_centred(variant) and variant.precision is F16
    vectors = 1 + len(variant.expression.inputs)

    crew.load(a1, "epsilon")
    crew.load_address(scale, vectors) | asm.f32add(variance, variance, a1)
    crew.load_address(result, 0) | asm.f32oorx(factor, variance)
    if variant.result is not variant.precision:
        asm.shr(spare, first, 1)
        asm.add(result, result, spare)
    if is_centred:
        crew.load_address(bias, vectors + 1)
    source.begin(made, *_narrowed_factors(crew))

    def first_step() -> Emitted:
        """From `made` to `y`."""
        if uses_mix:
            return asm.f16v4mix(y, made, shift)
        if is_centred:
            return asm.f32v2add(y, residue.broadcast, made)
        return source.times(y, residue if variant.precision is F16 else factor, made)

    def store() -> Emitted:
        if variant.result is variant.precision:
            return asm.st64step(y, first, result, 1)
        return asm.st32step(y.low, mzero, result, 1)

    if uses_mix:  # A `mix` gives the result of the one before it.
        source.complete(made, y)
        source.load(made) | first_step()
    source.complete(made, y)
    first_step()
    with asm.rpt(count):
        _scale_and_add(source, y, scale, bias)
        if variant.result is FP8:
            asm.f16v8tof8(y, a0_3)
        elif variant.result is not variant.precision:
            asm.f32v2tof16(y.low, y)
        if source.is_sum:
            store()
            source.complete(made, y)
            first_step()
        else:
            store() | first_step()


def _narrowed_factors(crew: Crew) -> list[passes.Step]:
    """Steps that make F16 values of the reciprocal root, which is in `factor`, and of the residue times that.

    The first factor saturates or loses bits at the ends of F16's range, and a second can make up for that.
    """
    asm, variant = crew.asm, crew.variant
    if variant.precision is not F16:
        return []
    first_factor = a0 if forms.is_centred(variant) else residue
    steps = [lambda: asm.f32tof16(first_factor, factor)]
    if forms.is_centred(variant):
        steps += [
            lambda: asm.uput(Csr.TAS, first_factor),
            lambda: asm.f32mul(residue, residue, factor),
            lambda: asm.f32tof16(residue, residue),
        ]
    if forms.has_two_factors(variant):
        steps += [
            lambda: asm.f16tof32(a1, first_factor),
            lambda: asm.f32div(factor, factor, a1),
            lambda: asm.f32tof16(factor, factor),
        ]
    return steps


def _scale_and_add(source: Source, y: Register, scale: Register, bias: Register) -> None:
    """All that follows the first step. Each instruction rides with the load for the next, and ends with the input's."""
    asm, variant = source.asm, source.crew.variant
    is_centred, is_half = forms.is_centred(variant), variant.precision is F16
    if is_centred and forms.has_two_factors(variant):
        source.times(y, factor, y)
    load = asm.ld64step(made, start, scale, 1)
    if is_centred and is_half:
        load | asm.f16v4add(y, residue.lower, y)
    elif is_centred or is_half:
        load | source.times(y, factor, y)
    if is_centred:
        asm.ld64step(made, start, bias, 1) | asm.emit(source.vector + "mul", y, y, made)
        source.load(made) | source.add(y, y, made)
    else:
        source.load(made) | asm.emit(source.vector + "mul", y, y, made)
