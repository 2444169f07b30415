"""Operators that find where the largest or the smallest elements are, and that mark such places."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, Translation, axis_of, integers
from ipubuild.frontend.operations import BOOL, FLOAT, add, cast, elementwise, make, part, require, reshape, with_length
from ipubuild.ir.graph import Attributes, HostType

OPERATORS = Table()


def _ranked(op: str, x: Tensor, axis: int, count: int = 1, *, last_wins: bool = False) -> Tensor:
    require(0 <= count <= x.shape[axis], f"an axis of {x.shape[axis]} does not have {count} elements")
    attributes = Attributes(axis=axis, steps=(-1,) * last_wins)
    return make(op, [x], with_length(x.shape, axis, count), HostType.INT64, attributes)


def _place_of(op: str) -> Translation:
    def translate(site: Site, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        places = _ranked(op, x, axis := axis_of(axis, x.rank), last_wins=bool(select_last_index))
        return places if keepdims else reshape(places, with_length(x.shape, axis))

    return translate


OPERATORS |= {"ArgMax": _place_of("arg_max"), "ArgMin": _place_of("arg_min")}


@OPERATORS.add("TopK")
def _top(site: Site, x: Tensor, count: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    places = _ranked("arg_max" if largest else "arg_min", x, axis := axis_of(axis, x.rank), *integers(count, "K"))
    return [make("gather_elements", [x, places], places.shape, attributes=Attributes(axis=axis)), places]


def _marked(places: Tensor, axis: int, length: int) -> Tensor:
    """`places` has a length of 1 along the axis."""
    counting = np.arange(length, dtype=places.dtype).reshape(with_length((1,) * places.rank, axis, length))
    return elementwise("equal", places, places.draft.constant(counting), dtype=BOOL)


@OPERATORS.add("Hardmax")
def _hardmax(site: Site, x: Tensor, *, axis: int | None = None) -> Tensor:
    flattens = site.opset < 13
    axis = axis_of((1 if flattens else -1) if axis is None else axis, x.rank)
    rows = reshape(x, (*x.shape[:axis], int(np.prod(x.shape[axis:])))) if flattens else x
    return reshape(cast(_marked(_ranked("arg_max", rows, axis), axis, rows.shape[axis]), FLOAT), x.shape)


@OPERATORS.add("OneHot")
def _one_hot(site: Site, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    (length,), axis = integers(depth, "depth"), axis_of(axis, indices.rank + 1)
    places = reshape(cast(indices, HostType.INT64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    marked = elementwise("or", _marked(places, axis, length), _marked(add(places, length), axis, length))
    return elementwise("where", marked, part(values, 0, range(1, 2)), part(values, 0, range(1)))
