"""The host's side of state: from the inputs that a caller may give to the chip's nodes that keep them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ipubuild.ir.data import require_representable
from ipubuild.ir.graph import Graph, Names, Op
from ipubuild.support.arrays import Array


class StateValue(NamedTuple):
    node: int
    iteration: int | None
    """Which part of the node it is, if each iteration of a Repeat has its own."""
    values: Array


def given_state(graph: Graph, names: Names, inputs: Mapping[str, Array], where: str) -> Iterator[StateValue]:
    """What those of a call's inputs set that are state."""
    for index, node in enumerate(graph.nodes):
        for position, source in enumerate(node.operands if node.op == Op.STATE else ()):
            if (name := names.nodes[source]) in inputs:
                values = require_representable(inputs[name], node.type.precision, f"{where}: {name}")
                yield StateValue(index, position if len(node.operands) > 1 else None, values)


def starting_state(graph: Graph, names: Names, inputs: Mapping[str, Array], where: str) -> dict[int, Array]:
    """By node: the state that a first call sets, with zeros in the parts that it does not."""
    found: dict[int, Array] = {}
    for node, iteration, values in given_state(graph, names, inputs, where):
        if node not in found:
            found[node] = np.zeros(graph.nodes[node].type.shape, np.float32)
        found[node][... if iteration is None else iteration] = values
    return found
