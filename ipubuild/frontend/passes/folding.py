"""Folding: an operator whose operands are all constants becomes a constant."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.passes.rebuild import Rebuild, rewritten
from ipubuild.ir.graph import VIEW_OPS, Attributes, Op, TensorType
from ipubuild.ir.index_runs import take
from ipubuild.ir.operators import OPERATORS, evaluate
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.target.precision import ABSORBING, F16_LARGEST, MASKED, Precision

_LOGIC: dict[str, Callable[..., Any]] = {
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "is_nan": np.isnan,
}
_FOLDABLE = {*OPERATORS, *_LOGIC, *VIEW_OPS, Op.CONCAT, "attention_mask", "visible_rows"}


def folded(draft: Draft) -> Draft:
    constants: dict[Tensor, Tensor] = {}
    for tensor in list(draft.tensors):
        operands = [constants.get(operand, operand) for operand in tensor.operands]
        if can_fold(tensor.op, operands) and tensor.dtype is not Precision.FP8:
            constants[tensor] = fold(tensor.op, operands, tensor.type, tensor.attributes)
    return rewritten(draft, constants.get)


def with_constant_weights(draft: Draft) -> Draft:
    """Weights that have arrays become constants. Not so with baked subgraphs, which were planned for weights."""
    rebuild = Rebuild(draft)
    for tensor in rebuild.walk():
        if tensor.op == Op.WEIGHT and isinstance(tensor.data, np.ndarray) and not draft.regions:
            rebuild.became[tensor] = rebuild.add(tensor.name, Op.CONSTANT, (), tensor.type, data=tensor.data)
        else:
            rebuild.copy(tensor)
    return rebuild.finish()


def can_fold(op: str, operands: Sequence[Tensor]) -> bool:
    """FP8 values are kept unrounded and unclipped, so they are not what the chip would compute with."""
    return op in _FOLDABLE and all(x.value is not None and x.dtype is not Precision.FP8 for x in operands)


def fold(op: str, operands: Sequence[Tensor], result: TensorType, attributes: Attributes) -> Tensor:
    first, values = operands[0], [np.asarray(operand.value) for operand in operands]
    if op in VIEW_OPS:  # A weight is not copied, and its name is of more use than that of the node which transposed it.
        view = viewed(op, values[0], result.shape, attributes)
        return first.draft.add(Op.CONSTANT, (), result, origin=first.origin, data=view)
    wide = [array.astype(np.float32) if array.dtype == np.float16 else array for array in values]
    with np.errstate(all="ignore"):
        value = np.asarray(_computed(op, wide, attributes))
        value = value.astype(np.float32 if isinstance(result.dtype, Precision) else result.dtype)
    return first.draft.add(Op.CONSTANT, (), result, data=value)


def viewed(op: str, x: Array, shape: Shape, attributes: Attributes) -> Array:
    match op:
        case Op.RESHAPE:
            return x.reshape(shape)
        case Op.TRANSPOSE:
            return x.transpose(attributes.order)
        case Op.TAKE:
            return take(x, attributes.axis, attributes.order)
        case Op.SLICE:
            onwards = x[tuple(map(slice, attributes.starts, [None] * x.ndim, attributes.steps or [1] * x.ndim))]
            return onwards[tuple(map(slice, shape))]
    return np.broadcast_to(x, shape)


def _computed(op: str, values: list[Array], attributes: Attributes) -> Any:
    match op, values:
        case Op.CONCAT, _:
            return np.concatenate(values, attributes.axis)
        case Op.CAST, [x]:
            return x
        case "divide", [x, y] if x.dtype.kind != "f":
            return np.sign(x) * np.sign(y) * (abs(x) // abs(y))  # Integers round towards zero.
        case "visible_rows", [bias]:
            return ~np.isneginf(bias).all(axis=-1, keepdims=True)
        case "attention_mask", [bias]:
            return _attention_mask(bias, attributes.head_width)
    if op in _LOGIC:
        return _LOGIC[op](*values)
    return evaluate(op, values, attributes)


def _attention_mask(bias: Array, head_width: int) -> Array:
    """See `attention.py`."""
    top = bias.max(axis=-1, keepdims=True)
    mask = np.subtract(bias, top, out=np.zeros_like(bias), where=bias != top) * np.float32(math.sqrt(head_width))
    return np.select([mask <= MASKED, np.broadcast_to(top <= ABSORBING, mask.shape)], [-F16_LARGEST, MASKED], mask)
