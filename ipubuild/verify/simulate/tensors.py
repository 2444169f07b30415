"""The values that a call runs on: those that the user supplies, else the package's."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.data import RandomStream, as_array, generate, require_representable
from ipubuild.ir.graph import HOST_OPS, Graph, Names, Op, TensorType
from ipubuild.ir.package.contents import Weights
from ipubuild.ir.views import show_shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion


class Tensors(NamedTuple):
    weights: Weights
    supplied: Mapping[int, Array]
    call: int = 0

    def values(self, node: int, part: TensorType, iteration: int | None, *, varies: bool) -> Array:
        """A tensor, or one iteration's part of it, which has the type `part`.

        With `varies`, random values differ from call to call, so that stale results cannot pass for fresh ones.
        """
        data = self.supplied[node] if node in self.supplied else self.weights.data[node]
        if not isinstance(data, RandomStream):
            return data if iteration is None else np.asarray(data[iteration])
        skip = (iteration or 0) * math.prod(part.shape)
        return generate(data, part, self.weights.seed, data.stream + (self.call * varies << 32), skip)

    def source(self, graph: Graph) -> Callable[[int, int | None], Array]:
        """The same values, for the reference."""

        def source(node: int, iteration: int | None) -> Array:
            op, whole = graph.nodes[node].op, graph.nodes[node].type
            part = whole if iteration is None else whole._replace(shape=whole.shape[1:])
            return self.values(node, part, iteration, varies=op == Op.INPUT)

        return source


def by_node(
    arrays: Mapping[str, Any], graph: Graph, names: Names, where: str, kinds: frozenset[str] = HOST_OPS
) -> dict[int, Array]:
    """Check tensors that the user named against the model's inputs and weights."""
    nodes = {name: index for index, name in enumerate(names.nodes) if graph.nodes[index].op in kinds}
    if not isinstance(arrays, Mapping):
        raise InputError(f"{where}: tensors go by name; give a dict of arrays, with keys from {', '.join(nodes)}")
    found = {}
    for name, values in arrays.items():
        if name not in nodes:
            wanted_kinds = " or ".join(sorted(kinds - {Op.STATE}))  # To a user, a state is an input.
            raise InputError(f"{where}: the model has no {wanted_kinds} {name!r}; {suggestion(name, nodes)}")
        array, wanted = as_array(values, f"{where}: {name}"), graph.nodes[nodes[name]].type
        if array.shape != wanted.shape:
            raise InputError(
                f"{where}: {name} has shape {show_shape(array.shape)}; give it the shape {show_shape(wanted.shape)}"
            )
        found[nodes[name]] = require_representable(array, wanted.precision, f"{where}: {name}")
    return found
