"""From an expression to the operations of one pass of its loop.

A pass handles one or two blocks. A block is the elements of one pair of registers: four in F16, or two in F32.
"""

import itertools
import math

import numpy as np

from ipubuild.ir import arithmetic
from ipubuild.ir.expression import CONSTANT, OPERAND, ROW, Expression
from ipubuild.ir.kernels import F16, F32, FP8, Variant
from ipubuild.kernels.elementwise.operations import (
    STORE,
    ZERO,
    Area,
    Operation,
    Part,
    Place,
    Step,
    Use,
    Value,
    constant_pair,
)
from ipubuild.support.arrays import ceil_div
from ipubuild.target.instructions.control import Csr
from ipubuild.target.precision import F16_LARGEST, MASKED

_ON_PAIRS = {"add": "add", "subtract": "sub", "multiply": "mul", "maximum": "max", "minimum": "min"}
_ON_REGISTERS = {"divide": "div", "sqrt": "sqrt", "exp": "exp", "log": "ln", "tanh": "tanh", "sigmoid": "sigm"}
_COMPARISONS = {"equal": "cmpeq", "less": "cmplt", "less_equal": "cmple"}
_FP8_IS_143 = 2
_CLEAR_ACCUMULATORS = 8
_CARRIED = Place(Area.STACK, 0)
"""What one pass leaves for the next."""


