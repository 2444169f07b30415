"""What the rowwise kernels compute. Statistics are F32, and all else is rounded to its precision at each step.

Each kernel gets the calls of one shape: their operands' positions by call, then their arguments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir import row_shares
from ipubuild.ir.expression import ROW, Expression
from ipubuild.ir.kernels import F16, F32, Variant
from ipubuild.ir.layout.order import ROW_GRAIN
from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.verify.simulate.elementwise import PRIMITIVES
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.statistics import DROPPED_BITS, LARGEST_HALF, exp, half, half_exponentials, row_sums

LEAST_PLAIN_EPSILON = 2.4e-10
"""With a smaller one, LayerNorm in F16 multiplies by its reciprocal root in two steps, as RMSNorm always does."""


class Rows:
    """The rows that some calls work on, by call, row and column, without padding."""

    def __init__(self, sram: Sram, variant: Variant, at: Ints, rows: int, width: int, stride: int) -> None:
        self.sram, self.variant, self.at, self.width, self.stride = sram, variant, at, width, stride
        self.is_half = variant.precision is F16
        self._shares = row_shares.of_rows(variant.precision, rows, width)
        self.x = np.broadcast_to(self._value(variant.expression, rows), (len(at), rows, width))

    def _value(self, part: Expression, rows: int) -> Array:
        if not part.arguments:
            return self.operand(1 + int(part.number), 1 if part.function == ROW else rows)
        arguments = [self._value(argument, rows) for argument in part.arguments]
        return self.rounded(PRIMITIVES[part.function](*arguments), *arguments)

    def operand(self, index: int, rows: int = 1) -> Array:
        values = self.sram.load(self.at[:, index], rows * self.stride, self.variant.precision)
        return values.reshape(-1, rows, self.stride)[..., : self.width]

    def vector(self, index: int) -> Array:
        """One of the operator's operands after its first."""
        return self.operand(1 + len(self.variant.expression.inputs) + index)

    def rounded(self, result: Array, *operands: Array) -> Array:
        """The result of an instruction in the operands' precision, with its overflows counted."""
        if self.is_half:
            return half(result, self.sram)
        self.sram.count_infinities(result, *operands)
        return result

    def sum(self, terms: Array, *, in_pairs: bool = False) -> Array:
        """`in_pairs` adds neighbours first."""
        lanes = row_shares.lanes(self.variant.precision)
        padded = _padded(terms, round_up(self.width, lanes))
        if in_pairs:
            padded, lanes = padded[..., ::2] + padded[..., 1::2], lanes // 2
        sums = row_sums(padded, self._shares, lanes, lanes)
        if np.isinf(sums).any():
            self.sram.count_infinities(sums, np.abs(self.x).max(axis=2, keepdims=True))
        return sums

    def put(self, result: Array, stride: int) -> None:
        if self.variant.result is F16 and not self.is_half:
            result = half(result, self.sram)
        padded = _padded(result, stride)
        self.sram.store(self.at[:, 0], padded[0].size, self.variant.result, padded, self.variant.scale)


def _padded(values: Array, width: int) -> Array:
    missing = width - values.shape[2]
    return np.pad(values, ((0, 0), (0, 0), (0, missing))) if missing else values


class Moments(NamedTuple):
    mean: Array
    variance: Array


def _reciprocal(count: int) -> np.float32:
    return np.float32(1 / count)


def _centred_moments(rows: Rows) -> Moments:
    width = np.float32(rows.width)
    mean = rows.sum(rows.x) / width
    if not rows.is_half:
        mean += rows.sum(rows.x - mean) / width
        return Moments(mean, rows.sum(np.square(rows.x - mean)) * _reciprocal(rows.width))
    nearest = half(mean)
    squares = rows.sum(np.square(half((rows.x - nearest) * np.float32(0.5))))
    return Moments(mean, np.maximum(squares * 4 * _reciprocal(rows.width) - np.square(mean - nearest), 0))


def _squares(rows: Rows) -> Array:
    return rows.sum(np.square(rows.x), in_pairs=rows.is_half)


def _reciprocal_root(rows: Rows, moments: Moments) -> Array:
    return np.asarray(1 / np.sqrt(moments.variance + np.float32(rows.variant.epsilon), dtype=np.float64), np.float32)


