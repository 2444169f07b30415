"""Records as plain dicts, tuples and arrays, so that a stored file names no class and survives refactoring."""

import contextlib
import dataclasses
import enum
import functools
import types
import typing
from typing import Any

import numpy as np

from ipubuild.support.errors import InputError


class ShapeError(ValueError):
    """Plain data does not have the form of the type that it should become."""


def to_plain(value: Any) -> Any:
    if fields := _fields(type(value)):  # type: ignore[arg-type]
        return {name: to_plain(getattr(value, name)) for name in fields}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, tuple):
        return tuple(map(to_plain, value))
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return value


def from_plain(kind: Any, data: Any, where: str) -> Any:
    """Rebuild a value of the annotated type, checking every part of it."""
    kind = getattr(kind, "__value__", kind)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return from_plain(option, data, where)
            except ShapeError:
                continue
    elif fields := _fields(origin):
        if type(data) is dict and data.keys() == fields.keys():
            values = {name: from_plain(hint, data[name], f"{where}.{name}") for name, hint in fields.items()}
            with contextlib.suppress(InputError):
                return kind(**values)
    elif issubclass(origin, enum.Enum):
        if type(data) is str and data in list(origin):
            return kind(data)
    elif type(data) is origin is tuple:
        return tuple(from_plain(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(data))
    elif type(data) is origin is dict:
        return {
            from_plain(arguments[0], key, where): from_plain(arguments[1], it, f"{where}[{key}]")
            for key, it in data.items()
        }
    elif type(data) is origin is np.ndarray:
        scalar = typing.get_args(arguments[1])[0]
        if (
            not isinstance(scalar := typing.get_origin(scalar) or scalar, type)
            or scalar is Any
            or np.issubdtype(data.dtype, scalar)
        ):
            return data
    elif type(data) is origin or (type(data), origin) == (int, float):
        return data
    raise ShapeError(f"{where} does not hold what it should")


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return typing.get_type_hints(kind) if is_record else {}
