"""Attention whose heads share keys and values. A group's queries become one head, so nothing is repeated."""

import math

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import broadcast, make, part, reshape
from ipubuild.frontend.passes.folding import viewed
from ipubuild.ir.graph import Attributes, Op
from ipubuild.support.arrays import Array

_VIEWS = (Op.RESHAPE, Op.TRANSPOSE, Op.BROADCAST)


def grouped_attention(query: Tensor, key: Tensor, value: Tensor, *masks: Tensor, scale: Attributes) -> Tensor:
    """All but the masks have the same leading axes, of which the last counts the heads."""
    shape = (*query.shape[:-1], value.shape[-1])
    size = math.gcd(_group_size(key), _group_size(value)) if query.rank > 2 else 1
    if size == 1:
        return make(Op.ATTENTION, [query, key, value, *masks], shape, attributes=scale)
    heads, queries = query.shape[-3:-1]

    def stacked(x: Tensor) -> Tensor:
        """Queries or a mask, with the rows of a group's heads one after another."""
        *batch, own_heads, own_queries, width = (1,) * (query.rank - x.rank) + x.shape
        if own_heads == own_queries == 1:
            return x
        groups = 1 if own_heads == 1 else heads // size
        return reshape(broadcast(x, (*batch, groups * size, queries, width)), (*batch, groups, size * queries, width))

    operands = [stacked(query), _first_of_each(key, size), _first_of_each(value, size), *map(stacked, masks)]
    return reshape(make(Op.ATTENTION, operands, (*operands[0].shape[:-1], value.shape[-1]), attributes=scale), shape)


def _group_size(x: Tensor) -> int:
    """How many heads in a row are views of the same elements."""
    heads = np.moveaxis(_element_numbers(x), -3, 0)
    changes = [head for head in range(1, len(heads)) if not np.array_equal(heads[head], heads[head - 1])]
    return math.gcd(len(heads), *changes)


def _element_numbers(x: Tensor) -> Array:
    """Where each element lies in the tensor that `x` is a view of."""
    if x.op in _VIEWS:
        return viewed(x.op, _element_numbers(*x.operands), x.shape, x.attributes)
    if x.op == "gather" and (indices := x.operands[1].value) is not None and x.operands[0].size:
        return _element_numbers(x.operands[0]).take(indices, x.attributes.axis, mode="wrap")
    return np.arange(x.size, dtype=np.int32).reshape(x.shape)


def _first_of_each(x: Tensor, size: int) -> Tensor:
    *batch, heads, rows, width = x.shape
    groups = reshape(x, (*batch, heads // size, size, rows, width))
    return reshape(part(groups, x.rank - 2, range(1)), (*batch, heads // size, rows, width))
