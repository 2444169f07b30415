"""Compiled loops run as plain Python, for `NUMBA_DISABLE_JIT=1`. `pdb` and `print` then work inside them.

numba widens a narrow integer to 64 bits before it computes with it, and reads a record's fields as attributes. numpy
does neither. So a loop is given views of its arrays that behave as they do under numba.
"""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

_inside = contextvars.ContextVar("inside", default=False)


class _Array(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        return _as_in_numba(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            super().__setitem__(index, value._entry if isinstance(value, _Record) else value)
        except OverflowError:  # numba keeps the low bits.
            super().__setitem__(index, np.asarray(value).astype(self.dtype))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))


class _Record:
    """One entry of a structured array. Writing a field writes to the array."""

    def __init__(self, entry: Any) -> None:
        vars(self)["_entry"] = entry

    def __getattr__(self, field: str) -> Any:
        if field not in self._entry.dtype.fields:
            raise AttributeError(field)
        return _as_in_numba(self._entry[field])

    def __setattr__(self, field: str, value: Any) -> None:
        self._entry[field] = value

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{field}={self._entry[field]}' for field in self._entry.dtype.names)})"


def interpret(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    arguments = tuple(_converted(argument, _as_in_numba) for argument in arguments)
    named = {name: _converted(argument, _as_in_numba) for name, argument in named.items()}
    if _inside.get():
        return _converted(function(*arguments, **named), _as_in_numba)
    outer = _inside.set(True)
    try:
        with np.errstate(all="ignore"):
            return _converted(function(*arguments, **named), _as_in_python)
    finally:
        _inside.reset(outer)


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return convert(value)
    return tuple.__new__(type(value), [_converted(part, convert) for part in value])


def _as_in_numba(value: Any) -> Any:
    kind = type(value)
    if kind is np.ndarray:
        return value.view(_Array)
    if kind in (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32):
        return np.int64(value)
    return _Record(value) if kind is np.void else value


def _as_in_python(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.view(np.ndarray) if isinstance(value, _Array) else value
