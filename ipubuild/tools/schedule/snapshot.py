"""Snapshots and rows as JSON, in the formats of ipu-stack.

    {"schema_version": 4, "tile_count": 64, "phases": [{"phase": 0, "transfers": [
        {"source": 5, "source_addresses": [524288], "words": 96, "width": "Word32",
         "destinations": [[9, 540672]]}]}]}

Version 1 has one `source_address`, and versions before 3 have no `width`. Before version 4 a destination
is `{"tile": 9, "address": 540672}`. Unknown keys are ignored.

A byte-order mark and CRLF are fine. The JSON may have 512 MiB after decompression, which is about five million
unicasts, and at most 1,000,000 values between one transfer and the next. Every transfer is checked against the chip's
limits before a compiled loop sees it.
"""

import codecs
import json
import lzma
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ipubuild.engine.store.files import write_atomically
from ipubuild.ir.phase import Phase, Reads, validate_phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Ints, boundaries, ragged
from ipubuild.support.bounded import VALUE_MARKS
from ipubuild.support.errors import InputError
from ipubuild.target.topology import MAX_TILES

MAX_SNAPSHOT_BYTES = 512 << 20
"""The most JSON that is read, after decompression. 1.2 million transfers take about 115 MiB."""

MAX_VALUES_BETWEEN_TRANSFERS = 1_000_000
"""A transfer to every tile has about 4,400. Parsed, 512 MiB of values as short as `[],` would take 12 GiB."""

_TRANSFER_KEY = '"destinations"'
_VERSIONS = (1, 2, 3, 4)
_WIDTHS = ("Word32", "Paired64")
_XZ_MAGIC = b"\xfd7zXZ\0"
_INDEX_BYTES = 1 << 22
_CHUNK_BYTES = MAX_VALUES_BETWEEN_TRANSFERS
"""So that no stretch within one chunk can pass the limit."""


@dataclass(frozen=True, kw_only=True)
class ListedPhase(Phase):
    """A phase whose sources have a listed address for each iteration, which need follow no stride."""

    listed_first: Ints
    """Where each transfer's entries start in `listed_address`, then where the last ones end."""
    listed_address: Ints

    def reads(self) -> Iterator[Reads]:
        transfer, counts = np.arange(len(self.words), dtype=np.int32), np.diff(self.listed_first)
        for iteration in range(counts.max(initial=1)):
            transfer = transfer[counts[transfer] > iteration]
            yield Reads(transfer, self.listed_address[self.listed_first[transfer] + iteration])


@dataclass(frozen=True)
class Snapshot:
    tile_count: int
    phases: dict[int, Phase]
    """By the numbers that the file gives them, in its order. Each is valid."""


def read_snapshot(path: Path) -> Snapshot:
    """Read and validate a snapshot of any version, plain or compressed with xz."""
    try:
        return _snapshot(_parse(path), path)
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it; split it by phase") from None


def _snapshot(document: Any, path: Path) -> Snapshot:
    version = _member(document, "schema_version", int, str(path))
    if version not in _VERSIONS:
        raise InputError(f"{path}: schema_version {version} is unknown; this reads versions 1 to 4")
    tile_count = _member(document, "tile_count", int, str(path))
    if not 1 <= tile_count <= MAX_TILES:
        raise InputError(f"{path}: tile_count is {tile_count}; use 1 to {MAX_TILES}")
    phases: dict[int, Phase] = {}
    for position, entry in enumerate(_member(document, "phases", list, str(path))):
        number = _member(entry, "phase", int, f"{path}: entry {position} of phases")
        where = f"{path}: phase {number}"
        if number in phases:
            raise InputError(f"{where} appears twice; give each phase its own number")
        phases[number] = _phase(tile_count, _member(entry, "transfers", list, where), where)
        validate_phase(phases[number], where)
    return Snapshot(tile_count, phases)


def snapshot_json(phases: Sequence[Phase], tile_count: int) -> bytes:
    """A version 4 snapshot, with the phases numbered from 0."""
    entries = (
        f'{{"phase":{number},"transfers":[{",".join(_transfers_json(phase))}]}}' for number, phase in enumerate(phases)
    )
    return f'{{"schema_version":4,"tile_count":{tile_count},"phases":[{",".join(entries)}]}}\n'.encode()


