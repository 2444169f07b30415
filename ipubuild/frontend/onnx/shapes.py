"""The shapes and types of a model's inputs: what the file declares, completed by what the user gives."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from ipubuild.ir.graph import HostType
from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion

Declared = list[int | str]
"""Each axis has a length, a name, or "" for neither."""
_LIKELY_LENGTHS = {4: (1, 3, 224, 224)}


def declared_type(value: onnx.ValueInfoProto, role: str) -> HostType:
    code = value.type.tensor_type.elem_type
    name = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code)).name if code else "no tensor"
    if name not in list(HostType):
        raise InputError(f"{role} {value.name} is {name}; export the model with floats, integers and booleans only")
    return HostType(name)


def input_shapes(inputs: Sequence[onnx.ValueInfoProto], given: Mapping[str, Shape]) -> dict[str, Shape]:
    """An axis's name carries its length from one input to the others."""
    declared = {value.name: _declared(value) for value in inputs}
    named: dict[int | str, int] = {}
    named_in: dict[int | str, str] = {}
    for name, shape in given.items():
        if name not in declared:
            raise InputError(f"a shape is given for {name!r}, which is no input; {suggestion(name, declared)}")
        axes = [""] * len(shape) if declared[name] is None else declared[name] or []
        if len(axes) != len(shape) or any(a != n for a, n in zip(axes, shape, strict=True) if isinstance(a, int)):
            raise InputError(f"input {name} is {_shown(axes)} in the file, so it cannot be {show_shape(shape)}")
        for axis, length in zip(axes, shape, strict=True):
            first, first_input = named.setdefault(axis, length), named_in.setdefault(axis, name)
            if axis and first != length:
                raise InputError(f"axis {axis} is {first} in {first_input} and {length} in {name}; give it one length")
    shapes, still_open = dict(given), dict[str, Declared]()
    for name, known in declared.items():
        lengths = [axis and named.get(axis, axis) for axis in (["", ""] if known is None else known)]
        if name not in given and any(isinstance(length, str) for length in lengths):
            still_open[name] = lengths
        elif name not in given:
            shapes[name] = tuple(map(int, lengths))
    if still_open:
        listed = ", ".join(f"{name} is {_shown(axes)}" for name, axes in still_open.items())
        options = " ".join(f"--shape {name}={_example(axes)}" for name, axes in still_open.items())
        raise InputError(
            f"some axes are open ({listed}); fix them with lengths of your own, as in `{options}`, "
            "or under `shapes` in params.yaml"
        )
    return shapes


def _declared(value: onnx.ValueInfoProto) -> Declared | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    axes = value.type.tensor_type.shape.dim
    return [axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param for axis in axes]


def _shown(axes: Sequence[int | str]) -> str:
    return " x ".join("?" if axis == "" else str(axis) for axis in axes) or "a scalar"


def _example(axes: Declared) -> str:
    likely = _LIKELY_LENGTHS.get(len(axes), (1, *[128] * len(axes)))
    return "x".join(str(axis if isinstance(axis, int) else n) for axis, n in zip(axes, likely, strict=False))
