"""Moving constant factors into weights, where that is safe."""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.operations import concat, multiply
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.ir.graph import Op

_LEAST_RMS = 2.0**-13
"""Smaller weights lose digits in F16."""


def with_folded_factors(draft: Draft) -> Draft:
    reads = Counter(operand for tensor in draft.tensors for operand in tensor.operands)
    reads.update(draft.outputs.values())
    signed = functools.cache(_signed)  # Layers that share a factor still do.

    def rule(tensor: Tensor) -> Tensor | None:
        if tensor.op != Op.MULTIPLY or tensor.is_mask:
            return None
        x, factor = sorted(tensor.operands, key=lambda operand: operand.is_mask)
        if reads[x] > 1 or x.shape != tensor.shape:
            return None
        if x.op == Op.CONCAT and factor.value is not None:
            return _without_negations(x, factor, signed)
        return _scaled_product(x, factor.scalar) if x.op == Op.GEMM and shrinks(factor) else None

    return rewritten(draft, rule)


def shrinks(factor: Tensor) -> bool:
    return 0 < abs(factor.scalar or 0) <= 0.5


def _scaled_product(product: Tensor, factor: float | None) -> Tensor | None:
    """The product might overflow before it is scaled down, so its weights are scaled instead."""
    operands = product.operands.copy()
    for position, weights in enumerate(operands):
        if weights.value is not None:
            scaled = weights.value * np.float32(factor or 1)
            if np.square(scaled).mean() >= _LEAST_RMS**2:
                operands[position] = product.draft.constant(scaled, weights.origin)
                return product.draft.add(Op.GEMM, operands, product.type, origin=product.origin)
    return None


def _without_negations(joined: Tensor, factor: Tensor, signed: Callable[..., Tensor]) -> Tensor | None:
    """A rotary embedding negates half of each head and multiplies by sines. The sines can take the signs."""
    axis, parts = joined.attributes.axis, list(map(_unsigned, joined.operands))
    if all(sign > 0 for _, sign in parts):
        return None
    signs = tuple(sign for part, sign in parts for _ in range(part.shape[axis]))
    return multiply(concat([part for part, _ in parts], axis), signed(factor, signs, joined.rank - axis))


def _signed(factor: Tensor, signs: tuple[int, ...], rank: int) -> Tensor:
    """The signs lie along the first of `rank` axes."""
    values = np.asarray(factor.value) * np.array(signs, np.float32).reshape(-1, *(1,) * (rank - 1))
    return factor.draft.constant(values, factor.origin)


def _unsigned(tensor: Tensor) -> tuple[Tensor, int]:
    is_negation = (
        tensor.op == "subtract" and tensor.operands[0].scalar == 0 and tensor.operands[1].shape == tensor.shape
    )
    return (tensor.operands[1], -1) if is_negation else (tensor, 1)