def rows_json(rows: Sequence[ExchangeRows], numbers: Iterable[int] | None = None) -> bytes:
    """One list of words for each phase and tile. Phases are numbered from 0, unless `numbers` are given."""
    entries = []
    for number, phase in zip(range(len(rows)) if numbers is None else numbers, rows, strict=True):
        programs = (_compact(phase.words[first:end].tolist()) for first, end in pairwise(phase.first))
        bases = "" if phase.bases is None else f',"moving_bases":{_compact(phase.bases.address.tolist())}'
        entries.append(f'{{"phase":{number},"programs":[{",".join(programs)}]{bases}}}')
    return f'{{"phases":[{",".join(entries)}]}}\n'.encode()


def write_json(path: Path, data: bytes) -> None:
    """Write `data` atomically, compressed if the name ends in `.xz`."""
    write_atomically(path, lzma.compress(data, preset=1) if path.suffix == ".xz" else data)


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _transfers_json(phase: Phase) -> Iterable[str]:
    transfer, addresses = map(np.concatenate, zip(*phase.reads(), strict=True))
    sources = list(map(str, addresses[np.argsort(transfer, kind="stable")].tolist()))
    targets = zip(phase.destination_tile.tolist(), phase.destination_address.tolist(), strict=True)
    destinations = [f"[{tile},{address}]" for tile, address in targets]
    for tile, words, paired, source_span, destination_span in zip(
        phase.source_tile.tolist(),
        phase.words.tolist(),
        phase.paired.tolist(),
        pairwise(boundaries(np.bincount(transfer)).tolist()),
        pairwise(phase.destination_first.tolist()),
        strict=True,
    ):
        yield (
            f'{{"source":{tile},"source_addresses":[{",".join(sources[slice(*source_span)])}],'
            f'"words":{words},"width":"{_WIDTHS[paired]}",'
            f'"destinations":[{",".join(destinations[slice(*destination_span)])}]}}'
        )


