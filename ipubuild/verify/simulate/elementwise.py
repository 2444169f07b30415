"""What the elementwise kernels compute. The table is the simulator's own, apart from the operators' F32 meanings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir import arithmetic
from ipubuild.ir.calls import Calls
from ipubuild.ir.expression import CONSTANT, ROW, Expression
from ipubuild.ir.kernels import F16, FP8, Variant
from ipubuild.support.arrays import Array, Ints
from ipubuild.target.precision import F16_LARGEST, MASKED
from ipubuild.verify.simulate.numbers import code_values, encoded, round_to_half
from ipubuild.verify.simulate.sram import Sram

_HALF_OVERFLOW = 65520


def _flushed(x: Array) -> Array:
    """The chip's F32 has no subnormal numbers."""
    return np.asarray(x * (np.abs(x) >= np.finfo(np.float32).tiny))


def _rounded_correctly(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """numpy's own F32 functions can be a few units in the last place off."""
    return lambda x: _flushed(function(x.astype(np.float64)))


def _by_formula(formula: Expression) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        values: dict[Expression, Array] = {}
        for part in parts:
            if part.arguments:
                value = _FORMULA_STEPS[part.function](*(values[argument] for argument in part.arguments))
            else:
                value = part.number if part.function == CONSTANT else x
            values[part] = np.asarray(value, np.float32)
        return values[formula]

    parts = list(dict.fromkeys(formula.walk()))
    return function


PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: _flushed(a * b),
    "divide": lambda a, b: _flushed(a / b),
    # Of a number and NaN, the chip takes the number.
    "maximum": np.fmax,
    "minimum": np.fmin,
    "equal": lambda a, b: a == b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "mask": lambda scores, mask: np.where(mask <= MASKED, mask, scores + mask),
    "abs": np.fabs,
    "sqrt": np.sqrt,
    "exp": _rounded_correctly(np.exp),
    "log": _rounded_correctly(np.log),
    "tanh": _rounded_correctly(np.tanh),
    "sigmoid": _rounded_correctly(lambda x: 1 / (1 + np.exp(-x))),
    **{name: _by_formula(formula) for name, formula in arithmetic.F32_FORMULAS.items()},
}
_FORMULA_STEPS = PRIMITIVES | {"clamp": lambda x, bound: np.clip(x, -bound, bound)}
_POLES = frozenset({"divide", "log"})
"""They make infinities of zeros. Where every input is zero, as in padding, that is no overflow."""


def _evaluate(sram: Sram, expression: Expression, inputs: Sequence[Array], *, in_f16: bool) -> Array:
    """`in_f16` follows the F16 instructions where they differ from F32: on infinities, and in the two activations."""
    return _Evaluation(sram, inputs, in_f16, {}).value(expression)


class _Evaluation(NamedTuple):
    """A recursive closure in its place would keep all these arrays until the garbage collector's next, rare, pass."""

    sram: Sram
    inputs: Sequence[Array]
    in_f16: bool
    known: dict[Expression, Array]

    def value(self, part: Expression) -> Array:
        if part not in self.known:
            self.known[part] = self._computed(part)
        return self.known[part]

    def _computed(self, part: Expression) -> Array:
        sram, inputs, in_f16, _ = self
        if not part.arguments:
            return np.asarray(part.number, np.float32) if part.function == CONSTANT else inputs[int(part.number)]
        if in_f16 and part.function == "gelu":
            return _look_up(sram, _gelu_table(), self.value(*part.arguments))
        if in_f16 and (argument := arithmetic.silu_argument(part)):
            return _look_up(sram, _silu_table(), self.value(argument))
        arguments = [self.value(argument) for argument in part.arguments]
        if in_f16 and part.function in arithmetic.HALF_ARITHMETIC:
            return np.asarray(PRIMITIVES[part.function](*_as_half_operands(part.function, arguments)), np.float32)
        result = np.asarray(PRIMITIVES[part.function](*arguments), np.float32)
        used = sum(source != 0 for source in inputs) if part.function in _POLES else None
        sram.count_infinities(result if used is None else np.where(used, result, 0), *arguments)
        return result


