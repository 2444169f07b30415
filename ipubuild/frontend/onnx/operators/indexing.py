"""Operators that choose elements by their positions."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, axis_of, integers
from ipubuild.frontend.operations import elementwise, make, with_length
from ipubuild.ir.graph import Attributes

OPERATORS = Table()


@OPERATORS.add("Trilu")
def _triangle(site: Site, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    ones, offset = np.ones(x.shape[-2:], bool), 0 if k is None else integers(k, "diagonal")[0]
    return elementwise("where", x.draft.constant((np.triu if upper else np.tril)(ones, offset)), x, 0)


@OPERATORS.add("Gather")
def gather(site: Site, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.rank)
    is_table = x.value is not None and x.is_float and x.rank == 2 and axis == 0 and indices.value is None
    shape = with_length(x.shape, axis, *indices.shape)
    return make("look_up" if is_table else "gather", [x, indices], shape, attributes=Attributes(axis=axis))


@OPERATORS.add("GatherElements")
def _gather_elements(site: Site, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return make("gather_elements", [x, indices], indices.shape, attributes=Attributes(axis=axis_of(axis, x.rank)))


@OPERATORS.add("GatherND")
def _gather_nd(site: Site, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    shape = (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :])
    return make("gather_nd", [x, indices], shape, attributes=Attributes(axis=batch_dims))