def _declared_size(path: Path) -> int:
    """What the index that ends an xz file says that it holds, or 0. It saves decompressing one far too large."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _INDEX_BYTES, 0))
        end = file.read(_INDEX_BYTES)
    if not end.endswith(b"YZ"):
        return 0
    # Before its checksum and the 12-byte footer, the index has two numbers, then two sizes for each block.
    index = end[-12 - 4 * (int.from_bytes(end[-8:-4], "little") + 1) : -16]
    numbers = re.findall(rb"[\x80-\xff]{0,8}[\x00-\x7f]", index) if index.startswith(b"\0") else []
    return sum((byte & 0x7F) << 7 * place for size in numbers[3::2] for place, byte in enumerate(size))


def _read_chunks(path: Path) -> Iterator[str]:
    too_large = InputError(f"{path}: more than {MAX_SNAPSHOT_BYTES >> 20} MiB of JSON; split it by phase")
    try:
        if path.is_file() and max(path.stat().st_size, _declared_size(path)) > MAX_SNAPSHOT_BYTES:
            raise too_large
        with (
            path.open("rb") as file,
            lzma.LZMAFile(file) if file.peek().startswith(_XZ_MAGIC) else file as stream,
        ):
            data, size_bytes = stream.read(_CHUNK_BYTES), 0
            decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
            while data:
                size_bytes += len(data)
                if size_bytes > MAX_SNAPSHOT_BYTES:
                    raise too_large
                yield decoder.decode(data)
                data = stream.read(_CHUNK_BYTES)
            yield decoder.decode(b"", final=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a snapshot that can be read") from None
    except (lzma.LZMAError, EOFError):
        raise InputError(f"{path}: the xz data is damaged or cut off; copy or capture it again") from None


def _read_text(path: Path) -> str:
    """Only transfers are packed as they are parsed, so a long stretch without one is refused here."""

    def count_values(text: str) -> int:
        return sum(map(text.count, VALUE_MARKS))

    chunks, values = [], 0
    for chunk in _read_chunks(path):
        before, transfer, _ = chunk.partition(_TRANSFER_KEY)
        values += count_values(before)
        if values > MAX_VALUES_BETWEEN_TRANSFERS:
            raise InputError(
                f"{path}: more than {MAX_VALUES_BETWEEN_TRANSFERS:,} JSON values come without a new transfer; "
                "name a snapshot, or remove what else it holds"
            )
        if transfer:
            values = count_values(chunk.rpartition(_TRANSFER_KEY)[-1])
        chunks.append(chunk)
    return "".join(chunks)


def _parse(path: Path) -> Any:
    try:
        return json.loads(_read_text(path), object_hook=_pack_if_transfer)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}:{error.colno}: {_place_in(error.doc, error.pos)}the JSON is damaged or "
            f"cut off ({error.msg.removesuffix(' at')}); copy or capture it again"
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: this is not a JSON snapshot; name a .json or .json.xz file") from None


def _place_in(text: str, position: int) -> str:
    """The phase and transfer that broken JSON had reached, for a message."""
    phase_start = text.rfind('"phase"', 0, position)
    number = text[phase_start : phase_start + 40].partition(":")[2].partition(",")[0].strip()
    if phase_start < 0 or not number.isdecimal():
        return ""
    transfers_begun = text.count('"source"', phase_start, position)
    return f"phase {number}, transfer {max(transfers_begun - 1, 0)}: "


def _member(entry: Any, key: str, kind: type, where: str) -> Any:
    if not isinstance(entry, dict):
        raise InputError(f'{where}: expected an object with "{key}"')
    if key not in entry:
        raise InputError(f'{where}: "{key}" is missing; add it')
    if type(entry[key]) is not kind:
        expected = "a whole number" if kind is int else "a list"
        raise InputError(f'{where}: "{key}" is {entry[key]!r:.40}; it must be {expected}')
    return entry[key]


def _pack_if_transfer(entry: dict[str, Any]) -> Any:
    """Pack transfers while parsing, which takes a sixth of the memory. Faults are reported afterwards."""
    if "destinations" in entry:
        with suppress(InputError):
            return _pack(entry, "")
    return entry


def _pack(transfer: Any, where: str) -> "array[int]":
    """Source tile, words, width, the two counts, the source addresses, and each tile with its address."""
    source, words = _member(transfer, "source", int, where), _member(transfer, "words", int, where)
    if "source_address" in transfer and not transfer.get("source_addresses"):
        addresses = [transfer["source_address"]]
    else:
        addresses = _member(transfer, "source_addresses", list, where)
    if not addresses:
        raise InputError(f"{where}: it has no source address; give one")
    width = transfer.get("width", _WIDTHS[0])
    if width not in _WIDTHS:
        raise InputError(f"{where}: the width is {width!r:.40}; choose {' or '.join(_WIDTHS)}")
    destinations = _member(transfer, "destinations", list, where)
    numbers = [source, words, _WIDTHS.index(width), len(addresses), len(destinations), *addresses]
    for destination in destinations:
        if type(destination) is dict and "tile" in destination and "address" in destination:
            numbers += destination["tile"], destination["address"]
        elif type(destination) is list and len(destination) == 2:
            numbers += destination
        else:
            raise InputError(f"{where}: a destination is {destination!r:.40}; give its tile and its address")
    for number in numbers:
        if type(number) is not int or not -(2**31) <= number < 2**31:
            raise InputError(f"{where}: {number!r:.40} is no tile, address or length; use 32-bit integers")
    return array("i", numbers)


def _phase(tile_count: int, transfers: list[Any], where: str) -> Phase:
    packed = [
        transfer if type(transfer) is array else _pack(transfer, f"{where}, transfer {index}")
        for index, transfer in enumerate(transfers)
    ]
    numbers = array("i")
    for transfer in packed:
        numbers += transfer
    flat = np.array(numbers, np.int32)
    first = boundaries(np.fromiter(map(len, packed), np.int64, len(packed)))[:-1]
    source_tile, words, paired, source_count, destination_count = (flat[first + field] for field in range(5))

    def spread(start: Ints, counts: Ints, stride: int) -> Ints:
        owner, position = ragged(counts)
        return start[owner] + stride * position

    destination = spread(first + 5 + source_count, destination_count, 2)
    return ListedPhase(
        tile_count,
        source_tile,
        flat[first + 5],
        words,
        paired.astype(bool),
        boundaries(destination_count).astype(np.int32),
        flat[destination],
        flat[destination + 1],
        listed_first=boundaries(source_count),
        listed_address=flat[spread(first + 5, source_count, 1)],
    )
