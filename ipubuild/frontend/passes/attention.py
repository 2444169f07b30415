"""Recognizing attention, and any other softmax with a mask.

Between the product of queries and keys and the softmax lies a chain of scalings, added masks and selections. It
amounts to one factor and one bias, which the host computes by going through the same chain with scores of zero.

The function `attention_mask` then makes of the bias what the kernel takes. A softmax ignores what a row has in
common, so that is taken out, and the rest fits F16. A row whose every bias is huge loses its scores in F32, and so
it does here.

The pattern is a product, any chain of constant factors that come to at most 1, added masks and selections of -10,000 or
less, a softmax, an optional `IsNaN` guard, and a product. A row with every key hidden keeps its F32 meaning, unless
both a selection and a mild sum hide them.
"""

import math
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Tensor, in_order
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    broadcast,
    cast,
    elementwise,
    make,
    multiply,
    reduce_rows,
    reshape,
    swap_last_two,
)
from ipubuild.frontend.passes.grouping import grouped_attention
from ipubuild.ir.graph import VIEW_OPS, Attributes, Op
from ipubuild.target.precision import MASKED, Precision

_HIDING = -1e4
"""A selection that puts this or less in a score's place is taken for a mask."""
_REPLACING = -1e12
"""The least that such a mask is taken to be, so that the score is lost in a sum with it, as the selection loses it."""
_NEARLY_ONE = 1.002
"""Allows for a factor that was rounded."""


class _Weights(NamedTuple):
    """`softmax(factor x scores + bias)`."""

    scores: Tensor
    factor: float
    bias: Tensor | None
    zeroes_hidden_rows: bool

    def finished(self, result: Tensor) -> Tensor:
        if self.bias is None or not self.zeroes_hidden_rows or not _may_be_infinite(self.bias):
            return result
        visible = reduce_rows("visible_rows", self.bias, BOOL)
        return result if visible.value is not None and visible.value.all() else multiply(result, cast(visible, FLOAT))

    def mask(self, head_width: int) -> list[Tensor]:
        if self.bias is None:
            return []
        return [make("attention_mask", [self.bias], self.bias.shape, FLOAT, Attributes(head_width=head_width))]


def as_attention(product: Tensor) -> Tensor | None:
    if product.op != Op.GEMM or not (weights := _weights(product.operands[0])):
        return None
    scores, (softmax, value) = weights.scores, product.operands
    if scores.op != Op.GEMM or scores.shape != softmax.shape or product.shape[:-2] != scores.shape[:-2]:
        return None
    if any(not x.node.on_host and x.dtype is not Precision.F16 for x in scores.operands):
        return None  # The user chose this precision, and attention's kernels lack it.
    (query, of_query), (key, of_key) = map(_unscaled, scores.operands)
    factor = weights.factor * of_query * of_key
    if not (width := min(query.shape[-1], math.floor(_NEARLY_ONE / max(factor**2, 1e-30)))):
        return None  # The kernel's scale is at most 1, and a gain that is moved to the queries could overflow there.
    factor *= math.sqrt(width)
    operands = multiply(query, 1 if math.isclose(factor, 1, rel_tol=1e-3) else factor), swap_last_two(key), value
    by_head = [broadcast(operand, (*product.shape[:-2], *operand.shape[-2:])) for operand in operands]
    scale = Attributes(head_width=width * (width != query.shape[-1]))
    return weights.finished(grouped_attention(*by_head, *weights.mask(width), scale=scale))


def as_masked_softmax(result: Tensor) -> Tensor | None:
    if not (weights := _weights(result)):
        return None
    scores = multiply(weights.scores, weights.factor)
    for mask in weights.mask(1):
        scores = elementwise("mask", scores, mask)
    if scores.op == Op.INPUT and scores.node.on_host:
        scores = make("shift_rows", [scores], scores.shape)  # F16 would lose the differences between large inputs.
    return reshape(weights.finished(make(Op.SOFTMAX, [scores], scores.shape)), result.shape)


