"""What the elementwise kernels compute. The table is the simulator's own, apart from the operators' F32 meanings."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.expression import CONSTANT, ROW, Expression
from ipubuild.ir.kernels import Variant
from ipubuild.support.arrays import Array, Ints
from ipubuild.target.precision import MASKED
from ipubuild.verify.simulate.sram import Sram

GELU_CLAMP = 8
"""The kernel clamps the argument of its cubic, which would otherwise overflow F16."""


def _gelu(x: Array) -> Any:
    clamped = np.clip(x, -GELU_CLAMP, GELU_CLAMP)
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * clamped * (1 + 0.044715 * clamped * clamped)))


PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": lambda a, b: a == b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "mask": lambda scores, mask: np.where(mask <= MASKED, mask, scores + mask),
    "abs": np.fabs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=[np.float32]),
    "gelu": _gelu,
}
_POLES = frozenset({"divide", "log"})
"""They make infinities of zeros. Where every input is zero, as in padding, that is no overflow."""


def evaluate(sram: Sram, expression: Expression, inputs: Sequence[Array]) -> Array:
    @functools.cache
    def value(part: Expression) -> Array:
        if not part.arguments:
            return np.asarray(part.number, np.float32) if part.function == CONSTANT else inputs[int(part.number)]
        arguments = [value(argument) for argument in part.arguments]
        result = np.asarray(PRIMITIVES[part.function](*arguments), np.float32)
        used = sum(source != 0 for source in inputs) if part.function in _POLES else None
        sram.count_infinities(result if used is None else np.where(used, result, 0), *arguments)
        return result

    return value(expression)


def flat(sram: Sram, calls: Calls, at: Ints) -> None:
    count, variant = calls.arguments[:, 0], calls.variant
    inputs = [sram.load(position, count, variant.precision, variant.scale) for position in at.T[1:]]
    sram.store(at[:, 0], count, variant.result, evaluate(sram, variant.expression, inputs), variant.scale)


def with_rows(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
    sram.store(at[:, 0], rows * width, variant.result, matrices(sram, variant, at, rows, width), variant.scale)


def matrices(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> Array:
    """The value of the variant's expression, by call, row and column. Its inputs follow the call's result."""
    inputs = []
    for leaf, position in zip(variant.expression.inputs, at.T[1:], strict=False):
        count = 1 if leaf.function == ROW else rows
        inputs.append(sram.load(position, count * width, variant.precision).reshape(-1, count, width))
    return np.broadcast_to(evaluate(sram, variant.expression, inputs), (len(at), rows, width))
