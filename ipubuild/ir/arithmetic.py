"""How an elementwise kernel works out its expression, as far as that shows in the result.

This is part of the kernels' contract. The code is generated from it, and the simulator follows it.

An expression is evaluated in F32 and rounded when it is stored. F16 instructions serve wherever they give that same
result. These cases differ from plain F32:
- GELU in F16 rounds at each step. It is within 0.0007 plus 0.2% of the tanh form, for every finite F16.
- `x * sigmoid(x)` in F16 rounds at each step. It is within 0.0000006 plus 0.2%, so its negative tail is kept.
- `sin` and `cos` are within 0.0000002 up to 400,000 radians. Larger angles lose accuracy, but stay from -1 to 1.
- An FP8 result is rounded to F16 first. A result that is too large for F16 saturates at 65,504.
- An infinite F16 input gives NaN in F16 arithmetic and in a cast to FP8. Selections keep it, and a mask takes it as
  -65,504.
- `maximum` or `minimum` of a number and NaN is the number.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ipubuild.ir.expression import CONSTANT, Expression, apply, constant, operand
from ipubuild.ir.kernels import F16, F32, FP8, UNCHANGED, Variant
from ipubuild.target.precision import F16_LARGEST

COMPARISONS = ("equal", "less", "less_equal")
HALF_ARITHMETIC = ("add", "subtract", "multiply", "mask", "tanh")
"""One F16 instruction does each of these and rounds correctly. Like all F16 arithmetic, it makes NaN of infinity."""

GELU_LINEAR = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
"""GELU(x) is x / 2 * (1 + tanh(GELU_LINEAR * x + GELU_CUBIC * x^3))."""

_FP8_SCALES_WITHIN_F16 = range(-12, 8)
"""At these scales, F16 is finer than FP8, and holds twice its largest value."""
_EXTREMES = ("maximum", "minimum")


@functools.lru_cache(maxsize=1024)
def computes_in_f16(variant: Variant) -> bool:
    """Whether it uses F16 instructions, four lanes at a time. Otherwise it widens every input to F32.

    Either way the result is the F32 one, rounded when it is stored. There are two exceptions, which round at each
    step: GELU, and `x * sigmoid(x)`.
    """
    expression = variant.expression
    if F32 in (variant.precision, variant.result) or not expression.inputs:
        return False
    if variant.precision is FP8:
        return expression == UNCHANGED and variant.result is F16
    if variant.result is FP8 and variant.scale not in _FP8_SCALES_WITHIN_F16:
        return _is_exact(expression)
    return _rounds_once(expression) or _is_accumulated(expression) or _is_activation(expression)


def silu_argument(expression: Expression) -> Expression | None:
    """The `x` of `x * sigmoid(x)`."""
    if expression.function == "multiply":
        for x, other in (expression.arguments, expression.arguments[::-1]):
            if other == apply("sigmoid", x):
                return x
    return None


def terms(expression: Expression) -> list[Expression]:
    """What a chain of additions adds up, in that order."""
    if expression.function != "add":
        return [expression]
    first, second = expression.arguments
    return [*terms(second), first] if second.function == "add" else [*terms(first), second]


def is_sum_of_products(expression: Expression) -> bool:
    """Whether it is `a * b + c * d` or `a * b - c * d`."""
    return expression.function in ("add", "subtract") and all(
        product.function == "multiply" and all(map(_is_exact, product.arguments)) for product in expression.arguments
    )


def _is_exact(expression: Expression) -> bool:
    """Whether F16 holds every value that it can have."""
    if expression.function == CONSTANT:
        return abs(expression.number) <= F16_LARGEST and float(np.float16(expression.number)) == expression.number
    selects = not expression.arguments or expression.function in (*_EXTREMES, *COMPARISONS, "where", "abs")
    return selects and all(map(_is_exact, expression.arguments))


def _rounds_once(expression: Expression) -> bool:
    """Rounding keeps order, so a choice among rounded values is the rounded choice."""
    match expression:
        case Expression("where", (condition, *choices)):
            return _is_exact(condition) and all(map(_rounds_once, choices))
        case Expression(function, arguments) if function in (*_EXTREMES, "abs"):
            return all(map(_rounds_once, arguments))
        case Expression(function, arguments) if function in HALF_ARITHMETIC:
            return all(map(_is_exact, arguments))
    return _is_exact(expression)


def _is_accumulated(expression: Expression) -> bool:
    """A sum that the F32 accumulators can form, with any bounds on it, such as a ReLU."""
    if expression.function in _EXTREMES:
        first, second = expression.arguments
        return _is_accumulated(first) and _is_exact(second)
    return is_sum_of_products(expression) or all(map(_is_exact, terms(expression)))


def _activation_argument(expression: Expression) -> Expression | None:
    return expression.arguments[0] if expression.function == "gelu" else silu_argument(expression)


def _is_activation(expression: Expression) -> bool:
    """GELU or `x * sigmoid(x)`, either after a bias or before a gate."""
    if argument := _activation_argument(expression):
        return _rounds_once(argument)
    if expression.function != "multiply":
        return False
    return any(
        (argument := _activation_argument(activation)) and _is_exact(argument) and _is_exact(gate)
        for activation, gate in (expression.arguments, expression.arguments[::-1])
    )


_X = operand(0)
_add, _subtract, _multiply = (functools.partial(apply, name) for name in ("add", "subtract", "multiply"))

# Our own minimax fits. The first is of (sin(x) - x) / x^3 up to 1.68, and the second of atanh(erf(x)) / x up to 4.
_SINE = (-0.166666543, 0.00833293043, -0.000197997215, 2.58426577e-06)
_ERF = (1.12837927, 0.102769056, -0.000191831342, -0.000619784253, 8.76371939e-05, -5.66845655e-06, 1.41851267e-07)

_SHORT_PARTS_OF_PI = (25 / 2**3, 17 / 2**10, -37 / 2**22)
"""Each has at most six bits, so its product with a count of half turns is exact up to 400,000 radians."""
_PARTS_OF_PI = (*_SHORT_PARTS_OF_PI, math.pi - sum(_SHORT_PARTS_OF_PI))


def _polynomial_in_square(x: Expression, coefficients: Sequence[float]) -> Expression:
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _add(_multiply(total, _multiply(x, x)), coefficient)
    return total


def _nearest_whole(x: Expression) -> Expression:
    return _subtract(_add(x, 1.5 * 2**23), 1.5 * 2**23)


def _sine(*, shifted: bool) -> Expression:
    """sin(x), or sin(x + pi / 2) if `shifted`, from the angle's distance to the nearest zero of that function."""
    half_turns = _multiply(_X, 1 / math.pi)
    whole = _nearest_whole(_add(half_turns, 0.5) if shifted else half_turns)
    rest = _X
    for part in _PARTS_OF_PI:
        rest = _subtract(rest, _multiply(_subtract(whole, 0.5) if shifted else whole, part))
    # Larger angles lose accuracy, but the bound keeps their results from -1 to 1.
    rest = apply("clamp", rest, 1.68)
    turns = _multiply(whole, 0.5)
    sign = _subtract(1, _multiply(apply("abs", _subtract(turns, _nearest_whole(turns))), 4))
    cubic_and_on = _multiply(_multiply(_polynomial_in_square(rest, _SINE), _multiply(rest, rest)), rest)
    return _multiply(apply("clamp", _add(rest, cubic_and_on), 1), sign)


def _log1p() -> Expression:
    """The logarithm of the rounded sum, corrected by what the rounding lost."""
    rounded = _add(_X, 1)
    correction = apply("divide", _subtract(_X, _subtract(rounded, 1)), rounded)
    # The correction is NaN at both poles, and the chip's maximum then takes the other operand.
    return _add(apply("log", rounded), apply("maximum", correction, -1))


def _erf() -> Expression:
    bounded = apply("clamp", _X, 4)
    return apply("tanh", _multiply(bounded, _polynomial_in_square(bounded, _ERF)))


def _gelu() -> Expression:
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which stays accurate where u is very negative."""
    return _multiply(_X, apply("sigmoid", _multiply(_X, _polynomial_in_square(_X, (2 * GELU_LINEAR, 2 * GELU_CUBIC)))))


F32_FORMULAS = {
    "sin": _sine(shifted=False),
    "cos": _sine(shifted=True),
    "log1p": _log1p(),
    "erf": _erf(),
    "gelu": _gelu(),
}
"""The primitives that the chip has no instruction for. `clamp(x, c)` keeps `x` from `-c` to `c`, and keeps NaN."""
