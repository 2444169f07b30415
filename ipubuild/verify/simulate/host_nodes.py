"""Running the host's nodes: from an imported model's own inputs to the chip's, and back from the chip's outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ipubuild.ir.data import Data, Random, as_array, generate, require_representable
from ipubuild.ir.graph import VIEW_OPS, Graph, HostType, Names, Op, TensorType
from ipubuild.ir.host_functions import INDEXING
from ipubuild.ir.model import Source
from ipubuild.ir.views import show_shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.precision import Precision
from ipubuild.verify.simulate.host_functions import IndexRangeError, evaluate

_KEEP_VALUES = VIEW_OPS | {Op.CONCAT, Op.CAST}
_WORKING_TYPES: dict[str, str] = {HostType.FLOAT16: HostType.FLOAT32}


class HostNodes:
    def __init__(self, graph: Graph, names: Names, data: Mapping[int, Data], state: Collection[str] = ()) -> None:
        """`state` names the inputs that stay on the chip."""
        self._graph, self._names, self._data, self._state = graph, names.nodes, data, state
        self._nodes = {index: node for index, node in enumerate(graph.nodes) if node.on_host}
        self._inputs = {names.nodes[index]: index for index, node in self._nodes.items() if node.op == Op.INPUT}
        kept = (index for index, node in enumerate(graph.nodes) if node.op in (Op.CONSTANT, Op.WEIGHT, Op.SCALAR))
        self._constants = {names.nodes[index] for index in kept}

    def checked_inputs(self, arrays: Mapping[str, Any], where: str) -> dict[str, Array]:
        """All of the model's inputs, in their own types. State may be left out, and so may an input that is empty."""
        known, found = self._inputs, {}
        if not isinstance(arrays, Mapping):
            raise InputError(f"{where}: tensors go by name; give a dict of arrays, with the keys {', '.join(known)}")
        for name in arrays:
            if name in self._constants and name not in known:
                raise InputError(
                    f"{where}: {name} was compiled as a constant; if the file lists it as an input, build with "
                    f"`--shape {name}=SHAPE` to make it one"
                )
            if name not in known:
                raise InputError(f"{where}: the model has no input {name!r}; {suggestion(name, known)}")
        for name, index in known.items():
            wanted = self._nodes[index].type
            if name in self._state and name not in arrays:
                continue
            default = self._data.get(index) if all(wanted.shape) else np.zeros(wanted.shape)
            if name not in arrays and default is None:
                raise InputError(f"{where}: input {name} is missing; give it as {wanted}")
            array = as_array(arrays.get(name, default), f"{where}: {name}")
            if array.shape != wanted.shape:
                raise InputError(
                    f"{where}: {name} has shape {show_shape(array.shape)}; give it the shape "
                    f"{show_shape(wanted.shape)}, or build the model for its shape"
                )
            found[name] = _converted(array, wanted.dtype, f"{where}: {name}")
        return found

    def sample_inputs(self, seed: int, call: int) -> dict[str, Array]:
        """Test values: ids that the tables have, masks that pad the end of each row, and bell-shaped numbers."""
        names = (name for name in self._inputs if name not in self._state)
        return {name: self._sample(name, seed, place + (call << 32)) for place, name in enumerate(names)}

    def zero_state(self) -> dict[str, Array]:
        types = {name: self._nodes[self._inputs[name]].type for name in self._state}
        return {name: np.zeros(shape, dtype) for name, (shape, dtype, _) in types.items()}

    def feeds(self, inputs: Mapping[str, Array], where: str) -> dict[int, Array]:
        """The values of the chip's inputs, by node."""
        values = self._values(sorted(self._nodes.keys() - self._graph.tail()), inputs, {}, where)
        return {
            slot: require_representable(values[source], node.type.precision, f"{where}: {self._names[source]}")
            for slot, node in enumerate(self._graph.nodes)
            if node.op == Op.INPUT
            for source in node.operands
        }

    def outputs(self, source: Source, inputs: Mapping[str, Array], results: Sequence[Array]) -> dict[str, Array]:
        """The model's outputs in its own types, from the results of a call that had these inputs."""
        needed = self._graph.needed_for(output.node for output in source.outputs if output.node in self._nodes)
        known = dict(zip(self._graph.outputs, results, strict=True))
        values = self._values([index for index in needed if index in self._nodes], inputs, known, "after the call")
        with np.errstate(over="ignore"):
            return {name: values[node].astype(dtype) for name, node, dtype in source.outputs}

    def _values(
        self, nodes: Sequence[int], inputs: Mapping[str, Array], known: Mapping[int, Array], where: str
    ) -> dict[int, Array]:
        values = dict(known)
        for index in nodes:
            node = self._nodes[index]
            if node.op == Op.CONSTANT:  # A table stays as it is stored: only the rows that are looked up are widened.
                values[index] = np.asarray(self._data[index])
            elif node.op != Op.INPUT or self._names[index] not in self._state:
                value = inputs[self._names[index]] if node.op == Op.INPUT else self._computed(index, values, where)
                with np.errstate(invalid="ignore"):
                    values[index] = np.asarray(value, _WORKING_TYPES.get(node.type.dtype, node.type.dtype))
        return values

    def _sample(self, name: str, seed: int, stream: int) -> Array:
        shape, dtype, _ = self._nodes[self._inputs[name]].type
        if (default := self._data.get(self._inputs[name])) is not None:
            return np.asarray(default)
        if dtype.startswith("float") and "mask" not in name.lower():
            return generate(Random(), TensorType(shape, Precision.F16), seed, stream).astype(dtype)
        draws = np.asarray(np.random.PCG64([seed, stream]).random_raw(shape))
        if limit := self._index_limit(self._inputs[name]):
            return np.asarray(draws % limit, dtype)
        if self._state or not draws.size:  # Padding would hide the newest part of a state.
            return np.ones(shape, dtype)
        length = shape[-1] if shape else 1
        padding = draws.reshape(-1, length)[:, :1] % (length // 2 + 1)
        return np.asarray(np.arange(length) < length - padding, dtype).reshape(shape)

    def _index_limit(self, source: int) -> int | None:
        """The length of the shortest axis that an input's values index."""
        same, limits = {source}, list[int]()
        for index, node in self._nodes.items():
            if node.op in _KEEP_VALUES and not same.isdisjoint(node.operands):
                same.add(index)
            if node.op in INDEXING and node.operands[-1] in same:
                indexed, indices = (self._nodes[operand].type.shape for operand in node.operands)
                limits += indexed[node.attributes.axis :][: indices[-1] if node.op == "gather_nd" else 1]
        return min(limits, default=None)

    def _computed(self, index: int, values: Mapping[int, Array], where: str) -> Array:
        node, name = self._nodes[index], self._names[index]
        try:
            value = evaluate(node, [values[operand] for operand in node.operands])
            if value.shape == node.type.shape:
                return value
        except IndexRangeError as error:
            ids = node.operands[-1]
            while (view := self._nodes[ids]).op in _KEEP_VALUES and values[view.operands[0]].shape == view.type.shape:
                ids = view.operands[0]
            raise InputError(f"{where}: {self._names[ids]}{error}, for the look-up {name}") from None
        except (ValueError, TypeError, IndexError):
            pass
        raise InputError(f"host step {name} does not give {node.type}; the package is damaged, so build it again")


def _converted(array: Array, dtype: str, where: str) -> Array:
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = np.array(array, dtype, order="C")
        if converted.dtype.kind == "f" or (converted == array).all():
            return converted
    raise InputError(f"{where} holds {array.dtype} values that {dtype} cannot; give {dtype}")
