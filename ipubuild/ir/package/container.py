"""The package file.

    `IPUPKG\\r\\n` | u32 format version | u32 table length | xxh3-128 of those 16 bytes and the table | table

Numbers are little-endian. The table is JSON: a list of `[name, offset, length, digest]`. The sections
follow in that order, each at a multiple of 64 bytes with zeros before it, and offsets count from the first.
A section is the canonical encoding of plain data that follows `schema.py`, and its digest is its xxh3-128.
So every byte of the file is checked. Later versions keep the first 32 bytes' meaning.
"""

import contextlib
import itertools
import json
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ipubuild.engine.encoding import DecodeError, decode, digest, encode
from ipubuild.ir.package import PACKAGE_SUFFIX
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.schema import ShapeError, fields_of, from_plain, to_plain
from ipubuild.ir.package.upgrade import from_version_1
from ipubuild.ir.package.verifier import DamageError, verify_contents
from ipubuild.support.arrays import Array, round_up
from ipubuild.support.errors import InputError

FORMAT_VERSION = 2
MAX_BYTES = 4 << 30

_MAGIC = b"IPUPKG\r\n"
_HEAD = struct.Struct("<8sII")
_TABLE_START = _HEAD.size + 16
_MAX_TABLE_BYTES = 16 << 20
_ALIGNMENT = 64
_BY_EXCHANGE = ("transfers", "rows")
"""These have a section for each exchange, such as `rows/0`."""


class Section(NamedTuple):
    data: Array
    """Its bytes. As an array, they are read from the store without a copy."""
    digest: str

    @classmethod
    def of(cls, value: Any) -> "Section":
        data = encode(to_plain(value)).data
        return cls(np.frombuffer(data, np.uint8), digest(data))