def _as_half_operands(function: str, arguments: list[Array]) -> list[Array]:
    """F16 arithmetic takes an infinity as NaN, so the kernel bounds a mask first."""
    if function == "mask":
        scores, mask = arguments
        arguments = [scores, np.clip(mask, -F16_LARGEST, F16_LARGEST)]
    return [np.where(np.isinf(x), np.nan, x) if _exceeds_f16(x.ravel()) else x for x in arguments]


@compiled
def _exceeds_f16(values: Array) -> bool:
    count = 0
    for index in range(len(values)):
        count += abs(values[index]) > np.float32(F16_LARGEST)
    return count > 0


def _half(x: Array) -> Array:
    """The result of an F16 instruction, in F64."""
    return np.clip(x, -F16_LARGEST, F16_LARGEST).astype(np.float32).astype(np.float16).astype(np.float64)


def _every_half() -> Array:
    x = code_values(F16).astype(np.float64)
    return np.where(np.isinf(x), np.nan, x)


@functools.cache
def _gelu_table() -> Array:
    x, (linear, cubic) = _every_half(), _half(np.array([arithmetic.GELU_LINEAR, arithmetic.GELU_CUBIC]))
    tanh = _half(np.tanh(_half(linear * x + cubic * _half(_half(x * x) * x))))
    return _half(_half(tanh + 1) * _half(x / 2)).astype(np.float32)


@functools.cache
def _silu_table() -> Array:
    x = _every_half()
    without_tail = _half(_half(_half(np.tanh(abs(_half(x / 2)))) + 1) * _half(x / 2))
    return _half(without_tail * _half(np.exp(np.minimum(x, 0)))).astype(np.float32)


def _look_up(sram: Sram, table: Array, arguments: Array) -> Array:
    """A function of the arguments once they are rounded to F16."""
    codes, _ = encoded(_saturated(sram, arguments, keeps_infinity=True), F16, 0)
    return np.asarray(table[codes])


def _saturated(sram: Sram, values: Array, *, keeps_infinity: bool) -> Array:
    """Bounded to F16's range. The finite values that were too large count as overflows."""
    if not _exceeds_f16(values.ravel()):
        return values
    finite = np.isfinite(values)
    sram.overflows += int((finite & (np.abs(values) >= _HALF_OVERFLOW)).sum())
    return np.where(finite | (not keeps_infinity), np.clip(values, -F16_LARGEST, F16_LARGEST), values)


@compiled
def _through_f16(values: Array, before: np.float32, after: np.float32, infinity: np.float32) -> None:
    """Scale, narrow to F16 and scale again, in place. An infinity narrows to `infinity`, with its sign."""
    for index in range(len(values)):
        value = values[index] * before
        bound = infinity if abs(value) == np.float32(np.inf) else np.float32(F16_LARGEST)
        values[index] = round_to_half(np.copysign(bound, value) if abs(value) > F16_LARGEST else value) * after


def _compute(sram: Sram, variant: Variant, at: Ints, count: Ints | int, inputs: Sequence[Array], shape: Any) -> None:
    in_f16 = arithmetic.computes_in_f16(variant)
    values = _evaluate(sram, variant.expression, inputs, in_f16=in_f16)
    values = (values if values.shape == shape else np.full(shape, values)).ravel()
    per_unit, one = np.float32(2.0**-variant.scale), np.float32(1)
    if variant.result is FP8 and in_f16:
        _through_f16(values, one, per_unit, np.float32(np.nan))
    elif variant.result is FP8:
        _through_f16(values, per_unit, one, np.float32(F16_LARGEST))
    elif variant.result is F16:
        values = _saturated(sram, values, keeps_infinity=in_f16)
    sram.store(at[:, 0], count, variant.result, values)


def flat(sram: Sram, calls: Calls, at: Ints) -> None:
    count, variant = calls.arguments[:, 0], calls.variant
    inputs = [sram.load(position, count, variant.precision, variant.scale) for position in at.T[1:]]
    _compute(sram, variant, at, count, inputs, (count.sum(),))


def with_rows(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
    inputs = []
    for leaf, position in zip(variant.expression.inputs, at.T[1:], strict=True):
        count = 1 if leaf.function == ROW else rows
        inputs.append(sram.load(position, count * width, variant.precision).reshape(-1, count, width))
    _compute(sram, variant, at, rows * width, inputs, (len(at), rows, width))
