"""Recognizing GELU and the norms by what they compute, so that their spelling does not matter.

From a tensor, arithmetic is followed back until all paths meet in one source. That piece is then evaluated on
probe values, and compared with the function in question.

In F16 the kernel for GELU's tanh form also serves for the erf form, from which it is at most 0.0005 away.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Origin, Tensor
from ipubuild.frontend.operations import make
from ipubuild.ir.graph import Attributes, Op
from ipubuild.ir.operators import OPERATORS
from ipubuild.support.arrays import Array

_LONGEST_SPELLING = 20
_SUMS, _CURVES = {"sum", "mean"}, {"erf", "tanh", "sigmoid"}
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "maximum", "sqrt", Op.BROADCAST, *_SUMS, *_CURVES}

_GRID = np.concatenate([np.linspace(-8, 8, 129), [-1000, -40, 40, 1000]])
_GELU_BY_ERF = 0.5 * _GRID * (1 + OPERATORS["erf"].meaning(_GRID / math.sqrt(2)))
_GELU_BY_TANH = OPERATORS[Op.GELU].meaning(_GRID)


class _Piece(NamedTuple):
    source: Tensor
    inner: list[Tensor]
    """Operands first, and the result last."""

    @property
    def constants(self) -> list[Tensor]:
        return [operand for tensor in self.inner for operand in tensor.operands if operand.value is not None]

    @property
    def ops(self) -> set[str]:
        return {tensor.op for tensor in self.inner}

    def __call__(self, x: Array) -> Array:
        values = {constant: np.asarray(constant.value, float).ravel() for constant in self.constants} | {self.source: x}
        with np.errstate(all="ignore"):
            for tensor in self.inner:  # The arithmetic broadcasts by itself, so a broadcast does as little as a cast.
                meaning = OPERATORS[Op.CAST if tensor.op == Op.BROADCAST else tensor.op].meaning
                values[tensor] = meaning(*(values[operand] for operand in tensor.operands))
        return values[self.inner[-1]]


def _pieces(result: Tensor) -> Iterator[_Piece]:
    """Ever longer ones, whose constants are numbers or rows."""
    edge, inner = [result], list[Tensor]()
    while edge and len(inner) < _LONGEST_SPELLING:
        edge.remove(last := max(edge, key=lambda tensor: tensor.depth))
        rows = all(x.size == 1 or x.shape[-1:] == (x.size,) for x in last.operands if x.value is not None)
        of_rows = last.op not in _SUMS or last.operands[0].shape[-1:] == result.shape[-1:]
        if not (last.op in _ARITHMETIC and last.is_float and rows and of_rows):
            return
        inner.insert(0, last)
        edge += [x for x in dict.fromkeys(last.operands) if x.value is None and x not in edge]
        if len(edge) == 1 and edge[0].shape == result.shape:
            yield _Piece(edge[0], inner.copy())


def as_gelu(result: Tensor, *, exact: bool) -> Tensor | None:
    """The kernel is the tanh form. Unless `exact`, it also serves for the erf form, from which it is 0.0005 away."""
    for piece in _pieces(result):
        if piece.ops & _CURVES and not piece.ops & _SUMS and all(constant.size == 1 for constant in piece.constants):
            found, forms = piece(_GRID), [_GELU_BY_TANH] if exact else [_GELU_BY_TANH, _GELU_BY_ERF]
            if any(np.allclose(found, form, rtol=0, atol=2e-5 if exact else 5e-4) for form in forms):
                return make(Op.GELU, [piece.source], result.shape)
    return None


def as_norm(result: Tensor) -> Tensor | None:
    """LayerNorm comes first, since its spelling holds an RMSNorm. A division by a row's length is an RMSNorm too."""
    pieces = [piece for piece in _pieces(result) if piece.ops & _SUMS and "sqrt" in piece.ops and result.shape[-1] > 1]
    for op, piece in itertools.product((Op.LAYER_NORM, Op.RMS_NORM), pieces):
        for epsilon in _epsilons(piece):
            if vectors := _vectors(piece, op, epsilon):
                rows = [constant.origin for constant in piece.constants if constant.size > 1]
                origins: list[Origin | None] = [*rows, None, None] if len(rows) <= len(vectors) else [None, None]
                constants = map(result.draft.constant, np.array(vectors, np.float32), origins)
                return make(op, [piece.source, *constants], result.shape, attributes=Attributes(epsilon=epsilon))
    return None


def _epsilons(piece: _Piece) -> list[float]:
    """A number that is added to the sum of the squares is shared among the terms of their mean."""
    numbers = [number for constant in piece.constants if 0 < (number := constant.scalar or 0) < math.inf]
    return [*numbers, *(number / piece.source.shape[-1] for number in numbers), 0.0]


def _vectors(piece: _Piece, op: str, epsilon: float) -> list[Array]:
    """The norm's scale and any bias, or nothing if the piece is another function.

    Two opposite rows give them. Rows of other sizes, down to where epsilon matters and to zero, must then agree.
    """
    width, count = piece.source.shape[-1], OPERATORS[op].operand_count - 1
    zigzag, wave = np.resize([1.0, -1.0], width), np.sin(np.arange(width) ** 2 + 1.0)
    x = np.stack([zigzag, -zigzag, 30 * wave + 7, wave - 2, wave * (math.sqrt(epsilon) or 1e-9), 0 * wave])
    if (found := piece(x)).shape != x.shape or not np.isfinite(found[:-1]).all():
        return []
    norm, bias = OPERATORS[op].meaning, (found[0] + found[1]) / 2
    with np.errstate(all="ignore"):
        vectors = [(found[0] - bias) / norm(zigzag, *(1, 0)[:count], epsilon), bias][:count]
        wanted = norm(x, *vectors, epsilon)
    return vectors if np.allclose(found, wanted, rtol=1e-5, atol=1e-6 * abs(vectors[0]).max(), equal_nan=True) else []
