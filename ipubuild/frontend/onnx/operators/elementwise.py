"""Operators that work on each element alone."""

import functools
from typing import Any

import numpy as np
import onnx

from ipubuild.frontend.draft import Tensor, host_type
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation
from ipubuild.frontend.operations import BOOL, FLOAT, add, cast, common_shape, elementwise, multiply, require, reshape
from ipubuild.ir.graph import HostType, Op

OPERATORS = Table()
_LARGEST_POWER = 8
"""Of those that are written as products."""


def _elementwise(op: str, dtype: HostType | None = None, *, swap: bool = False) -> Translation:
    return lambda site, *operands: elementwise(op, *(operands[::-1] if swap else operands), dtype=dtype)


def _folding(op: str) -> Translation:
    return lambda site, *operands: functools.reduce(functools.partial(elementwise, op), operands)


OPERATORS |= {
    "Identity": lambda site, x: x,
    "Add": _elementwise("add"),
    "Sub": _elementwise("subtract"),
    "Mul": _elementwise("multiply"),
    "Div": _elementwise("divide"),
    "Sum": _folding("add"),
    "Max": _folding("maximum"),
    "Min": _folding("minimum"),
    "Neg": lambda site, x: elementwise("subtract", 0, x),
    "Abs": _elementwise("abs"),
    "Reciprocal": lambda site, x: elementwise("divide", 1, x),
    "Sigmoid": _elementwise("sigmoid"),
    "Softplus": _elementwise("softplus"),
    "Mish": _elementwise("mish"),
    "Exp": _elementwise("exp"),
    "Log": _elementwise("log"),
    "Sin": _elementwise("sin"),
    "Cos": _elementwise("cos"),
    "Relu": _elementwise("relu"),
    "Tanh": _elementwise("tanh"),
    "Erf": _elementwise("erf"),
    "Sqrt": _elementwise("sqrt"),
    "Sign": _elementwise("sign"),
    "Round": _elementwise("round"),
    "Floor": _elementwise("floor"),
    "Ceil": _elementwise("ceil"),
    "Equal": _elementwise("equal", BOOL),
    "Less": _elementwise("less", BOOL),
    "LessOrEqual": _elementwise("less_equal", BOOL),
    "Greater": _elementwise("less", BOOL, swap=True),
    "GreaterOrEqual": _elementwise("less_equal", BOOL, swap=True),
    "IsNaN": _elementwise("is_nan", BOOL),
    "Not": _elementwise("not"),
    "And": _elementwise("and"),
    "Or": _elementwise("or"),
    "Xor": lambda site, x, y: elementwise("not", elementwise("equal", x, y)),
    "Where": _elementwise("where"),
    "CastLike": lambda site, x, like, saturate=1, round_mode=None: cast(x, like.dtype),
}


@OPERATORS.add("Mean")
def _mean(site: Site, *operands: Tensor) -> Tensor:
    return functools.reduce(add, (multiply(x, 1 / len(operands)) for x in operands))


@OPERATORS.add("Cast")
def _cast(site: Site, x: Tensor, *, to: int, saturate: int = 1, round_mode: Any = None) -> Tensor:
    wanted = host_type(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(to)))
    if x.value is None:
        return cast(x, FLOAT if wanted.startswith("float") else wanted)
    with np.errstate(all="ignore"):
        return x.draft.constant(x.value.astype(wanted, copy=False), x.origin)


@OPERATORS.add("Dropout")
def _dropout(
    site: Site, x: Tensor, _: Any = None, training: Tensor | None = None, *, ratio: Any = 0, seed: int = 0
) -> Tensor:
    require(training is None or training.scalar == 0, "it is in training mode; export the model after eval()")
    return x


@OPERATORS.add("Clip")
def _clip(site: Site, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else elementwise("maximum", x, low)
    return x if high is None else elementwise("minimum", x, high)


@OPERATORS.add("Pow")
def _power(site: Site, x: Tensor, exponent: Tensor) -> Tensor:
    value = exponent.scalar
    require(x.is_float, "the chip has no powers of integers; cast the base to a float first")
    if value is None or not (abs(value) == 0.5 or abs(value) in range(1, _LARGEST_POWER + 1)):
        return elementwise("power", x, cast(exponent, FLOAT))
    x = reshape(x, common_shape(x.shape, exponent.shape))
    power = elementwise("sqrt", x) if abs(value) == 0.5 else functools.reduce(multiply, [x] * int(abs(value)))
    return power if value > 0 else elementwise("divide", 1, power)


@OPERATORS.add("Mod")
def _remainder(site: Site, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    """It has the sign of `x` with `fmod`, and else that of `y`."""
    require(not x.is_float, "a remainder of floats magnifies their rounding; cast them to integers, or use Floor")
    rest = elementwise("subtract", x, multiply(elementwise("divide", x, y), y))
    opposite = elementwise("less", multiply(elementwise("sign", rest), elementwise("sign", y)), 0, dtype=BOOL)
    return rest if fmod else elementwise("where", opposite, add(rest, y), rest)


@OPERATORS.add("IsInf")
def _is_infinite(site: Site, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    """F16 saturates, but quotients and exponentials stay in F32 up to a comparison."""
    limits = (-np.inf if detect_negative else np.nan), (np.inf if detect_positive else np.nan)
    return elementwise("or", *(elementwise("equal", x, limit, dtype=BOOL) for limit in limits))


@OPERATORS.add("Gelu")
def _gelu(site: Site, x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"there is no approximation {approximate!r}")
    if approximate == "tanh":
        return elementwise(Op.GELU, x)
    return multiply(multiply(x, 0.5), add(elementwise("erf", multiply(x, 0.5**0.5)), 1))
