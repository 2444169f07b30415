"""The operators that the chip computes: each one's family, its operands, and its meaning in F32.

The family says which of the planner's generators plans it. docs/operators.md shows how to add one.
"""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir import formulas
from ipubuild.ir.expression import Expression, apply, operand
from ipubuild.ir.graph import Attributes
from ipubuild.support.arrays import Array
from ipubuild.target.precision import MASKED


class Family(enum.StrEnum):
    MATMUL = "matmul"
    ATTENTION = "attention"
    ROWWISE = "rowwise"
    """Takes statistics of each row along the last axis. Operands after the first are vectors as long as a row."""
    ELEMENTWISE = "elementwise"
    """Its operands broadcast, and any of them may be a scalar node."""


class Operator(NamedTuple):
    family: Family
    operand_count: int
    meaning: Callable[..., Any]
    """On F32 arrays. A norm's epsilon follows its operands."""
    formula: Expression | None = None
    """For an elementwise operator that is made of others. One without is a primitive, which kernels know."""
    reduces: bool = False
    """Whether a rowwise operator gives one number for each row, along an axis of length 1."""
    normalizes: bool = False
    """Whether a rowwise operator is a norm. It has an epsilon, and several tiles can share one of its rows."""


def _softmax(x: Array) -> Any:
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _masked(scores: Array, mask: Array) -> Any:
    return np.where(mask > MASKED, scores + mask, mask)


def _attention(query: Array, key: Array, value: Array, mask: Array | None = None, *, head_width: int = 0) -> Array:
    result = np.empty((*query.shape[:-1], value.shape[-1]), np.float32)
    for head in np.ndindex(query.shape[:-2]):
        scores = query[head] @ key[head].T
        if mask is not None:
            scores = _masked(scores, np.broadcast_to(mask, (*query.shape[:-2], *scores.shape))[head])
        result[head] = _softmax(scores / math.sqrt(head_width or query.shape[-1])) @ value[head]
    return result


def _layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + epsilon) * scale + bias


def _rms_norm(x: Array, scale: Array, epsilon: float) -> Any:
    return x / np.sqrt((x**2).mean(axis=-1, keepdims=True) + epsilon) * scale


def _gelu(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _reduction(function: Callable[..., Any]) -> Operator:
    return Operator(Family.ROWWISE, 1, lambda x: function(x, axis=-1, keepdims=True), reduces=True)


def _elementwise(operand_count: int, meaning: Callable[..., Any], formula: Expression | None = None) -> Operator:
    return Operator(Family.ELEMENTWISE, operand_count, meaning, formula)


X = operand(0)
_SOFTPLUS = apply("add", apply("relu", X), apply("log1p", apply("exp", apply("subtract", 0, apply("abs", X)))))
"""Its exponential is at most 1, so nothing overflows, and neither tail cancels."""

OPERATORS: dict[str, Operator] = {
    "gemm": Operator(Family.MATMUL, 2, np.matmul),
    "attention": Operator(Family.ATTENTION, 3, _attention),
    "layer_norm": Operator(Family.ROWWISE, 3, _layer_norm, normalizes=True),
    "rms_norm": Operator(Family.ROWWISE, 2, _rms_norm, normalizes=True),
    "softmax": Operator(Family.ROWWISE, 1, _softmax),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "max": _reduction(np.max),
    "min": _reduction(np.min),
    "cast": _elementwise(1, np.positive, X),
    "copy": _elementwise(1, np.positive, X),
    "add": _elementwise(2, np.add),
    "subtract": _elementwise(2, np.subtract),
    "multiply": _elementwise(2, np.multiply),
    "divide": _elementwise(2, np.divide),
    "maximum": _elementwise(2, np.maximum),
    "minimum": _elementwise(2, np.minimum),
    # On the chip, true is 1 and false is 0.
    "equal": _elementwise(2, np.equal),
    "less": _elementwise(2, np.less),
    "less_equal": _elementwise(2, np.less_equal),
    "where": _elementwise(3, np.where),
    "mask": _elementwise(2, _masked),
    "abs": _elementwise(1, np.abs),
    "sqrt": _elementwise(1, np.sqrt),
    "exp": _elementwise(1, np.exp),
    "log": _elementwise(1, np.log),
    "log1p": _elementwise(1, np.log1p),
    "sin": _elementwise(1, np.sin),
    "cos": _elementwise(1, np.cos),
    "tanh": _elementwise(1, np.tanh),
    "sigmoid": _elementwise(1, lambda x: np.exp(-np.logaddexp(0, -x))),
    "erf": _elementwise(1, np.vectorize(math.erf, otypes=[np.float32])),
    "gelu": _elementwise(1, _gelu),
    "relu": _elementwise(1, lambda x: np.maximum(x, 0), apply("maximum", X, 0)),
    "softplus": _elementwise(1, lambda x: np.logaddexp(0, x), _SOFTPLUS),
    "mish": _elementwise(1, lambda x: x * np.tanh(np.logaddexp(0, x)), apply("multiply", X, apply("tanh", _SOFTPLUS))),
    "leaky_relu": _elementwise(2, lambda x, slope: np.where(x < 0, slope * x, x), formulas.LEAKY_RELU),
    "elu": _elementwise(2, lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), formulas.ELU),
    "hard_sigmoid": _elementwise(1, lambda x: np.clip(x / 6 + 0.5, 0, 1), formulas.HARD_SIGMOID),
    "hard_swish": _elementwise(1, lambda x: x * np.clip(x / 6 + 0.5, 0, 1), formulas.HARD_SWISH),
    "expm1": _elementwise(1, np.expm1, formulas.EXPM1),
    "power": _elementwise(2, np.power, formulas.POWER),
    "sign": _elementwise(1, np.sign, formulas.SIGN),
    "round": _elementwise(1, np.rint, formulas.ROUND),
    "floor": _elementwise(1, np.floor, formulas.FLOOR),
    "ceil": _elementwise(1, np.ceil, formulas.CEIL),
}


def evaluate(name: str, operands: Sequence[Array], attributes: Attributes) -> Any:
    """An operator's meaning, with the attributes that it reads."""
    operator = OPERATORS[name]
    if operator.family is Family.ATTENTION:
        return operator.meaning(*operands, head_width=attributes.head_width)
    return operator.meaning(*operands, *[attributes.epsilon] * operator.normalizes)


def expression_of(name: str) -> Expression:
    """An elementwise operator in primitives."""
    operator = OPERATORS[name]
    if operator.formula:
        return _in_primitives(operator.formula)
    return apply(name, *map(operand, range(operator.operand_count)))


def _in_primitives(formula: Expression) -> Expression:
    if not formula.arguments:
        return formula
    return expression_of(formula.function).applied_to([_in_primitives(part) for part in formula.arguments])
