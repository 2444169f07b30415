"""A package's machine code, apart from its rows. `ir/image.py` puts it together with those.

Arrays by tile cover the whole chip, in logical order, since a tile that the model does not use still passes barriers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipubuild.ir.code import Code
from ipubuild.support.arrays import Ints

CALLS = "calls"
"""The symbol for the number of calls that the chip serves before it stops."""


@dataclass(frozen=True)
class Routine:
    """Code that is stored once, and relocated to its address on each tile that has it."""

    name: str
    code: Code
    address: Ints
    """By tile; 0 where it is absent."""


@dataclass(frozen=True)
class Block:
    """Words that differ from tile to tile. Tiles with equal words share them."""

    name: str
    executable: bool
    words: NDArray[np.uint32]
    first: Ints
    end: Ints
    address: Ints
    """These three are by tile: `words[first:end]` lie at `address`."""

    @property
    def size_bytes(self) -> Ints:
        return 4 * (self.end - self.first)


class MovingWords(NamedTuple):
    """Words that a Repeat sets at the start of each iteration, to `value + iteration * stride`."""

    tile: Ints
    address: Ints
    value: Ints
    stride: Ints

    @classmethod
    def joined(cls, parts: Sequence["MovingWords"]) -> "MovingWords":
        return cls(*np.hstack([np.zeros((4, 0), np.int64), *parts]).astype(np.int64))


class ExchangeLink(NamedTuple):
    """Where the control programs refer to one exchange. The arrays cover the tiles that the model uses."""

    call: Ints
    """The word of the control program that calls the row, or -1 on an idle tile."""
    base: Ints
    """The address of the word that holds the outgoing base, or 0 on a tile whose sources do not move."""


class RepeatLink(NamedTuple):
    """Where the control programs refer to one Repeat's table of moving words."""

    table: Ints
    """By tile that the model uses: the word of the control program that names the table, or -1."""
    operands: MovingWords
    """Those in descriptors. The rest follow from the rows."""


@dataclass(frozen=True)
class MachineCode:
    routines: tuple[Routine, ...]
    control: Block
    """The control programs, without the addresses that depend on the rows' lengths."""
    blocks: tuple[Block, ...]
    """Descriptors, tables and whatever else is complete."""
    exchanges: tuple[ExchangeLink, ...]
    repeats: tuple[RepeatLink, ...]
    symbols: dict[str, int]
    """All that the routines use, but for `CALLS` and the AMP's immediates."""


class CodeLayout(NamedTuple):
    """Where the code will lie, by tile. It is known before any buffer has an address."""

    routines: tuple[Routine, ...]
    control_address: Ints
    host_program_address: Ints
    host_table_bytes: Ints
    """A tile's data starts with its host table. Descriptors follow."""
