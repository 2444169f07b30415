"""What placement gives: an address for every buffer, or the reason why there is none."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.buffers import PeakMemory
from ipubuild.support.arrays import Ints


@dataclass(frozen=True)
class Placement:
    address: Ints
    """By buffer and tile; 0 where the buffer is empty."""
    row_start: Ints
    """By tile. From here to the end of standard memory there are only rows and code."""
    constants_address: Ints
    """By tile: where its descriptors and tables start."""


class Stuck(NamedTuple):
    """The search ran out of budget. That does not prove that no placement exists."""

    tile: int
    node: int
    label: str
    size_bytes: int
    largest_hole_bytes: int


class LongProgram(NamedTuple):
    """A tile's rows and code overflow its executable memory, or its descriptors find no room in one piece."""

    tile: int
    row_bytes: int
    code_bytes: int
    constant_bytes: int


PlacementFailure = PeakMemory | Stuck | LongProgram
