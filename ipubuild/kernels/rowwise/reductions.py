"""The sum, mean, maximum or minimum of each row. The chip's maximum and minimum pass over NaN."""

from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import F16, Variant
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.kernels.assembler.registers import a0, a1, azero, azeros
from ipubuild.kernels.rowwise import crews, passes
from ipubuild.kernels.rowwise.crews import Combiner, Crew
from ipubuild.kernels.rowwise.passes import Source, held, made, other, result, whole, x
from ipubuild.support.arrays import Ints

_WORDS = (*passes.ROW_WORDS, "width")


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    return crews.kernel(variant, _WORDS, passes.prepare, _reduce)


def descriptor(variant: Variant, rows: Any, width: Any, stride: Any) -> Ints:
    return crews.ordered(_WORDS, passes.row_words(variant, rows, width, stride) | {"width": passes.float_word(width)})


def extreme(source: Source, which: str) -> None:
    """Leave the row's `max` or `min` in `$a0`. An F16 one is in both halves."""
    crew, asm, is_half = source.crew, source.asm, source.crew.variant.precision is F16
    combiner = Combiner(source.vector + which, ("f16v2" if is_half else "f32") + which)
    # All ones are a quiet NaN, which stands for no element.
    source.begin(x, lambda: asm.not64(held, azeros))
    with asm.rpt(whole):
        source.load(x) | asm.emit(combiner.pairs, held, held, x)
    with passes.tail(crew):
        passes.load_padding(crew, made)
        asm.or64(x, x, made)
        asm.emit(combiner.pairs, held, held, x)
    asm.emit(combiner.singles, a0, held.low, held.high)
    crew.combine(combiner)
    if is_half:
        asm.swap16(a1, a0)
        asm.emit(combiner.singles, a0, a0, a1)


def _reduce(crew: Crew) -> None:
    asm, variant, source = crew.asm, crew.variant, Source.of_inputs(crew)
    if variant.operator in ("max", "min"):
        extreme(source, variant.operator)
    else:
        passes.total(source)
        if variant.operator == "mean":
            crew.load(a1, "width")
            asm.f32div(a0, a0, a1)
        if variant.precision is F16:
            asm.f32tof16(a0, a0)
    crew.load_address(result, 0) | asm.zero(a1)
    offset = asm.mul(other, crews.row, ROW_GRAIN * variant.size_bytes)
    if variant.precision is F16:
        offset | asm.sort4x16lo(a0, a0, azero)

    def store() -> None:
        asm.st64(x, result, other, 0)
        if variant.precision is not F16:
            asm.st64(azeros, result, other, 1)

    crew.store_once(store)
    passes.advance(crew)