def _weights(softmax: Tensor) -> _Weights | None:
    guarded = False
    if softmax.op == "where":
        condition, fill, kept = softmax.operands
        guarded = condition.op == "is_nan" and condition.operands == [kept] and fill.scalar == 0
        softmax = kept if guarded else softmax
    if softmax.op != Op.SOFTMAX:
        return None
    chain, (scores,) = list[tuple[Tensor, int]](), softmax.operands
    while (position := _link(scores)) is not None:
        chain.insert(0, (scores, position))
        scores = scores.operands[position]
    factor, bias = 1.0, None
    for link, position in chain:
        if link.op in ("multiply", "divide"):
            factor *= (link.operands[1 - position].scalar or 1) ** (1 if link.op == "multiply" else -1)
        bias = _replayed(link, position, bias)
    if bias is not None:
        if scores.shape != softmax.shape:
            bias = reshape(broadcast(bias, softmax.shape), scores.shape)
        bias = broadcast(bias, (*bias.shape[:-1], scores.shape[-1]))
    return _Weights(scores, factor, bias, guarded)


def _link(tensor: Tensor) -> int | None:
    """Which operand holds the scores, if the tensor is a link of the chain."""
    if tensor.is_mask or not tensor.operands:
        return None
    ranks = [(operand.suits_host, operand.is_mask, operand.shape != tensor.shape) for operand in tensor.operands]
    position = ranks.index(min(ranks))
    scores, others = tensor.operands[position], tensor.operands[:position] + tensor.operands[position + 1 :]
    if tensor.op == Op.RESHAPE:
        return position if scores.shape[-2:] == tensor.shape[-2:] else None
    if not others or scores.shape != tensor.shape or not all(other.suits_host for other in others):
        return None
    number, fill = others[-1].scalar or 0, others[-1].value
    links = {
        "add": True,
        "subtract": position == 0,
        "multiply": 0 < number < math.inf,
        "divide": 0 < number < math.inf and position == 0,
        "maximum": number <= MASKED,
        "where": position > 0 and fill is not None and bool((fill <= _HIDING).all()),
    }
    return position if links.get(tensor.op) else None


def _replayed(link: Tensor, position: int, bias: Tensor | None) -> Tensor | None:
    if bias is None and link.op not in ("add", "subtract", "where"):
        return None
    if bias is not None and link.op == Op.RESHAPE:
        return reshape(broadcast(bias, link.operands[0].shape), link.shape)
    operands = link.operands.copy()
    operands[position] = bias or link.draft.constant(np.zeros((), np.float32))
    if link.op == "where" and (fill := operands[3 - position].value) is not None:
        operands[3 - position] = link.draft.constant(np.minimum(fill, _REPLACING, dtype=np.float32))
    return operands[1 - position] if bias is None and link.op == "add" else elementwise(link.op, *operands)


def _unscaled(tensor: Tensor) -> tuple[Tensor, float]:
    """Without the constant factors that exporters give to queries and keys, and their product."""
    if tensor.op in VIEW_OPS:
        inner, factor = _unscaled(*tensor.operands)
        if inner not in tensor.operands:
            tensor = tensor.draft.add(tensor.op, [inner], tensor.type, tensor.attributes, tensor.origin)
        return tensor, factor
    for position in {"multiply": (0, 1), "divide": (0,)}.get(tensor.op, ()):
        number = tensor.operands[1 - position].scalar
        if number and math.isfinite(number) and tensor.operands[position].shape == tensor.shape:
            inner, factor = _unscaled(tensor.operands[position])
            return inner, factor * number if tensor.op == "multiply" else factor / number
    return tensor, 1.0


def _may_be_infinite(bias: Tensor) -> bool:
    sources = (x for x in in_order([bias], lambda x: x.operands) if not x.operands and x.is_float)
    return any(source.value is None or np.isinf(source.value).any() for source in sources)
