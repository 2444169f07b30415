"""Recognizing attention, and any other softmax with a mask.

Between the product of queries and keys and the softmax lies a chain of scalings, added masks and selections. It
amounts to one factor and one bias, which the host computes by going through the same chain with scores of zero.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.onnx import terms
from ipubuild.frontend.onnx.terms import VIEWS, Term, elementwise, make, reshape
from ipubuild.ir.front import CONSTANT, INPUT
from ipubuild.target.precision import MASKED

_HIDING = -1e4
"""A selection that puts this or less in a score's place is taken for a mask."""
_REPLACING = -1e12
"""The least that such a mask is taken to be, so that the score is lost in a sum with it, as the selection loses it."""


class _Weights(NamedTuple):
    """`softmax(factor x scores + bias)`."""

    scores: Term
    factor: float
    bias: Term | None
    zeroes_hidden_rows: bool

    def finished(self, result: Term) -> Term:
        if self.bias is None or not self.zeroes_hidden_rows or not _may_be_infinite(self.bias):
            return result
        visible = make("visible_rows", [self.bias], (*self.bias.shape[:-1], 1), "bool")
        return (
            result if visible.value is not None and visible.value.all() else result * terms.cast(visible, terms.FLOAT)
        )

    def mask(self, width: int) -> list[Term]:
        return [] if self.bias is None else [make("attention_mask", [self.bias], self.bias.shape, "", [width])]


def as_attention(term: Term) -> Term | None:
    weights = _weights(term.operands[0]) if term.op == "matmul" else None
    if not weights or weights.scores.op != "matmul" or weights.scores.shape != term.operands[0].shape:
        return None
    if term.shape[:-2] != weights.scores.shape[:-2]:
        return None
    (query, of_query), (key, of_key) = map(_unscaled, weights.scores.operands)
    width = query.shape[-1]
    factor = weights.factor * of_query * of_key * math.sqrt(width)
    operands = (
        query * (1 if math.isclose(factor, 1, rel_tol=1e-3) else factor),
        terms.swap_last_two(key),
        term.operands[1],
    )
    by_head = [terms.broadcast(it, (*term.shape[:-2], *it.shape[-2:])) for it in operands]
    return weights.finished(make("attention", [*by_head, *weights.mask(width)], term.shape))


def as_masked_softmax(term: Term) -> Term | None:
    weights = _weights(term) if term.op in ("softmax", "where") else None
    if weights is None:
        return None
    scores = weights.scores * weights.factor
    for mask in weights.mask(1):
        scores = scores * terms.cast(elementwise("less", MASKED, mask, dtype="bool"), terms.FLOAT) + mask
    if scores.op == INPUT:
        scores = make("shift_rows", [scores], scores.shape)  # F16 would lose the differences between large inputs.
    return reshape(weights.finished(make("row_softmax", [scores], scores.shape)), term.shape)


def _weights(term: Term) -> _Weights | None:
    guarded = term.op == "where" and term.operands[0].op == "is_nan" and term.operands[1].scalar == 0
    if guarded and term.operands[0].operands[0] is term.operands[2]:
        term = term.operands[2]
    if term.op != "softmax":
        return None
    chain, scores = list[tuple[Term, int]](), term.operands[0]
    while (position := _link(scores)) is not None:
        chain.insert(0, (scores, position))
        scores = scores.operands[position]
    factor, bias = 1.0, None
    for link, position in chain:
        if link.op in ("multiply", "divide"):
            factor *= (link.operands[1 - position].scalar or 1) ** (1 if link.op == "multiply" else -1)
        bias = _replayed(link, position, bias)
    if bias is not None:
        if scores.shape != term.shape:
            bias = reshape(terms.broadcast(bias, term.shape), scores.shape)
        bias = terms.broadcast(bias, (*bias.shape[:-1], scores.shape[-1]))
    return _Weights(scores, factor, bias, guarded)


def _link(term: Term) -> int | None:
    """Which operand holds the scores, if the term is a link of the chain."""
    if term.is_mask or not term.operands:
        return None
    ranks = [(it.suits_host, it.is_mask, it.shape != term.shape) for it in term.operands]
    position = ranks.index(min(ranks))
    scores, others = term.operands[position], term.operands[:position] + term.operands[position + 1 :]
    if term.op == "reshape":
        return position if scores.shape[-2:] == term.shape[-2:] else None
    if not others or scores.shape != term.shape or not all(it.suits_host for it in others):
        return None
    number = others[-1].scalar
    links = {
        "add": True,
        "subtract": position == 0,
        "multiply": 0 < (number or 0) < math.inf,
        "divide": 0 < (number or 0) < math.inf and position == 0,
        "maximum": (number or 0) <= MASKED,
        "where": position > 0 and others[-1].value is not None and bool((others[-1].value <= _HIDING).all()),
    }
    return position if links.get(term.op) else None


def _replayed(link: Term, position: int, bias: Term | None) -> Term | None:
    if bias is None and link.op not in ("add", "subtract", "where"):
        return None
    if bias is not None and link.op == "reshape":
        return reshape(terms.broadcast(bias, link.operands[0].shape), link.shape)
    operands = [*link.operands[:position], bias or terms.filled((), 0), *link.operands[position + 1 :]]
    if link.op == "where" and (fill := operands[3 - position].value) is not None:
        operands[3 - position] = terms.constant(np.minimum(fill, _REPLACING, dtype=np.float32))
    return operands[1 - position] if bias is None and link.op == "add" else elementwise(link.op, *operands)


def _unscaled(term: Term) -> tuple[Term, float]:
    """Without the constant factors that exporters give to queries and keys, and their product."""
    if term.op in VIEWS:
        inner, factor = _unscaled(term.operands[0])
        return term if inner is term.operands[0] else dataclasses.replace(term, operands=(inner,)), factor
    for position in {"multiply": (0, 1), "divide": (0,)}.get(term.op, ()):
        number = term.operands[1 - position].scalar
        if number and math.isfinite(number) and term.operands[position].shape == term.shape:
            inner, factor = _unscaled(term.operands[position])
            return inner, factor * number if term.op == "multiply" else factor / number
    return term, 1.0


def _may_be_infinite(bias: Term) -> bool:
    sources = (
        it for it in terms.in_order([bias], lambda it: it.operands) if it.op in (INPUT, CONSTANT) and it.is_float
    )
    return any(it.value is None or np.isinf(it.value).any() for it in sources)