def _layer_norm(rows: Rows, moments: Moments) -> Array:
    factor = _reciprocal_root(rows, moments)
    if rows.is_half:
        nearest, first_factor = half(moments.mean), half(factor)
        normalized = half(rows.x * first_factor - nearest * first_factor)
        if rows.variant.epsilon < LEAST_PLAIN_EPSILON:
            normalized = half(normalized * half(factor / first_factor))
        normalized = half(normalized + half((nearest - moments.mean) * factor))
    else:
        normalized = (rows.x - moments.mean) * factor
    scaled, bias = _scaled(rows, normalized), rows.vector(1)
    return rows.rounded(scaled + bias, scaled, bias)


def _rms_norm(rows: Rows, moments: Moments) -> Array:
    factor = _reciprocal_root(rows, moments)
    if not rows.is_half:
        return _scaled(rows, rows.x * factor)
    first_factor = half(factor)
    return _scaled(rows, half(half(rows.x * first_factor) * half(factor / first_factor)))


def _scaled(rows: Rows, normalized: Array) -> Array:
    scale = rows.vector(0)
    return rows.rounded(normalized * scale, normalized, scale)


def _softmax(rows: Rows) -> Array:
    maximum = _extreme(np.fmax)(rows)
    if not rows.is_half:
        exponentials = exp(rows.x - maximum)
        return np.asarray(exponentials * (1 / rows.sum(exponentials)))
    exponents = half(np.clip(rows.x, -LARGEST_HALF, LARGEST_HALF) - maximum)
    exponentials = half_exponentials()[np.abs(exponents).view(np.uint32) >> DROPPED_BITS]
    return half(exponentials * half(1 / rows.sum(exponentials)))


def _extreme(function: np.ufunc) -> Callable[[Rows], Array]:
    """The chip passes over NaN."""
    return lambda rows: function.reduce(rows.x, axis=2, keepdims=True)


def _average(rows: Rows, count: int) -> Array:
    average = rows.sum(rows.x) / np.float32(count)
    return half(average, rows.sram) if rows.is_half else average


NORMS: dict[str, Callable[[Rows, Moments], Array]] = {"layer_norm": _layer_norm, "rms_norm": _rms_norm}
WHOLE_ROWS: dict[str, Callable[[Rows], Array]] = {
    "softmax": _softmax,
    "sum": lambda rows: _average(rows, 1),
    "mean": lambda rows: _average(rows, rows.width),
    "max": _extreme(np.fmax),
    "min": _extreme(np.fmin),
}


def whole(sram: Sram, variant: Variant, at: Ints, row_count: int, width: int, stride: int) -> None:
    rows = Rows(sram, variant, at, row_count, width, stride)
    if variant.operator == "layer_norm":
        result = _layer_norm(rows, _centred_moments(rows))
    elif variant.operator == "rms_norm":
        squares = _squares(rows)
        result = _rms_norm(rows, Moments(np.zeros_like(squares), squares * _reciprocal(width)))
    else:
        result = WHOLE_ROWS[variant.operator](rows)
    rows.put(result, ROW_GRAIN if variant.name == "row_reduce" else stride)


def moments(sram: Sram, variant: Variant, at: Ints, row_count: int, width: int, stride: int) -> None:
    """Each row's mean, and the sum of its squared deviations. RMSNorm takes zero for the mean."""
    rows = Rows(sram, variant, at, row_count, width, stride)
    if variant.operator == "layer_norm":
        mean, variance = _centred_moments(rows)
        deviations = variance * np.float32(width)
    else:
        deviations = _squares(rows)
        mean = np.zeros_like(deviations)
    sram.store(at[:, 0], 2 * row_count, F32, np.concatenate((mean, deviations), axis=2))


def apply_moments(sram: Sram, variant: Variant, at: Ints, row_count: int, width: int, parts: int, stride: int) -> None:
    rows = Rows(sram, variant, at, row_count, width, stride)
    means, deviations = np.split(sram.load(at[:, -1], 2 * parts * row_count, F32).reshape(len(at), parts, -1, 2), 2, 3)
    offsets = means - means[:, :1]
    offset = _in_turn(offsets) * _reciprocal(parts)
    between = _in_turn(np.square(offsets)) * _reciprocal(parts) - np.square(offset)
    variance = between + _in_turn(deviations) * _reciprocal(parts * width)
    sram.count_infinities(variance, deviations.max(axis=1))
    rows.put(NORMS[variant.operator](rows, Moments(means[:, 0] + offset, variance)), stride)


def _in_turn(parts: Array) -> Any:
    """The sum along the second axis, one part after another."""
    return np.cumsum(parts, axis=1)[:, -1]
