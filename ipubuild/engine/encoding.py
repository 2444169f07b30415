"""The canonical encoding: one format for hashing, storing and shipping values.

    u32 length, little-endian | msgpack tree | arrays' bytes, each starting at a multiple of 64

None, booleans, integers, floats, text and bytes are plain msgpack. Anything else is a msgpack list that
starts with a `_Tag`. Dicts and sets are sorted by their encoded keys, and arrays are little-endian in C
order, so equal values give equal bytes. Arrays lie outside the tree so that decoding need not copy them.
"""

import dataclasses
import enum
import functools
import importlib
import math
import sys
from collections.abc import Iterable
from mmap import mmap
from typing import Any, Generic, NamedTuple, TypeVar

import msgpack
import xxhash

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
Bytes = bytes | mmap | memoryview

_ARRAY_ALIGNMENT = 64
_NUMERIC_KINDS = "biuf"


class _Tag:
    """Plain numbers, since an enum's members take several times as long to look up and to pack."""

    TUPLE, LIST, DICT, SET, ARRAY, RECORD, ENUM, REF, BIG_INTEGER = range(9)


class DecodeError(ValueError):
    """The bytes are no canonical encoding."""


@dataclasses.dataclass(frozen=True)
class Ref(Generic[T_co]):
    """Names a value by the digest of its encoding."""

    digest: str
    held: "Encoded | None" = dataclasses.field(default=None, compare=False, repr=False)
    """The value itself, until a store has it."""


class Encoded(NamedTuple):
    data: bytes
    refs: tuple[Ref[Any], ...]
    """The references inside the value."""


def digest(data: Bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def refer(value: T) -> Ref[T]:
    """Make `value` an object of its own, so that what contains the reference stays small."""
    encoded = encode(value)
    return Ref(digest(encoded.data), encoded)


def encode(value: Any) -> Encoded:
    writer = _Writer()
    tree = msgpack.packb(writer.tree(value))
    head = len(tree).to_bytes(4, "little") + tree
    padding = bytes(-len(head) % _ARRAY_ALIGNMENT if writer.chunks else 0)
    return Encoded(b"".join([head, padding, *writer.chunks]), tuple(writer.refs))


def tree_bytes(data: Bytes) -> int:
    """The size of an encoding apart from its arrays, which is what the time to decode it grows with."""
    return int.from_bytes(data[:4], "little")


def decode(data: Bytes, *, plain: bool = False, refs: list[Ref[Any]] | None = None) -> Any:
    """The value, whose arrays are read-only views of `data`.

    No constructor runs. With `plain`, classes are refused too. References that are met are added to `refs`.
    """
    view = memoryview(data).toreadonly()
    end = 4 + tree_bytes(view)
    reader = _Reader(view[end + -end % _ARRAY_ALIGNMENT :], plain, [] if refs is None else refs)
    try:
        return reader.value(msgpack.unpackb(view[4:end]))
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError) as error:
        raise DecodeError(str(error) or type(error).__name__) from None


class _Writer:
    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.refs: list[Ref[Any]] = []
        self._array_bytes = 0

    def tree(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is int:
            return value if -(2**63) <= value < 2**64 else [_Tag.BIG_INTEGER, hex(value)]
        if value is None or kind in (bool, float, str, bytes):
            return value
        if kind is tuple or kind is list:
            return [_Tag.TUPLE if kind is tuple else _Tag.LIST, *map(self.tree, value)]
        if (fields := _fields(kind)) is not None:
            return [_Tag.RECORD, _name(kind), fields, *[self.tree(getattr(value, name)) for name in fields]]
        if kind is dict:
            return [_Tag.DICT, *(self.tree(item) for key in _ordered(value) for item in (key, value[key]))]
        if kind is frozenset:
            return [_Tag.SET, *map(self.tree, _ordered(value))]
        if kind.__module__ == "numpy":
            import numpy as np  # Only where there are arrays: it would be a third of a cached build's time.

            if kind is np.ndarray and value.dtype.kind in _NUMERIC_KINDS:
                return self._array(value)
            if isinstance(value, np.bool_ | np.integer | np.floating):
                return self.tree(value.item())
        if kind is Ref:
            self.refs.append(value)
            return [_Tag.REF, value.digest]
        if isinstance(value, enum.Enum):
            return [_Tag.ENUM, _name(kind), value._name_]
        raise TypeError(
            f"cannot encode a {kind.__qualname__}; use numbers, text, bytes, tuples, lists, dicts, "
            "frozensets, numeric arrays, enums, named tuples or dataclasses"
        )

    def _array(self, array: Any) -> list[Any]:
        import numpy as np

        dtype = array.dtype.newbyteorder("<")
        padding = -self._array_bytes % _ARRAY_ALIGNMENT
        offset = self._array_bytes + padding
        self.chunks += [bytes(padding), np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)]
        self._array_bytes = offset + array.nbytes
        return [_Tag.ARRAY, dtype.str, array.shape, offset]


