"""Folding a BatchNormalization into the weights and the bias of the product before it."""

from collections import Counter

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.operations import add
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.ir.graph import Op
from ipubuild.support.arrays import Array
from ipubuild.target.precision import F16_LARGEST

_KIND = "BatchNormalization"


def with_batch_norms_folded(draft: Draft) -> Draft:
    if not any(map(_is_batch_norm, draft.tensors)):
        return draft
    readers = Counter([*draft.outputs.values(), *(x for tensor in draft.tensors for x in tensor.operands)])
    return rewritten(draft, lambda tensor: _folded(tensor, readers) if _is_batch_norm(tensor) else None)


def _is_batch_norm(tensor: Tensor) -> bool:
    """Whether it ends `(x - mean) * factor + bias`."""
    from_one = tensor.origin is not None and tensor.origin.kind == _KIND
    return from_one and tensor.op == Op.ADD and tensor.operands[0].op == Op.MULTIPLY


def _folded(norm: Tensor, readers: Counter[Tensor]) -> Tensor | None:
    scaled, bias = norm.operands
    centred, factor = scaled.operands
    if centred.op != "subtract":
        return None
    x, mean = centred.operands
    if mean.value is None or factor.value is None or bias.value is None:
        return None
    shift = bias.value - mean.value * factor.value
    if x.op == Op.ADD and readers[x] == 1 and (own_bias := x.operands[1].value) is not None:
        x, shift = x.operands[0], shift + own_bias * factor.value
    product = _scaled(x, factor.value, readers) if x.shape == norm.shape and _fits(shift) else None
    return product and add(product, norm.draft.constant(shift))


def _scaled(x: Tensor, factor: Array, readers: Counter[Tensor]) -> Tensor | None:
    """`x * factor` with no multiplication, if `x` is a view of a product with constant weights that only it reads."""
    factor, operands = np.broadcast_to(factor, x.shape), x.operands.copy()
    if readers[x] > 1:
        return None
    if x.op == Op.GEMM:
        position, changed = 1, _scaled_weights(operands[1], factor)
    elif (behind := _behind_view(x, factor)) is not None:
        position, changed = 0, _scaled(operands[0], behind, readers)
    else:
        return None
    if changed is None:
        return None
    operands[position] = changed
    return x.draft.add(x.op, operands, x.type, x.attributes, x.origin)


def _behind_view(view: Tensor, factor: Array) -> Array | None:
    """The factor of each element of the view's operand."""
    match view.op, view.operands:
        case Op.RESHAPE, [x]:
            return factor.reshape(x.shape)
        case Op.TRANSPOSE, _:
            return factor.transpose(np.argsort(view.attributes.order))
        case Op.SLICE, [x] if not view.attributes.steps:
            starts = view.attributes.starts
            return np.pad(factor, np.column_stack((starts, np.subtract(x.shape, view.shape) - starts)), "edge")
    return None


def _scaled_weights(weights: Tensor, factor: Array) -> Tensor | None:
    """Only if all the rows that share a matrix have the same factors, and F16 can hold and resolve the result."""
    first_rows = factor[(0,) * (factor.ndim - weights.rank)][..., :1, :]
    if weights.value is None or first_rows.shape[:-2] != weights.shape[:-2] or (factor != first_rows).any():
        return None
    values = weights.value * first_rows
    resolved = np.abs(values).max() >= np.finfo(np.float16).smallest_normal
    return weights.draft.constant(values, weights.origin) if resolved and _fits(values) else None


def _fits(values: Array) -> bool:
    return bool((np.abs(values) <= F16_LARGEST).all())
