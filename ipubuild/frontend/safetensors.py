"""Finding the tensors in a safetensors file's bytes. The format's own library would open the file again, or copy it.

u64 length, little-endian | JSON of that length: each tensor's dtype, shape and data_offsets | the tensors' bytes
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ipubuild.engine.encoding import Bytes
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError

FLOAT_TYPES = {"F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8"}
_MAX_HEADER_BYTES = 100_000_000
"""The format's own limit."""


class StoredTensor(NamedTuple):
    dtype: str
    shape: Shape
    data: memoryview

    def values(self) -> Array:
        """Only for `FLOAT_TYPES`. A BF16 is the upper half of an F32, and comes as that."""
        values = np.frombuffer(self.data, FLOAT_TYPES[self.dtype]).reshape(self.shape)
        return (values.astype(np.uint32) << 16).view(np.float32) if self.dtype == "BF16" else values


def stored_tensors(path: Path, data: Bytes) -> dict[str, StoredTensor]:
    header_bytes = int.from_bytes(data[:8], "little")
    try:
        if header_bytes > min(len(data) - 8, _MAX_HEADER_BYTES):
            raise ValueError("its header is too long")
        header = json.loads(bytes(data[8 : 8 + header_bytes]))
        body = memoryview(data)[8 + header_bytes :]
        return {name: _stored(name, body, **entry) for name, entry in header.items() if name != "__metadata__"}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: this is cut off, or is no safetensors file ({error}); copy it again") from None


def _stored(
    name: str, body: memoryview, /, dtype: str, shape: list[int], data_offsets: list[int], **_: object
) -> StoredTensor:
    start, end = data_offsets
    if not all(type(number) is int and number >= 0 for number in (*shape, start, end)) or not start <= end <= len(body):
        raise ValueError(f"{name} does not lie within the file")
    if dtype in FLOAT_TYPES and end - start != math.prod(shape) * np.dtype(FLOAT_TYPES[dtype]).itemsize:
        raise ValueError(f"the size of {name} is not that of its shape")
    return StoredTensor(dtype, tuple(shape) or (1,), body[start:end])