class Lowering:
    """What F16 and F32 arithmetic have in common."""

    precision = F32
    pair_prefix, register_prefix = "f32v2", "f32"

    def __init__(self, variant: Variant, elements: int) -> None:
        self.variant, self.elements = variant, elements
        self.primer: list[Step] = []
        """It runs once, before the first pass."""
        self.body: list[Step] = []
        self.controls: dict[Csr, int] = {}
        """What the control registers must hold."""
        self.blocks = range(ceil_div(elements * self.precision.size_bytes, 8))
        self._halves = [Part.LOW, Part.HIGH][: elements * self.precision.size_bytes // 4]
        self._numbers = itertools.count()
        self._known: dict[tuple[Expression, int], Value] = {}

    def value(self, expression: Expression, block: int) -> Value:
        if (expression, block) not in self._known:
            self._known[expression, block] = self.compute(expression, block)
        return self._known[expression, block]

    def compute(self, expression: Expression, block: int) -> Value:
        function = expression.function
        if function == CONSTANT:
            return self.constant(expression.number)
        if function in _COMPARISONS:
            return self.emit("and64", self._truth(expression, block), self.constant(1))
        if function == "where":
            condition, if_true, if_false = expression.arguments
            truth = self._truth(condition, block)
            return self.select(truth, self.value(if_true, block), self.value(if_false, block))
        arguments = [self.value(argument, block) for argument in expression.arguments]
        if function == "abs":
            return self.on_pairs("absmax", *arguments, *arguments)
        if function in _ON_PAIRS:
            return self.on_pairs(_ON_PAIRS[function], *arguments)
        return self.on_registers(_ON_REGISTERS[function], *arguments)

    def _truth(self, condition: Expression, block: int) -> Value:
        """All ones in the lanes where the condition holds."""
        if condition.function in _COMPARISONS:
            sides = [self.value(side, block) for side in condition.arguments]
            return self.on_pairs(_COMPARISONS[condition.function], *sides)
        return self.on_pairs("cmpne", self.value(condition, block), ZERO)

    def select(self, truth: Value, if_true: Value, if_false: Value) -> Value:
        """By bits, so that nothing of the value that is not chosen reaches the result."""
        if if_false == ZERO:
            return self.emit("and64", if_true, truth)
        others = self.emit("andc64", if_false, truth)
        return others if if_true == ZERO else self.emit("or64", self.emit("and64", if_true, truth), others)

    def constant(self, *lanes: float) -> Value:
        with np.errstate(over="ignore"):
            return constant_pair(self.precision, *np.array(lanes, np.float32).tolist())

    def emit(
        self, mnemonic: str, *sources: Value | Use, part: Part = Part.PAIR, immediates: tuple[int, ...] = ()
    ) -> int:
        target = next(self._numbers)
        uses = tuple(source if isinstance(source, Use) else Use(source) for source in sources)
        self.body.append((Operation(mnemonic, Use(target, part), uses, immediates=immediates),))
        return target

    def on_pairs(self, suffix: str, *sources: Value | Use) -> Value:
        return self.emit(self.pair_prefix + suffix, *sources)

    def on_registers(self, suffix: str, *sources: Value) -> Value:
        """For the instructions that take half a pair at a time."""
        target = next(self._numbers)
        mnemonic = self.register_prefix + suffix
        uses = {half: tuple(Use(source, half) for source in sources) for half in self._halves}
        self.body.append(tuple(Operation(mnemonic, Use(target, half), uses[half]) for half in self._halves))
        return target

    def store(self, place: Place, value: Value) -> None:
        self.body.append((Operation(STORE, None, (Use(value),), place),))

    def input(self, leaf: Expression, block: int) -> Place:
        return self._place(1 + int(leaf.number), self.variant.precision.size_bytes, block)

    def result(self, block: int) -> Place:
        return self._place(0, self.variant.result.size_bytes, block)

    def _place(self, operand: int, element_bytes: int, block: int) -> Place:
        if element_bytes == 1:  # A block of FP8 can be less than a word, so one access takes the whole pass.
            return Place(Area.OPERAND, operand, self.elements)
        return Place(Area.OPERAND, operand, self.elements // len(self.blocks) * element_bytes, block)

    def scale_fp8_casts(self, exponent: int) -> None:
        self.controls |= {Csr.FP_NFMT: _FP8_IS_143, Csr.FP_SCL: exponent % 64}

    def store_as_fp8(self, *halves: Value) -> None:
        """From one or two pairs of F16."""
        self.store(self.result(0), self.emit("f16v8tof8", *map(Use, halves, (Part.QUAD, Part.QUAD_END))))


class InF32(Lowering):
    def lower(self) -> None:
        variant = self.variant
        if FP8 in (variant.precision, variant.result):
            self.scale_fp8_casts(0)  # FP8 passes through F16, whose range is too small, so the scaling is in F32.
        narrowed = []
        for block in self.blocks:
            result = self.value(variant.expression, block)
            if variant.result is FP8:
                narrowed.append(self._to_f16(self.on_pairs("mul", result, self.constant(2.0**-variant.scale))))
            else:
                self.store(self.result(block), result if variant.result is F32 else self._to_f16(result))
        if narrowed:
            self.store_as_fp8(self.emit("sort4x32lo", *narrowed))

    def compute(self, expression: Expression, block: int) -> Value:
        match expression:
            case Expression(leaf) if leaf in (OPERAND, ROW):
                return self._widened(expression, block)
            case Expression(function, arguments) if function in arithmetic.F32_FORMULAS:
                return self._formula(arithmetic.F32_FORMULAS[function], self.value(arguments[0], block), block)
            case Expression("clamp", (x, bound)):
                return self.on_pairs("clamp", self.value(x, block), self.constant(-bound.number, bound.number))
            case Expression("divide", (x, Expression("constant", _, divisor))) if _has_exact_inverse(divisor):
                return self.on_pairs("mul", self.value(x, block), self.constant(1 / divisor))
            case Expression("mask", arguments):
                scores, mask = (self.value(argument, block) for argument in arguments)
                kept = self.emit("and64", scores, self.on_pairs("cmpgt", mask, self.constant(MASKED)))
                return self.on_pairs("add", kept, mask)
        return super().compute(expression, block)

    def _formula(self, formula: Expression, argument: Value, block: int) -> Value:
        outer, self._known = self._known, {(Expression(OPERAND), block): argument}
        result = self.value(formula, block)
        self._known = outer
        return result

    def _widened(self, leaf: Expression, block: int) -> Value:
        place = self.input(leaf, block)
        if self.variant.precision is F32:
            return place
        if self.variant.precision is F16:
            return self.emit("f16v2tof32", Use(place, Part.LOW))
        halves = self.emit("f8v4tof16", Use(place, Part.LOW))
        codes = self.emit("f16v2tof32", Use(halves, self._halves[block]))
        return self.on_pairs("mul", codes, self.constant(2.0**self.variant.scale))

    def _to_f16(self, value: Value) -> Value:
        # The cast saturates a finite value, but would make NaN of an infinite one.
        finite = self.on_pairs("clamp", value, self.constant(-F16_LARGEST, F16_LARGEST))
        return self.emit("f32v2tof16", finite, part=Part.LOW)


def _has_exact_inverse(number: float) -> bool:
    fraction, exponent = math.frexp(number)
    return abs(fraction) == 0.5 and abs(exponent) < 126


class InF16(Lowering):
    precision = F16
    pair_prefix, register_prefix = "f16v4", "f16v2"

    def lower(self) -> None:
        variant = self.variant
        self._halves_in_cast = variant.result is FP8 and variant.expression.function == "gelu"
        if gelu := next((part for part in variant.expression.walk() if part.function == "gelu"), None):
            self._prime_gelu(*gelu.arguments)
        results = [self.value(variant.expression, block) for block in self.blocks]
        if variant.result is FP8:
            self.scale_fp8_casts(-variant.scale - self._halves_in_cast)
            self.store_as_fp8(*results)
        else:
            self.store(self.result(0), *results)

    def compute(self, expression: Expression, block: int) -> Value:
        match expression:
            case Expression(leaf) if leaf in (OPERAND, ROW) and self.variant.precision is FP8:
                self.scale_fp8_casts(self.variant.scale)
                return self.emit("f8v4tof16", Use(self.input(expression, block), Part.LOW))
            case Expression(leaf) if leaf in (OPERAND, ROW):
                return self.input(expression, block)
            case Expression("mask", arguments):
                scores, mask = (self.value(argument, block) for argument in arguments)
                kept = self.emit("and64", scores, self.on_pairs("cmpgt", mask, self.constant(MASKED)))
                return self.on_pairs("add", kept, self._clamp(mask, -F16_LARGEST, F16_LARGEST))
            case Expression("gelu", (argument,)):
                return self._gelu(argument, block)
            case _ if x := arithmetic.silu_argument(expression):
                return self._silu(self.value(x, block))
            case _ if arithmetic.is_sum_of_products(expression):
                return self._sum_of_products(expression, block)
            case _ if len(terms := arithmetic.terms(expression)) > 2:
                return self._sum([self.value(term, block) for term in terms])
        return super().compute(expression, block)

    def _clamp(self, value: Value, low: float, high: float) -> Value:
        return self.on_pairs("clamp", value, Use(self.constant(low, high), Part.LOW))

    def _mix(self, factors: tuple[float, float], first: Value, second: Value) -> Value:
        """Puts a weighted sum in the accumulators, and gives what was there before."""
        self.controls[Csr.TAS] = constant_pair(F16, *factors).which % 2**32
        return self.on_pairs("mix", first, second)

    def _sum(self, terms: list[Value]) -> Value:
        first, second, *others = terms
        self._mix((1, 1), first, second)
        self.body += [(Operation("f16v4acc", None, (Use(term),)),) for term in others]
        return self.on_pairs("gacc")

    def _sum_of_products(self, expression: Expression, block: int) -> Value:
        """`cmac` adds the products of neighbouring lanes in F32, so the factors are interleaved first."""
        (a, b), (c, d) = ([self.value(x, block) for x in product.arguments] for product in expression.arguments)
        if expression.function == "subtract":
            c = self.on_pairs("sub", ZERO, c)
        self.controls[Csr.FP_CLR] = _CLEAR_ACCUMULATORS
        sums = []
        for half in self._halves:
            factors = self._interleaved(a, c, half), self._interleaved(b, d, half)
            self.body.append((Operation("f16v4cmac", None, factors),))
            # It reads two sums, and shifts zeros in behind them.
            sums.append(self.emit("f16v2gina", Use(ZERO, Part.LOW), part=Part.LOW, immediates=(0,)))
        return self.emit("sort4x32lo", *sums) if len(sums) > 1 else sums[0]

    def _interleaved(self, first: Value, second: Value, half: Part) -> Use:
        target, sources = next(self._numbers), (Use(first, half), Use(second, half))
        low = Operation("sort4x16lo", Use(target, Part.LOW), sources)
        high = Operation("sort4x16hi", Use(target, Part.HIGH), sources)
        self.body.append((high, low) if half is Part.LOW else (low, high))
        return Use(target)

    def _prime_gelu(self, argument: Expression) -> None:
        """A `mix` gives the result of the one before it, so each block's cubic is started a block early."""
        self.store(_CARRIED, self.value(argument, 0))
        self._start_cubic(self.value(argument, 0))
        self.primer, self.body, self._known = self.body, [], {}

    def _gelu(self, argument: Expression, block: int) -> Value:
        x, following = self.value(argument, block) if block else _CARRIED, self.value(argument, block + 1)
        cubic = self._start_cubic(following)
        if block > 0:
            self.store(_CARRIED, following)
        twice_the_share = self.on_pairs("add", self.on_registers("tanh", cubic), self.constant(1))
        if block < self.blocks[-1]:
            self.value(argument, block + 2)  # Now, while there are registers for its loads.
        if not self._halves_in_cast:
            x = self.on_pairs("mul", x, self.constant(0.5))
        result = self.on_pairs("mul", twice_the_share, x)
        if len(self.blocks) == 1:
            self.store(_CARRIED, following)
        return result

    def _start_cubic(self, x: Value) -> Value:
        # The cube saturates above 40, where tanh has long been 1.
        cube = self.on_pairs("mul", self.on_pairs("mul", x, x), x)
        return self._mix((arithmetic.GELU_LINEAR, arithmetic.GELU_CUBIC), x, cube)

    def _silu(self, x: Value) -> Value:
        """sigmoid(x) is exp(min(x, 0)) * (1 + tanh(|x| / 2)) / 2, in which nothing cancels."""
        half = self.on_pairs("mul", x, self.constant(0.5))
        tanh = self.on_registers("tanh", self.on_pairs("absmax", half, half))
        without_tail = self.on_pairs("mul", self.on_pairs("add", tanh, self.constant(1)), half)
        # The bound is just below zero, since exp of zero is quicker and would make the time depend on the data.
        tail = self.on_registers("exp", self._clamp(x, -F16_LARGEST, -(2.0**-24)))
        return self.on_pairs("mul", without_tail, tail)


def lower(variant: Variant, elements: int) -> Lowering:
    lowering = (InF16 if arithmetic.computes_in_f16(variant) else InF32)(variant, elements)
    lowering.lower()
    return lowering
