"""Opening an ONNX file without copying its weights.

The protobuf library copies all that it parses. So the initializers' bytes are first cut out, by walking the
message's fields, and they become arrays over the file's own bytes. That halves the peak memory: a 288 MiB
model takes 288 MiB, and 576 with `onnx.load`.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ipubuild.engine.encoding import Bytes
from ipubuild.frontend.digests import Contents
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError

_TO_RAW_DATA = (7, 5, 9)
"""The field numbers of `ModelProto.graph`, `GraphProto.initializer` and `TensorProto.raw_data`."""
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def open_model(path: Path, contents: Contents) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model, and the values of its initializers."""
    model, raw = _parse(path, contents[path])
    tensors = zip(model.graph.initializer, raw, strict=True)
    return model, {tensor.name: tensor_values(tensor, path, contents, data) for tensor, data in tensors}


def external_locations(path: Path, contents: Contents) -> list[str]:
    model, _ = _parse(path, contents[path])
    return sorted({_external(tensor)["location"] for tensor in _tensors_in(model) if _external(tensor)})


def for_runtime(path: Path, contents: Contents) -> tuple[bytes, dict[str, Bytes]]:
    """The model, and its external files by location.

    onnxruntime takes only the main graph's initializers from memory, so other external tensors go into the model.
    """
    if not external_locations(path, contents):
        return bytes(contents[path]), {}
    model = onnx.ModelProto.FromString(bytes(contents[path]))
    for holder in (*model.graph.node, *model.graph.sparse_initializer, *model.functions):
        for tensor in filter(_external, _tensors_in(holder)):
            tensor.raw_data = tensor_values(tensor, path, contents).tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    locations = {_external(tensor)["location"] for tensor in model.graph.initializer if _external(tensor)}
    return model.SerializeToString(), {location: contents[path.parent / location] for location in locations}


def tensor_values(tensor: onnx.TensorProto, path: Path, contents: Contents, raw: memoryview | None = None) -> Array:
    try:
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        size_bytes = math.prod(tensor.dims) * dtype.itemsize
        if external := _external(tensor):
            path, offset = path.parent / external["location"], int(external.get("offset", 0))
            raw = memoryview(contents[path])[offset:][: int(external.get("length", size_bytes))]
        if raw is None:
            return onnx.numpy_helper.to_array(tensor)
        if len(raw) != size_bytes:
            raise ValueError(f"it has {len(raw):,} bytes, and needs {size_bytes:,}")
        return np.frombuffer(raw, dtype).reshape(tuple(tensor.dims))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path}: tensor {tensor.name} cannot be read ({error}); the file is cut off or damaged, "
            "so copy or export it again"
        ) from None


def _parse(path: Path, data: Bytes) -> tuple[onnx.ModelProto, list[memoryview | None]]:
    raw: list[memoryview | None] = []
    try:
        model = onnx.ModelProto.FromString(_without_raw_data(memoryview(data), _TO_RAW_DATA, raw))
        if not (model.graph.output and model.opset_import):
            raise ValueError("it has no outputs or no opset")
        texts = [text for node in model.graph.node for text in (node.op_type, node.name, *node.input, *node.output)]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("a name is not UTF-8")
    except MemoryError:
        raise
    except Exception as error:  # The protobuf library has an error class of its own.
        raise InputError(f"{path}: this is cut off, or is no ONNX model ({error}); copy or export it again") from None
    # Packed integers have fewer bytes than elements, and would pass for damage.
    if quantizers := sorted({node.op_type for node in model.graph.node if _is_quantized(node.op_type)}):
        raise InputError(
            f"{path}: this model is quantized to integers ({', '.join(quantizers)}), and the chip computes in floating "
            "point; give the unquantized model, and `precision: fp8` to make it small"
        )
    return model, raw


def _is_quantized(op: str) -> bool:
    return any(word in op.lower() for word in ("quantize", "qlinear", "integer", "nbits", "qgemm", "qattention"))


def _without_raw_data(message: memoryview, route: tuple[int, ...], raw: list[memoryview | None]) -> bytes:
    """The message again. `raw` gains an entry for each initializer."""
    kept = bytearray()
    if len(route) == 1:
        raw.append(None)
    for number, field, payload in _fields(message):
        if number != route[0] or payload is None:
            kept += field
        elif len(route) == 1:
            raw[-1] = payload
        else:
            inner = _without_raw_data(payload, route[1:], raw)
            kept += bytes([number << 3 | _SIZED]) + _varint_bytes(len(inner)) + inner
    return bytes(kept)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, all its bytes, and its payload if it has a length."""
    start = 0
    while start < len(message):
        tag, body = _varint(message, start)
        number, kind = divmod(tag, 8)
        if kind == _SIZED:
            size, body = _varint(message, body)
            end = body + size
        elif kind == _VARINT:
            end = _varint(message, body)[1]
        else:
            end = body + _FIXED_BYTES.get(kind, len(message))
        if end > len(message) or not number:
            raise ValueError("a field runs past the end")
        yield number, message[start:end], message[body:end] if kind == _SIZED else None
        start = end


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number runs past the end")


def _varint_bytes(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint_bytes(value >> 7)


def _external(tensor: onnx.TensorProto) -> dict[str, str]:
    is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
    return {"location": "", **{entry.key: entry.value for entry in tensor.external_data}} if is_external else {}


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """At any depth: attributes and subgraphs can have external data too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.name != "metadata_props":
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(inner)
