"""The tensors that users give and take, by name: what a package is run on, and what a device answered."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ipubuild.ir.data import as_array
from ipubuild.ir.graph import Graph, Names
from ipubuild.ir.model import Source
from ipubuild.ir.package.contents import Contents, Weights
from ipubuild.ir.views import show_shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.verify.simulate.host_nodes import HostNodes
from ipubuild.verify.simulate.state import starting_state
from ipubuild.verify.simulate.tensors import by_node


class Uncompiled(NamedTuple):
    graph: Graph
    names: Names
    weights: Weights
    source: Source | None


class NamedArrays(NamedTuple):
    arrays: Mapping[str, Any]
    where: str


class CallTensors(NamedTuple):
    """Both are by call."""

    named: tuple[dict[str, Array], ...]
    """Only the first has the inputs that are state."""
    supplied: tuple[dict[int, Array], ...]
    """By node. Other tensors take the package's values. Weights and state are taken from the first."""


def call_tensors(model: Contents | Uncompiled, given: NamedArrays | None, calls: int) -> CallTensors:
    arrays, where = given or ({}, "the test values")
    if model.source is None:
        supplied = by_node(arrays, model.graph, model.names, where)
        return CallTensors(
            ({model.names.nodes[node]: array for node, array in supplied.items()},) * calls, (supplied,) * calls
        )
    host = HostNodes(model.graph, model.names, model.weights.data, model.source.state)
    if given:
        inputs = host.checked_inputs(arrays, where)
        later = {name: array for name, array in inputs.items() if name not in model.source.state}
        supplied = host.feeds(inputs, where) | starting_state(model.graph, model.names, inputs, where)
        return CallTensors((host.zero_state() | inputs, *(later,) * (calls - 1)), (supplied,) * calls)
    first, *rest = named = [host.sample_inputs(model.weights.seed, call) for call in range(calls)]
    return CallTensors((host.zero_state() | first, *rest), tuple(host.feeds(inputs, where) for inputs in named))


def output_nodes(model: Contents | Uncompiled) -> dict[str, int]:
    """By the names that users see. The chip's own outputs are other ones if the host has a tail."""
    if model.source:
        return {output.name: output.node for output in model.source.outputs}
    return dict(zip(model.names.outputs, model.graph.outputs, strict=True))


def named_outputs(
    model: Contents | Uncompiled, inputs: Mapping[str, Array], results: Sequence[Array]
) -> dict[str, Array]:
    """What the user gets of the chip's results: F32, or an imported model's own outputs."""
    if model.source:
        host = HostNodes(model.graph, model.names, model.weights.data, model.source.state)
        return host.outputs(model.source, inputs, results)
    return dict(zip(model.names.outputs, results, strict=True))


def checked_outputs(model: Contents, given: NamedArrays) -> tuple[Array, ...]:
    """In the order of the model's outputs."""
    (arrays, where), names, found = given, output_nodes(model), []
    for name in arrays.keys() - set(names):
        raise InputError(f"{where}: the model has no output {name!r}; {suggestion(name, names)}")
    for name, node in names.items():
        shape = model.graph.nodes[node].type.shape
        array = as_array(arrays.get(name), f"{where}: {name}")
        if array.shape != shape or array.dtype.kind not in "biuf":
            held = f"is {array.dtype}[{show_shape(array.shape)}]" if name in arrays else "is missing"
            raise InputError(f"{where}: output {name} {held}; give numbers of the shape {show_shape(shape)}")
        found.append(array)
    return tuple(found)
