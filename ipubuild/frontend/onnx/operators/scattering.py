"""Operators that overwrite parts of a tensor, such as a cache of fixed size, at places that the inputs give.

The host works out which update goes to each place. The chip then selects, and so sees no index but those that it
found itself.
"""

import math
from collections.abc import Sequence

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, axis_of
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    add,
    broadcast,
    cast,
    elementwise,
    make,
    matmul,
    move_axis,
    multiply,
    part,
    reduce_rows,
    require,
    reshape,
    transpose,
    with_length,
)
from ipubuild.ir.graph import Attributes, HostType, Op
from ipubuild.ir.views import show_shape

OPERATORS = Table()


@OPERATORS.add("ScatterND")
def _scatter_nd(site: Site, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    *grid, depth = indices.shape
    wanted = (*grid, *x.shape[depth:])
    require(updates.shape == wanted, f"its updates must have the shape {show_shape(wanted)}")
    columns = [_column(indices, axis) for axis in range(depth)]
    # Exporters spell out the indices of the axes that are taken whole. Those are matched up, and need no look-up.
    whole = _whole_axes(columns, x.shape)
    indexed = [axis for axis in range(depth) if axis not in whole]
    counted = [axis for axis in range(len(grid)) if axis not in whole.values()]
    places = x.draft.constant(np.zeros((1,) * len(grid), np.int64))
    for axis in indexed:
        places = add(multiply(places, x.shape[axis]), _in_range(_compact(columns[axis]), x.shape[axis]))
    lengths = [length if axis in counted else places.shape[axis] for axis, length in enumerate(grid)]
    places = _grouped(broadcast(places, tuple(lengths)), list(whole.values()), counted)
    order = [*whole, *indexed, *range(depth, x.rank)]
    rows = _grouped(x, list(whole), indexed, range(depth, x.rank))
    new = _grouped(updates, list(whole.values()), counted, range(len(grid), updates.rank))
    written = reshape(_written(rows, places, new, reduction), [x.shape[axis] for axis in order])
    return transpose(written, np.argsort(order).tolist())


@OPERATORS.add("ScatterElements")
def _scatter_elements(
    site: Site, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = axis_of(axis, x.rank)
    require(
        indices.shape == updates.shape == with_length(x.shape, axis, indices.shape[axis]),
        f"its indices and updates must have the data's shape, but for axis {axis}",
    )
    places = _in_range(_compact(indices), x.shape[axis])
    return _written_along(x, axis, places, updates, reduction)


@OPERATORS.add("TensorScatter")
def _tensor_scatter(
    site: Site, x: Tensor, updates: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = axis_of(axis, x.rank)
    require(axis > 0 and mode in ("linear", "circular"), "it writes linear or circular, along any axis but the first")
    length, count, ones = x.shape[axis], updates.shape[axis], (1,) * x.rank
    places = x.draft.constant(np.arange(count).reshape(with_length(ones, axis, count)))
    if starts is not None:
        places = add(places, reshape(starts, with_length(ones, 0, starts.size)))
    if mode == "circular":
        places = elementwise("subtract", places, multiply(elementwise("divide", places, length), length))
    return _written_along(x, axis, _in_range(places, length), updates, "none")


def _written_along(x: Tensor, axis: int, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`places` broadcasts to the shape of `updates`. The last axes that it is constant along make up a row."""
    end = 1 + max([axis, *(other for other, length in enumerate(places.shape) if length > 1)])
    outer, inner = [other for other in range(end) if other != axis], range(end, x.rank)
    places = reshape(places, places.shape[:end])
    places = move_axis(broadcast(places, with_length(places.shape, axis, updates.shape[axis])), axis, end - 1)
    written = _written(_grouped(x, outer, [axis], inner), places, _grouped(updates, outer, [axis], inner), reduction)
    return move_axis(reshape(written, [x.shape[other] for other in (*outer, axis, *inner)]), end - 1, axis)


def _written(rows: Tensor, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """Rows [..., R, W] with updates [..., N, W] at places [..., N]. Of two for one place, the later wins."""
    require(reduction in ("none", "add"), f"the reduction {reduction} is not supported, but none and add are")
    every_place = rows.draft.constant(np.arange(rows.shape[-2])[:, None])
    hits = elementwise("equal", every_place, reshape(places, (*places.shape[:-1], 1, places.shape[-1])), dtype=BOOL)
    if reduction == "add":
        return add(rows, matmul(cast(hits, FLOAT), updates))
    if hits.shape[-1] == 1:
        return elementwise("where", hits, updates, rows)
    ones = cast(hits, HostType.INT64)
    total, so_far = reduce_rows("sum", ones), make("running_sum", [ones], ones.shape, None, Attributes(ones.rank - 1))
    last = elementwise("and", hits, elementwise("equal", so_far, total, dtype=BOOL))
    return elementwise("where", cast(total, BOOL), _picked(last, updates), rows)


def _picked(choice: Tensor, updates: Tensor) -> Tensor:
    """For each place, the update that `choice` marks. Masks and integers stay with the host, which has no product."""
    if not (updates.is_mask and choice.suits_host):
        return matmul(cast(choice, FLOAT), updates)
    numbers = reduce_rows("sum", elementwise("where", choice, choice.draft.constant(np.arange(choice.shape[-1])), 0))
    shape = with_length(updates.shape, updates.rank - 2, choice.shape[-2])
    return make("gather_elements", [updates, broadcast(numbers, shape)], shape, None, Attributes(updates.rank - 2))


def _in_range(indices: Tensor, length: int) -> Tensor:
    """Counted from the start. Looking them up makes the host refuse one that lies outside."""
    if not indices.suits_host:
        return elementwise("where", elementwise("less", indices, 0, dtype=BOOL), add(indices, length), indices)
    if indices.value is not None:
        return indices.draft.constant(np.asarray(np.arange(length)[indices.value]))
    return make("gather", [indices.draft.constant(np.arange(length)), indices], indices.shape)


def _grouped(x: Tensor, kept: list[int], *groups: Sequence[int]) -> Tensor:
    """Some axes as they are, and then one axis for each group of the others."""
    joined = (math.prod(x.shape[axis] for axis in group) for group in groups)
    ordered = transpose(x, [axis for group in (kept, *groups) for axis in group])
    return reshape(ordered, (*(x.shape[axis] for axis in kept), *joined))


def _column(indices: Tensor, number: int) -> Tensor:
    """The indices into one axis."""
    last = indices.rank - 1
    if indices.op == Op.CONCAT and indices.attributes.axis == last and len(indices.operands) == indices.shape[last]:
        return reshape(indices.operands[number], indices.shape[:last])
    return reshape(part(indices, last, range(number, number + 1)), indices.shape[:last])


def _whole_axes(columns: list[Tensor], shape: tuple[int, ...]) -> dict[int, int]:
    """The data's axes whose indices only count along an axis of the updates, each with that axis."""
    found: dict[int, int] = {}
    for axis, column in enumerate(columns):
        counters = np.indices(column.shape, sparse=True) if column.value is not None else ()
        for other, counter in enumerate(counters):
            if counter.size == shape[axis] and other not in found.values() and np.all(column.value == counter):
                found.setdefault(axis, other)
    return found


def _compact(indices: Tensor) -> Tensor:
    """With a length of 1 along the axes that it was only broadcast to."""
    if indices.op == Op.BROADCAST:
        (narrow,) = indices.operands
        return _compact(reshape(narrow, (1,) * (indices.rank - narrow.rank) + narrow.shape))
    return indices
