"""Running an imported model's front: from its own inputs to the device's, and back from the device's outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ipubuild.ir.data import Random, as_array, generate, require_representable
from ipubuild.ir.front import CONSTANT, INPUT, Front, HostStep
from ipubuild.ir.graph import Graph, Op, TensorType
from ipubuild.ir.host_functions import INDEXING, IndexRangeError, evaluate
from ipubuild.ir.views import show_shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError, suggestion
from ipubuild.target.precision import Precision

_KEEP_VALUES = frozenset({"reshape", "transpose", "broadcast", "slice", "concat", "cast"})


def checked_inputs(front: Front, arrays: Mapping[str, Any], where: str) -> dict[str, Array]:
    """All of the model's inputs, in their own types."""
    known, found = front.inputs, {}
    if not isinstance(arrays, Mapping):
        raise InputError(f"{where}: tensors go by name; give a dict of arrays, with the keys {', '.join(known)}")
    for name in arrays:
        if name not in known:
            raise InputError(f"{where}: the model has no input {name!r}; {suggestion(name, known)}")
    for name, index in known.items():
        step = front.steps[index]
        if name not in arrays:
            raise InputError(f"{where}: input {name} is missing; give it as {step.type}")
        array = as_array(arrays[name], f"{where}: {name}")
        if array.shape != step.shape:
            raise InputError(
                f"{where}: {name} has shape {show_shape(array.shape)}; give it the shape {show_shape(step.shape)}, "
                "or build the model for its shape"
            )
        found[name] = _converted(array, step, where)
    return found


def _converted(array: Array, step: HostStep, where: str) -> Array:
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = np.array(array, step.dtype, order="C")
        if converted.dtype.kind == "f" or (converted == array).all():
            return converted
    raise InputError(f"{where}: {step.name} holds {array.dtype} values that {step.dtype} cannot; give {step.dtype}")


def sample_inputs(front: Front, seed: int, call: int) -> dict[str, Array]:
    """Test values: ids that the tables have, masks that pad the end of each row, and bell-shaped numbers."""
    return {name: _sample(front, index, seed, index + (call << 32)) for name, index in front.inputs.items()}


def _sample(front: Front, index: int, seed: int, stream: int) -> Array:
    name, _, _, shape, dtype, _ = front.steps[index]
    if dtype.startswith("float") and "mask" not in name.lower():
        return generate(Random(), TensorType(shape, Precision.F16), seed, stream).astype(dtype)
    draws = np.asarray(np.random.PCG64([seed, stream]).random_raw(shape))
    if limit := _index_limit(front, index):
        return np.asarray(draws % limit, dtype)
    length = shape[-1] if shape else 1
    padding = draws.reshape(-1, length)[:, :1] % (length // 2 + 1)
    return np.asarray(np.arange(length) < length - padding, dtype).reshape(shape)


def _index_limit(front: Front, index: int) -> int | None:
    """The length of the shortest axis that an input's values index."""
    same, limits = {index}, list[int]()
    for number, step in enumerate(front.steps):
        if step.function in _KEEP_VALUES and not same.isdisjoint(step.operands):
            same.add(number)
        if step.function in INDEXING and step.operands[1] in same:
            indexed, indices = (front.steps[it].shape for it in step.operands)
            axes = indices[-1] if step.function == "gather_nd" else 1
            limits += indexed[sum(step.arguments) :][:axes]
    return min(limits, default=None)


def device_inputs(front: Front, graph: Graph, inputs: Mapping[str, Array], where: str) -> dict[int, Array]:
    """By node."""
    values: list[Array] = []
    for index, step in enumerate(front.steps):
        if step.function in (INPUT, CONSTANT):
            value = inputs[step.name] if step.function == INPUT else front.constants[index]
        else:
            value = _computed(front, step, [values[it] for it in step.operands], where)
        # A table stays as it is stored: only the rows that are looked up are widened.
        values.append(value if step.function == CONSTANT else np.asarray(value, _working_type(step.dtype)))
    slots = [index for index, node in enumerate(graph.nodes) if node.op is Op.INPUT]
    return {
        slot: require_representable(
            values[feed], graph.nodes[slot].type.precision, f"{where}: {front.steps[feed].name}"
        )
        for slot, feed in zip(slots, front.feeds, strict=True)
    }


def _working_type(dtype: str) -> str:
    return "float32" if dtype == "float16" else dtype


def _computed(front: Front, step: HostStep, operands: list[Array], where: str) -> Array:
    try:
        value = evaluate(step.function, operands, step.shape, step.arguments)
        if value.shape == step.shape:
            return value
    except IndexRangeError as error:
        indices = front.steps[step.operands[1]]
        while indices.function in _KEEP_VALUES and front.steps[indices.operands[0]].shape == indices.shape:
            indices = front.steps[indices.operands[0]]
        raise InputError(f"{where}: {indices.name}{error}, for the look-up {step.name}") from None
    except (ValueError, TypeError, IndexError):
        pass
    raise InputError(f"host step {step.name} does not give {step.type}; the package is damaged, so build it again")


def typed_outputs(front: Front | None, outputs: Sequence[Array]) -> tuple[Array, ...]:
    """In an imported model's own types. Other models give F32."""
    if front is None:
        return tuple(outputs)
    with np.errstate(over="ignore"):
        return tuple(it.astype(dtype) for it, dtype in zip(outputs, front.output_dtypes, strict=True))
