"""Picking elements of a tensor that the chip computes, at indices.

Constant indices make a view. For others, a matrix of ones and zeros says which rows are meant, and a product with it
picks them.
"""

import math

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    add,
    broadcast,
    cast,
    elementwise,
    make,
    matmul,
    multiply,
    part,
    reduce_rows,
    require,
    reshape,
    swap_last_two,
    take,
    transpose,
)
from ipubuild.ir.graph import Attributes, Op
from ipubuild.ir.views import Shape


def picked(gather: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    """What a look-up or a gather gives for these operands. Indices that the chip computes are floats."""
    axis = gather.attributes.axis
    if gather.op == "gather_elements":
        return _elements(x, indices, axis)
    if gather.op == "gather_nd":
        shared, indexed = x.shape[:axis], x.shape[axis : axis + indices.shape[-1]]
        table = reshape(x, (math.prod(shared), math.prod(indexed), math.prod(x.shape[axis + len(indexed) :])))
        places = _flat_places(reshape(indices, (table.shape[0], *indices.shape[axis:])), indexed)
        return reshape(_rows(table, reshape(places, (table.shape[0], places.size // table.shape[0]))), gather.shape)
    table = reshape(x, (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])))
    return reshape(_rows(table, reshape(_places(indices, x.shape[axis]), (1, indices.size))), gather.shape)


def counting(like: Tensor, length: int) -> Tensor:
    return like.draft.constant(np.arange(length, dtype=like.dtype))


def _places(indices: Tensor, length: int) -> Tensor:
    """Counted from the start. Where the host has the indices, its look-up also refuses any that is out of range."""
    if indices.is_float:
        return elementwise("where", elementwise("less", indices, 0, dtype=BOOL), add(indices, length), indices)
    if (known := indices.value) is not None:
        require(((-length <= known) & (known < length)).all(), f"an index is out of range for an axis of {length}")
        return indices.draft.constant(known.astype(np.int64) % length)
    return make("gather", [indices.draft.constant(np.arange(length)), indices], indices.shape)


def _flat_places(indices: Tensor, lengths: Shape) -> Tensor:
    """The last axis has an index for each of `lengths`."""
    columns = [part(indices, indices.rank - 1, range(axis, axis + 1)) for axis in range(len(lengths))]
    if not indices.is_float and indices.value is None:
        numbered = indices.draft.constant(np.arange(math.prod(lengths)).reshape(lengths))
        return make("gather_nd", [numbered, indices], indices.shape[:-1], attributes=Attributes(axis=0))
    flat = _places(columns[0], lengths[0])
    for column, length in zip(columns[1:], lengths[1:], strict=True):
        flat = add(multiply(flat, length), _places(column, length))
    return flat


def _elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Along the axes where the indices only repeat, whole rows are picked."""
    shape, others = indices.shape, [other for other in range(x.rank) if other != axis]
    for other in others:
        x = part(x, other, range(shape[other]))
    indices = _without_repeats(indices)
    indices = broadcast(indices, (*indices.shape[:axis], shape[axis], *indices.shape[axis + 1 :]))
    batch = [other for other in others if indices.shape[other] > 1]
    order = [*batch, axis, *(other for other in others if other not in batch)]
    count = math.prod(shape[other] for other in batch)
    table = reshape(transpose(x, order), (count, x.shape[axis], x.size // (count * x.shape[axis])))
    places = reshape(transpose(_places(indices, x.shape[axis]), order), (count, shape[axis]))
    return transpose(reshape(_rows(table, places), [shape[other] for other in order]), np.argsort(order).tolist())


def _without_repeats(indices: Tensor) -> Tensor:
    if indices.op == Op.BROADCAST:
        (source,) = indices.operands
        return reshape(source, (1,) * (indices.rank - source.rank) + source.shape)
    for axis in range(indices.rank if indices.value is not None else 0):
        if not np.diff(np.asarray(indices.value), axis=axis).any():
            indices = part(indices, axis, range(1))
    return indices


def _rows(table: Tensor, places: Tensor) -> Tensor:
    """From batch x rows x width, at places that are batch x count or 1 x count."""
    batch, length, width = table.shape
    if places.value is not None:
        flat = places.value + length * np.arange(batch)[:, None]
        return take(reshape(table, (batch * length, width)), 0, flat)
    marks = elementwise("equal", reshape(places, (*places.shape, 1)), counting(places, length), dtype=BOOL)
    return _by_sum(table, marks) if width == places.shape[1] == 1 else _by_product(table, marks)


def _by_sum(table: Tensor, marks: Tensor) -> Tensor:
    return reduce_rows("sum", elementwise("where", marks, swap_last_two(table), 0))


def _by_product(table: Tensor, marks: Tensor) -> Tensor:
    """Rows that are not picked become zeros first, since a product would spread their NaNs."""
    if table.value is None:
        table = elementwise("where", reduce_rows("max", swap_last_two(marks)), table, 0)
    return matmul(cast(marks, FLOAT), table)
