"""Recognizing GELU and LayerNorm by what they compute, so that their spelling does not matter.

From a term, arithmetic is followed back until all paths meet in one source. That piece is then evaluated on
probe values, and compared with the function in question.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ipubuild.frontend.onnx.terms import Origin, Term, constant, layer_norm, make
from ipubuild.support.arrays import Array

_LONGEST_SPELLING = 20
_erf = np.vectorize(math.erf, otypes=[float])
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "erf": _erf,
    "sum": lambda x: x.sum(axis=-1, keepdims=True),
    "broadcast": lambda x: x,
}

_GRID = np.concatenate([np.linspace(-8, 8, 129), [-1000, -40, 40, 1000]])
_GELU_BY_ERF = 0.5 * _GRID * (1 + _erf(_GRID / math.sqrt(2)))
_GELU_BY_TANH = 0.5 * _GRID * (1 + np.tanh(math.sqrt(2 / math.pi) * (_GRID + 0.044715 * _GRID**3)))


class _Piece(NamedTuple):
    source: Term
    inner: list[Term]
    """Operands first, and the result last."""

    @property
    def constants(self) -> list[Term]:
        return [it for term in self.inner for it in term.operands if it.value is not None]

    @property
    def ops(self) -> set[str]:
        return {it.op for it in self.inner}

    def __call__(self, x: Array) -> Array:
        values = {it: np.asarray(it.value, float).ravel() for it in self.constants} | {self.source: x}
        with np.errstate(all="ignore"):
            for term in self.inner:
                value = _ARITHMETIC[term.op](*(values[it] for it in term.operands))
                values[term] = value * term.number if term.op == "sum" else value
        return values[self.inner[-1]]


def _pieces(term: Term) -> Iterator[_Piece]:
    """Ever longer ones, whose constants are numbers or rows."""
    edge, inner = [term], list[Term]()
    while edge and len(inner) < _LONGEST_SPELLING:
        edge.remove(last := max(edge, key=lambda it: it.depth))
        rows = all(it.size == 1 or it.shape[-1:] == (it.size,) for it in last.operands if it.value is not None)
        of_rows = last.op != "sum" or last.operands[0].shape[-1:] == term.shape[-1:]
        if not (last.op in _ARITHMETIC and last.is_float and rows and of_rows):
            return
        inner.insert(0, last)
        edge += [it for it in dict.fromkeys(last.operands) if it.value is None and it not in edge]
        if len(edge) == 1 and edge[0].shape == term.shape:
            yield _Piece(edge[0], inner.copy())


def as_gelu(term: Term, *, exact: bool) -> Term | None:
    """The kernel is the tanh form. Unless `exact`, it also serves for the erf form, from which it is 0.0005 away."""
    for piece in _pieces(term):
        if piece.ops & {"erf", "tanh"} and "sum" not in piece.ops and all(it.size == 1 for it in piece.constants):
            found, forms = piece(_GRID), [_GELU_BY_TANH] if exact else [_GELU_BY_TANH, _GELU_BY_ERF]
            if any(np.allclose(found, it, rtol=0, atol=2e-5 if exact else 5e-4) for it in forms):
                return make("gelu", [piece.source], term.shape)
    return None


def as_layer_norm(term: Term) -> Term | None:
    for piece in _pieces(term):
        if {"sum", "sqrt"} <= piece.ops and term.shape[-1] > 1:
            numbers = [it.scalar for it in piece.constants if it.scalar is not None]
            for epsilon in [*(it for it in numbers if 0 < it < math.inf), 0.0]:
                if (vectors := _scale_and_bias(piece, epsilon)) is not None:
                    rows = [it.origin for it in piece.constants if it.size > 1]
                    origins: list[Origin | None] = [*rows, None, None] if len(rows) < 3 else [None, None]
                    scale, bias = (
                        constant(it.astype(np.float32), at) for it, at in zip(vectors, origins, strict=False)
                    )
                    return layer_norm(piece.source, scale, bias, epsilon)
    return None


def _scale_and_bias(piece: _Piece, epsilon: float) -> tuple[Array, Array] | None:
    """Two opposite rows give them. Rows of other sizes, down to where epsilon matters, must then agree."""
    width = piece.source.shape[-1]
    zigzag, wave = np.resize([1.0, -1.0], width), np.sin(np.arange(width) ** 2 + 1.0)
    x = np.stack([zigzag, -zigzag, 30 * wave + 7, wave - 2, wave * (math.sqrt(epsilon) or 1e-9)])
    centred = x - x.mean(axis=-1, keepdims=True)
    normal, found = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + epsilon), piece(x)
    if found.shape != x.shape or not np.isfinite(found).all():
        return None
    bias = (found[0] + found[1]) / 2
    scale = (found[0] - bias) / normal[0]
    return (scale, bias) if np.allclose(found, normal * scale + bias, rtol=1e-5, atol=1e-6 * abs(scale).max()) else None