def by_section(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of `Contents`, by the names of their sections."""
    parts = {name: value for name, value in fields.items() if name not in _BY_EXCHANGE}
    return parts | {f"{name}/{index}": part for name in _BY_EXCHANGE for index, part in enumerate(fields[name])}


class _Entry(NamedTuple):
    """A section, by its place in the file."""

    name: str
    start: int
    end: int
    digest: str


class _Header(NamedTuple):
    end: int
    entries: list[_Entry]


def pack(contents: Contents) -> bytes:
    return join({name: Section.of(value) for name, value in by_section(to_plain(contents)).items()})


def join(sections: Mapping[str, Section], version: int = FORMAT_VERSION) -> bytes:
    """The file. Its sections are in order of name."""
    table, body, end = [], [], 0
    for name, section in sorted(sections.items()):
        offset = round_up(end, _ALIGNMENT)
        table.append([name, offset, len(section.data), section.digest])
        body += [memoryview(bytes(offset - end)), section.data.data]
        end = offset + len(section.data)
    return b"".join([header_bytes(table, version), *body])


def header_bytes(table: object, version: int = FORMAT_VERSION) -> bytes:
    text = json.dumps(table, separators=(",", ":")).encode()
    head = _HEAD.pack(_MAGIC, version, len(text))
    return head + xxhash.xxh3_128_digest(head + text) + text + bytes(-(_TABLE_START + len(text)) % _ALIGNMENT)


def read_package(path: Path) -> bytes:
    """The header is checked first, and says how much to read. So a large file that is no package is refused quickly."""
    try:
        with path.open("rb") as file, _refusing_damage(str(path)):
            head = file.read(_TABLE_START)
            table_bytes = _table_length(head, str(path))
            head += file.read(table_bytes if table_bytes <= _MAX_TABLE_BYTES else 0)  # Else its checksum fails.
            end = max((entry.end for entry in _header(head, str(path)).entries), default=0)
            return head + file.read(max(end - len(head), 0) + 1)  # One byte more shows a file that goes on.
    except MemoryError:
        raise InputError(f"{path}: the package is too large for the free memory; close other programs") from None
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; give a {PACKAGE_SUFFIX} file that `ipubuild build` wrote"
        ) from None


def unpack(data: bytes, where: str) -> Contents:
    """The contents, checked so far that no compiled loop can be led outside its arrays."""
    with _refusing_damage(where):
        contents: Contents = from_plain(Contents, _fields(data, where), "package")
        verify_contents(contents, where)
    return contents


def version_of(data: bytes) -> int:
    _, version, _ = _HEAD.unpack_from(data)
    return int(version)


@contextlib.contextmanager
def _refusing_damage(where: str) -> Iterator[None]:
    try:
        yield
    except (DamageError, ShapeError) as error:
        raise InputError(f"{where}: {error}; the package is damaged, so build or copy it again") from None


def _fields(data: bytes, where: str) -> dict[str, Any]:
    """The plain data of `Contents`, in the newest version."""
    sections = {}
    for name, section in _sections(data, where):
        try:
            sections[name] = decode(section, plain=True)
        except DecodeError as error:
            raise DamageError(f"section {name} cannot be decoded ({error})") from None
    if version_of(data) == 1:
        try:
            return from_version_1(sections)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            raise DamageError("its sections are not those of version 1") from None
    for name in _BY_EXCHANGE:
        numbered = itertools.takewhile(sections.__contains__, map(f"{name}/{{}}".format, itertools.count()))
        sections[name] = tuple(map(sections.pop, numbered))
    for name in sorted(fields_of(Contents).keys() - sections.keys()):
        raise DamageError(f"section {name} is missing")
    return sections


def _table_length(data: bytes, where: str) -> int:
    if not data.startswith(_MAGIC):
        raise InputError(
            f"{where}: byte 0: this is not a package; give a {PACKAGE_SUFFIX} file that `ipubuild build` wrote"
        )
    if len(data) < _TABLE_START:
        raise DamageError(f"the header is cut off at byte {len(data)}")
    _, _, length = _HEAD.unpack_from(data)
    return int(length)


def _header(data: bytes, where: str) -> _Header:
    length, version = _table_length(data, where), version_of(data)
    text = data[_TABLE_START : _TABLE_START + length]
    if xxhash.xxh3_128_digest(data[: _HEAD.size] + text) != data[_HEAD.size : _TABLE_START]:
        raise DamageError("the header fails its checksum")
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{where}: the header gives format {version}, but 1 to {FORMAT_VERSION} are known; upgrade ipubuild"
        )
    end = _TABLE_START + length
    body = round_up(end, _ALIGNMENT)
    entries = [_Entry(name, body + at, body + at + size, expected) for name, at, size, expected in _table(text)]
    for entry in entries:
        if entry.end > MAX_BYTES:
            raise InputError(
                f"{where}: section {entry.name} ends at byte {entry.end}, past a package's limit of "
                f"{MAX_BYTES >> 30} GiB; build a smaller model"
            )
    return _Header(end, entries)


def _sections(data: bytes, where: str) -> Iterator[tuple[str, memoryview]]:
    end, entries = _header(data, where)
    for entry in entries:
        if entry.start != round_up(end, _ALIGNMENT) or not entry.start <= entry.end <= len(data):
            raise DamageError(
                f"section {entry.name}, from byte {entry.start} to {entry.end}, is out of place or cut off"
            )
        section = memoryview(data)[entry.start : entry.end]
        if digest(section) != entry.digest or any(data[end : entry.start]):
            raise DamageError(f"section {entry.name}, at byte {entry.start}, fails its checksum")
        end = entry.end
        yield entry.name, section
    if end < len(data):
        raise DamageError(f"the last section ends at byte {end}, but the file goes on")


def _table(text: bytes) -> list[tuple[str, int, int, str]]:
    try:
        table = json.loads(text)
        if all([type(field) for field in entry] == [str, int, int, str] for entry in table):
            return list(table)
    except (ValueError, TypeError, RecursionError):
        pass
    raise DamageError("the header's table of sections is malformed")
