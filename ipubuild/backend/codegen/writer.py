"""Writes words for all tiles at once. Each tile has its own length, and equal results are stored once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.code import Code
from ipubuild.ir.machine_code import Block
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.support.arrays import Array, Ints, boundaries
from ipubuild.target.topology import MAX_TILES


class _Part(NamedTuple):
    tile: Ints
    position: Ints
    words: Array


class Writer:
    def __init__(self, tile_count: int) -> None:
        self.length = np.zeros(tile_count, np.int64)
        """By tile, in words."""
        self._parts: list[_Part] = []

    def append(self, tile: Ints, words: Array, alignment: int = 1) -> Ints:
        """Give each entry of `tile`, in order, its row of `words`, or the only row. Returns the words' positions."""
        width = words.shape[-1] + -words.shape[-1] % alignment
        counts = np.bincount(tile, minlength=len(self.length))
        self.length += -self.length % alignment * (counts > 0)
        position = self.length[tile]
        if counts.max() > 1:
            order = np.argsort(tile, kind="stable")
            position[order] += width * (np.arange(len(tile)) - boundaries(counts)[tile[order]])
        self.length += width * counts
        self._parts.append(_Part(tile, position, words))
        return position

    def emit(self, tile: Ints, code: Code, **symbols: Any) -> Ints:
        """Append code. A symbol is a number, or an array like `tile`. One that is not given stays zero."""
        words = np.tile(code.words, (len(tile), 1))
        for use in code.relocations:
            if use.symbol in symbols:
                value = np.array(symbols[use.symbol] + use.addend, np.uint32)
                words[:, use.offset // 4] |= use.field.pack(value)  # type: ignore[arg-type]
        return self.append(tile, words)

    def block(self, name: str, address: Ints, *, executable: bool, like: Ints | None = None) -> Block:
        """For the whole chip. `like` has the tile whose words each tile gets; by default its own, or none."""
        first = boundaries(self.length)
        words = np.zeros(first[-1], np.uint32)
        for tile, position, part in self._parts:
            words[(first[tile] + position)[:, None] + np.arange(part.shape[-1])] = part
        distinct: dict[bytes, int] = {}
        number = [distinct.setdefault(own.tobytes(), len(distinct)) for own in np.split(words, first[1:-1])]
        number += [distinct.setdefault(b"", len(distinct))] * (MAX_TILES - len(number))
        chosen = np.array(number) if like is None else np.array(number)[like]
        starts = boundaries(np.array([len(data) // 4 for data in distinct])).astype(np.int32)
        shared = np.frombuffer(b"".join(distinct), np.uint32)
        return Block(name, executable, shared, starts[:-1][chosen], starts[1:][chosen], address.astype(np.int32))


def template(write: Callable[[Assembler], None]) -> Callable[[], Code]:
    """Instructions that are assembled once, for `Writer.emit`."""

    @functools.cache
    def assemble() -> Code:
        asm = Assembler()
        write(asm)
        return asm.code()

    return assemble
