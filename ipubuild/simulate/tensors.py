"""The values that a call runs on: those that the user supplies, else the package's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ipubuild.arrays import Array
from ipubuild.errors import InputError, suggestion
from ipubuild.graph.data import Random, generate, require_representable
from ipubuild.graph.nodes import HOST_OPS, Graph, Names, Op
from ipubuild.graph.views import Shape, show_shape
from ipubuild.package.contents import Weights


class Tensors(NamedTuple):
    weights: Weights
    supplied: Mapping[int, Array]
    call: int = 0

    def weight(self, node: int, shape: Shape) -> Array:
        return self._values(node, shape, stream=node)

    def input(self, node: int, shape: Shape) -> Array:
        """Random inputs differ from call to call, so that stale results cannot pass for fresh ones."""
        return self._values(node, shape, stream=node + (self.call << 32))

    def _values(self, node: int, shape: Shape, stream: int) -> Array:
        data = self.supplied.get(node, self.weights.data[node])
        return generate(data, shape, self.weights.seed, stream) if isinstance(data, Random) else data


def by_node(
    arrays: Mapping[str, Any], graph: Graph, names: Names, where: str, kinds: frozenset[Op] = HOST_OPS
) -> dict[int, Array]:
    """Check tensors that the user named against the model's inputs and weights."""
    nodes = {name: index for index, name in enumerate(names.nodes) if graph.nodes[index].op in kinds}
    found = {}
    for name, values in arrays.items():
        if name not in nodes:
            raise InputError(
                f"{where}: the model has no {' or '.join(sorted(kinds))} {name!r}; {suggestion(name, nodes)}"
            )
        array, (shape, precision) = np.asarray(values), graph.nodes[nodes[name]].type
        if array.shape != shape:
            raise InputError(
                f"{where}: {name} has shape {show_shape(array.shape)}; give it the shape {show_shape(shape)}"
            )
        found[nodes[name]] = require_representable(array, precision, f"{where}: {name}")
    return found