class _Reader(NamedTuple):
    arrays: memoryview
    plain: bool
    refs: list[Ref[Any]]

    def value(self, tree: Any) -> Any:
        if type(tree) is not list:
            return tree
        tag, *items = tree
        match tag:
            case _Tag.TUPLE:
                return tuple(self._values(items))
            case _Tag.RECORD if not self.plain:
                return _build(_find(items[0]), items[1], self._values(items[2:]))
            case _Tag.ENUM if not self.plain:
                return _find(items[0]).__members__[items[1]]
            case _Tag.ARRAY:
                return self._array(*items)
            case _Tag.LIST:
                return self._values(items)
            case _Tag.DICT:
                return dict(zip(map(self.value, items[::2]), map(self.value, items[1::2]), strict=True))
            case _Tag.SET:
                return frozenset(map(self.value, items))
            case _Tag.REF:
                self.refs.append(Ref(*items[:1]))
                return self.refs[-1]
            case _Tag.BIG_INTEGER:
                return int(items[0], 16)
        raise ValueError(f"unexpected tag {tag!r}")

    def _values(self, trees: list[Any]) -> list[Any]:
        return [self.value(tree) if type(tree) is list else tree for tree in trees]

    def _array(self, code: str, shape: list[int], offset: int) -> Any:
        import numpy as np

        dtype = np.dtype(str(code))
        if dtype.kind not in _NUMERIC_KINDS or any(type(n) is not int or n < 0 for n in (*shape, offset)):
            raise ValueError("an array's type, shape or offset is invalid")
        end = offset + math.prod(shape) * dtype.itemsize
        if end > len(self.arrays):
            raise ValueError("an array reaches past the end of the data")
        return np.frombuffer(self.arrays[offset:end], dtype).reshape(shape)


def _ordered(keys: Iterable[Any]) -> list[Any]:
    return sorted(keys, key=lambda key: _packed_text(key) if type(key) is str else msgpack.packb(_Writer().tree(key)))


_packed_text = functools.lru_cache(maxsize=4096)(msgpack.packb)
"""The same few keys are in every event of the log."""


@functools.cache
def _fields(kind: type) -> list[str] | None:
    """None for anything that is not encoded as a record."""
    if kind is Ref or issubclass(kind, enum.Enum):
        return None
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


@functools.cache
def _name(kind: type) -> str:
    if "." in kind.__qualname__:
        raise TypeError(f"cannot encode a {kind.__qualname__}; define the class at module level")
    return f"{kind.__module__}:{kind.__qualname__}"


def _find(name: str) -> Any:
    """A class of this package, or of a module that is already loaded. Stored data imports nothing else."""
    if own := _own_class(name):
        return own
    module, _, qualname = name.partition(":")
    return getattr(sys.modules[module], qualname)


@functools.cache
def _own_class(name: str) -> Any:
    module, _, qualname = name.partition(":")
    is_own = module.startswith("ipubuild.") and "__" not in module
    return getattr(importlib.import_module(module), qualname) if is_own else None


def _build(kind: type, fields: list[str], values: list[Any]) -> Any:
    if _fields(kind) != fields:
        raise ValueError(f"{kind.__qualname__} no longer has the fields {fields}")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values)
    record: Any = object.__new__(kind)
    for name, value in zip(fields, values, strict=True):
        object.__setattr__(record, name, value)
    return record
