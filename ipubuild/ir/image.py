"""Each tile's memory image: what a loader writes before the tile starts. Weights and inputs are not part of it.

Every tile starts at `memory.ENTRY`, and does this:

1. Start-up, with its exchange barrier and its host barrier. Then the host batches of the weights.
2. For each call: the input batches; in the first call only, the phases that only that call runs; one exchange barrier
   whose row only returns, so that all tiles start together; a cycle sample; the other phases; a cycle sample; and the
   output batches. So the samples span the same work in every call.
3. Completion.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ipubuild.ir.footprint import repeats
from ipubuild.ir.machine_code import CALLS, Block, ExchangeLink, MachineCode, MovingWords, Routine
from ipubuild.ir.moving_words import tables
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ROW_ALIGNMENT, ExchangeRows
from ipubuild.support.arrays import Array, Ints, boundaries, ragged, round_up
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.encodings import encoding_of
from ipubuild.target.topology import MAX_TILES


class Segment(NamedTuple):
    address: int
    data: bytes
    name: str
    """A kernel's label, or what else it holds, such as `control` or `row 3`."""
    executable: bool


Image = tuple[Segment, ...]
"""In order of address."""


def images(contents: Contents, amp_flags: Mapping[str, int], calls: int = 1) -> list[Image]:
    """By logical tile, for the whole chip. `amp_flags` is from `amp_symbols`, and `calls` counts inferences."""
    return _images(contents, {**amp_flags, CALLS: calls}, np.arange(MAX_TILES))


def image_of(contents: Contents, amp_flags: Mapping[str, int], tile: int) -> Image:
    """One tile's, for one call."""
    (image,) = _images(contents, {**amp_flags, CALLS: 1}, np.array([tile]))
    return image


def _images(contents: Contents, symbols: Mapping[str, int], tiles: Ints) -> list[Image]:
    code = machine_code_of(contents)
    segments: dict[int, list[Segment]] = {tile: [] for tile in tiles.tolist()}
    parts = [_routine(routine, {**code.symbols, **symbols}, tiles) for routine in code.routines]
    parts += (_block(block, tiles) for block in (*_linked_rows(contents, code), *code.blocks))
    for part in parts:
        for tile, segment in part:
            segments[tile].append(segment)
    return [tuple(sorted(own)) for own in segments.values()]


def machine_code_of(contents: Contents) -> MachineCode:
    if contents.code is None:
        raise InputError("the package is of version 1, which holds no machine code; build it again")
    return contents.code


def _linked_rows(contents: Contents, code: MachineCode) -> list[Block]:
    """The rows, the tables of moving words after them, and the control programs with the addresses of both."""
    control, tiles = code.control, np.arange(contents.host.tile_count)
    owner, position = ragged(control.end - control.first)
    words, first = control.words[control.first[owner] + position], boundaries(control.end - control.first)
    blocks, address, moving = [], contents.row_start, []

    def add(name: str, own: Array, edges: Ints, user: Ints) -> Ints:
        """`user` is the word of each control program that refers to it."""
        used = user >= 0
        blocks.append(Block(name, name.startswith("row"), own, edges[:-1], edges[:-1] + np.diff(edges) * used, address))
        _fill(words, (first[tiles] + user)[used], address[used])
        return np.asarray(address + round_up(4 * np.diff(edges), ROW_ALIGNMENT))

    for index, (phase, rows, link) in enumerate(zip(contents.transfers, contents.rows, code.exchanges, strict=True)):
        moving.append(_moving_words(phase, rows, link, address))
        address = add(f"row {index}", rows.words, rows.first, link.call)
    for index, (repeat, (user, operands)) in enumerate(zip(repeats(contents.calls), code.repeats, strict=True)):
        all_moving = MovingWords.joined([operands, *(moving[exchange] for exchange in repeat.exchanges)])
        address = add(f"moving words {index}", *tables(all_moving, repeat.iterations, len(tiles)), user)
    return [*blocks, Block(control.name, True, words, first[:-1], first[1:], control.address)]


def _moving_words(phase: Phase, rows: ExchangeRows, link: ExchangeLink, row_address: Ints) -> MovingWords:
    word, step = rows.patches(phase)
    tile = np.searchsorted(rows.first, word, "right") - 1
    parts = [
        MovingWords(tile, row_address[tile] + 4 * (word - rows.first[tile]), rows.words[word].astype(np.int64), step)
    ]
    if rows.bases is not None:
        tile = np.flatnonzero(rows.bases.stride_bytes)
        parts.append(MovingWords(tile, link.base[tile], rows.bases.address[tile], rows.bases.stride_bytes[tile]))
    return MovingWords.joined(parts)


def _fill(words: Array, index: Ints, address: Ints) -> None:
    """Put addresses in the last operands of instructions that are all alike."""
    if len(index) and (encoding := encoding_of(int(words[index[0]]))):
        words[index] |= encoding.fields[-1].pack(address.astype(np.uint32))  # type: ignore[arg-type]


def _routine(routine: Routine, symbols: Mapping[str, int], tiles: Ints) -> Iterator[tuple[int, Segment]]:
    addresses = routine.address[tiles]
    for address in np.unique(addresses[addresses > 0]).tolist():
        segment = Segment(address, routine.code.linked(address, symbols).tobytes(), routine.name, executable=True)
        yield from ((tile, segment) for tile in tiles[addresses == address].tolist())


def _block(block: Block, tiles: Ints) -> Iterator[tuple[int, Segment]]:
    tiles = tiles[tiles < len(block.address)]
    columns = tiles, block.address[tiles], block.first[tiles], block.end[tiles]
    for tile, address, first, end in zip(*(column.tolist() for column in columns), strict=True):
        if end > first:
            yield tile, Segment(address, block.words[first:end].tobytes(), block.name, block.executable)
