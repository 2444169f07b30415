"""The package file.

    `IPUPKG\\r\\n` | u32 format version | u32 table length | xxh3-128 of those 16 bytes and the table | table

Numbers are little-endian. The table is JSON: a list of `[name, offset, length, digest]`. The sections
follow in that order, each at a multiple of 64 bytes with zeros before it, and offsets count from the first.
A section is the canonical encoding of one field of `Contents` as plain data, and its digest is its xxh3-128.
So every byte of the file is checked. Later versions keep the first 32 bytes' meaning.
"""

import json
import struct
import typing
from collections.abc import Iterator
from pathlib import Path

import xxhash

from ipubuild.engine.encoding import DecodeError, decode, digest, encode
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.plain import ShapeError, from_plain, to_plain
from ipubuild.ir.package.verifier import DamageError, require_sound
from ipubuild.support.arrays import round_up
from ipubuild.support.errors import InputError

FORMAT_VERSION = 1
SUFFIX = ".ipupkg"

_MAGIC = b"IPUPKG\r\n"
_HEAD = struct.Struct("<8sII")
_TABLE_START = _HEAD.size + 16
_ALIGNMENT = 64


def pack(contents: Contents) -> bytes:
    table, body = [], bytearray()
    for name, plain in to_plain(contents).items():
        section = encode(plain).data
        body += bytes(-len(body) % _ALIGNMENT)
        table.append([name, len(body), len(section), digest(section)])
        body += section
    return frame(table, bytes(body))


def frame(table: object, body: bytes, version: int = FORMAT_VERSION) -> bytes:
    """Put the header before a package's sections."""
    text = json.dumps(table, separators=(",", ":")).encode()
    head = _HEAD.pack(_MAGIC, version, len(text))
    header = head + xxhash.xxh3_128_digest(head + text) + text
    return header + bytes(-len(header) % _ALIGNMENT) + body


def read_package(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(len(_MAGIC))  # So that a large file of another kind is refused quickly.
            return head + file.read() if head == _MAGIC else head
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a {SUFFIX} file that `ipubuild build` wrote") from None


def unpack(data: bytes, where: str) -> Contents:
    """The contents, checked so far that no compiled loop can be led outside its arrays."""
    if not data.startswith(_MAGIC):
        raise InputError(f"{where}: byte 0: this is not a package; give a {SUFFIX} file that `ipubuild build` wrote")
    try:
        sections = {}
        for name, section in _sections(data, where):
            try:
                sections[name] = decode(section, plain=True)
            except DecodeError as error:
                raise DamageError(f"section {name} cannot be decoded ({error})") from None
        missing = [name for name in typing.get_type_hints(Contents) if name not in sections]
        if missing:
            raise DamageError(f"section {missing[0]} is missing")
        contents: Contents = from_plain(Contents, sections, "package")
        require_sound(contents, where)
    except (DamageError, ShapeError) as error:
        raise InputError(f"{where}: {error}; the package is damaged, so build or copy it again") from None
    return contents


def _sections(data: bytes, where: str) -> Iterator[tuple[str, memoryview]]:
    if len(data) < _TABLE_START:
        raise DamageError(f"the header is cut off at byte {len(data)}")
    _, version, length = _HEAD.unpack_from(data)
    text = data[_TABLE_START : _TABLE_START + length]
    if xxhash.xxh3_128_digest(data[: _HEAD.size] + text) != data[_HEAD.size : _TABLE_START]:
        raise DamageError("the header fails its checksum")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{where}: the header gives format {version}, but this ipubuild reads {FORMAT_VERSION}; upgrade ipubuild"
        )
    end = _TABLE_START + length
    start = round_up(end, _ALIGNMENT)
    for name, offset, size, expected in _table(text):
        if start + offset != round_up(end, _ALIGNMENT) or not 0 <= size <= len(data) - start - offset:
            raise DamageError(
                f"section {name}, {size} bytes from byte {start + offset}, is out of place in a file of {len(data)}"
            )
        section = memoryview(data)[start + offset : start + offset + size]
        if digest(section) != expected or any(data[end : start + offset]):
            raise DamageError(f"section {name}, at byte {start + offset}, fails its checksum")
        end = start + offset + size
        yield name, section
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
