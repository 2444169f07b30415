"""What the elementwise kernels compute. The table is the simulator's own, apart from the operators' F32 meanings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir import arithmetic
from ipubuild.ir.calls import Calls
from ipubuild.ir.expression import CONSTANT, ROW, Expression
from ipubuild.ir.kernels import F16, F32, FP8, Variant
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


def evaluate(sram: Sram, expression: Expression, inputs: Sequence[Array], *, in_f16: bool = False) -> Array:
    """`in_f16` follows the F16 instructions where they differ from F32: on infinities, and in the two activations."""

    @functools.cache
    def value(part: Expression) -> Array:
        if not part.arguments:
            return np.asarray(part.number, np.float32) if part.function == CONSTANT else inputs[int(part.number)]
        if in_f16 and part.function == "gelu":
            return _look_up(sram, _gelu_table(), value(*part.arguments))
        if in_f16 and (argument := arithmetic.silu_argument(part)):
            return _look_up(sram, _silu_table(), value(argument))
        arguments = [value(argument) for argument in part.arguments]
        if in_f16 and part.function in arithmetic.HALF_ARITHMETIC:
            return np.asarray(PRIMITIVES[part.function](*_as_half_operands(part.function, arguments)), np.float32)
        result = np.asarray(PRIMITIVES[part.function](*arguments), np.float32)
        used = sum(source != 0 for source in inputs) if part.function in _POLES else None
        sram.count_infinities(result if used is None else np.where(used, result, 0), *arguments)
        return result

    return value(expression)


def _as_half_operands(function: str, arguments: list[Array]) -> list[Array]:
    """F16 arithmetic takes an infinity as NaN, so the kernel bounds a mask first."""
    if function == "mask":
        scores, mask = arguments
        arguments = [scores, np.clip(mask, -F16_LARGEST, F16_LARGEST)]
    return [np.where(infinite, np.nan, x) if (infinite := np.isinf(x)).any() else x for x in arguments]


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
    if not (np.abs(values) > F16_LARGEST).any():
        return values
    finite = np.isfinite(values)
    sram.overflows += int((finite & (np.abs(values) >= _HALF_OVERFLOW)).sum())
    return np.where(finite | (not keeps_infinity), np.clip(values, -F16_LARGEST, F16_LARGEST), values)


@compiled
def _through_f16(values: Array, per_unit: np.float32, in_f16: bool) -> Array:
    """What the cast to FP8 is given, once scaled. A kernel in F32 scales before it narrows, and one in F16 after."""
    result, largest = np.empty_like(values), np.float32(F16_LARGEST)
    for index in range(len(values)):
        value = values[index] if in_f16 else values[index] * per_unit
        if abs(value) > largest:
            value = np.float32(np.nan) if in_f16 and np.isinf(value) else np.copysign(largest, value)
        result[index] = round_to_half(value) * per_unit if in_f16 else round_to_half(value)
    return result


def _compute(sram: Sram, variant: Variant, at: Ints, count: Ints | int, inputs: Sequence[Array], shape: Any) -> None:
    in_f16 = arithmetic.computes_in_f16(variant)
    values = np.broadcast_to(evaluate(sram, variant.expression, inputs, in_f16=in_f16), shape)
    if variant.result is FP8:
        flattened = np.require(values, np.float32, ("C", "W")).reshape(-1)
        values = _through_f16(flattened, np.float32(2.0**-variant.scale), in_f16)
    elif variant.result is not F32:
        values = _saturated(sram, values, keeps_infinity=in_f16)
    sram.store(at[:, 0], count, variant.result, values)


def flat(sram: Sram, calls: Calls, at: Ints) -> None:
    count, variant = calls.arguments[:, 0], calls.variant
    inputs = [sram.load(position, count, variant.precision, variant.scale) for position in at.T[1:]]
    _compute(sram, variant, at, count, inputs, count.sum())


def with_rows(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
    _compute(sram, variant, at, rows * width, _inputs(sram, variant, at, rows, width), (len(at), rows, width))


def matrices(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> Array:
    """The value of the variant's expression in F32, by call, row and column."""
    inputs = _inputs(sram, variant, at, rows, width)
    return np.broadcast_to(evaluate(sram, variant.expression, inputs), (len(at), rows, width))


def _inputs(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> list[Array]:
    """They follow the call's result."""
    inputs = []
    for leaf, position in zip(variant.expression.inputs, at.T[1:], strict=False):
        count = 1 if leaf.function == ROW else rows
        inputs.append(sram.load(position, count * width, variant.precision).reshape(-1, count, width))
    return inputs
