"""Elementwise operators in terms of others. Each is worked out inside one kernel, so no step is rounded to F16."""

import functools
import math

from ipubuild.ir.expression import Expression, apply, operand

_X, _Y = operand(0), operand(1)
_add, _subtract, _multiply, _less, _equal, _where = (
    functools.partial(apply, name) for name in ("add", "subtract", "multiply", "less", "equal", "where")
)
_ALL_WHOLE = 2.0**23
"""From here on F32 has only whole numbers, so a sum with it is rounded to one."""


def _round() -> Expression:
    shift = _where(_less(_X, 0), -_ALL_WHOLE, _ALL_WHOLE)
    return _where(_less(apply("abs", _X), _ALL_WHOLE), _subtract(_add(_X, shift), shift), _X)


def _is_whole(x: Expression) -> Expression:
    return _equal(apply("round", x), x)


def _power() -> Expression:
    """The logarithm makes NaN of a negative base, unless the exponent is whole."""
    base = _where(_equal(_X, 0), 1, _where(_is_whole(_Y), apply("abs", _X), _X))
    sign = _where(_less(_X, 0), _where(_is_whole(_multiply(_Y, 0.5)), 1, -1), 1)
    of_zero = _where(_less(_Y, 0), math.inf, _equal(_Y, 0))
    return _where(_equal(_X, 0), of_zero, _multiply(apply("exp", _multiply(_Y, apply("log", base))), sign))


SIGN = _subtract(_less(0, _X), _less(_X, 0))
ROUND = _round()
FLOOR = _subtract(ROUND, _less(_X, ROUND))
CEIL = _add(ROUND, _less(ROUND, _X))
POWER = _power()
EXPM1 = _multiply(apply("tanh", _multiply(_X, 0.5)), _add(apply("exp", _X), 1))
"""Nothing cancels in it near 0."""
LEAKY_RELU = _where(_less(_X, 0), _multiply(_X, _Y), _X)
ELU = _where(_less(_X, 0), _multiply(apply("expm1", apply("minimum", _X, 0)), _Y), _X)
HARD_SIGMOID = _multiply(apply("minimum", apply("maximum", _add(_X, 3), 0), 6), 1 / 6)
HARD_SWISH = _multiply(_X, HARD_SIGMOID)
