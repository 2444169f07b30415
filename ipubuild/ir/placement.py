"""What placement gives: an address for every buffer, or the reason why there is none."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.buffers import Crowding
from ipubuild.support.arrays import Ints


@dataclass(frozen=True)
class Placement:
    address: Ints
    """By buffer and tile; 0 where the buffer is empty."""
    row_room_bytes: Ints
    """By tile. The room ends where the code starts."""


class Stuck(NamedTuple):
    """The search ran out of budget. That does not prove that no placement exists."""

    tile: int
    node: int
    label: str
    size_bytes: int
    largest_hole_bytes: int


class LongRows(NamedTuple):
    tile: int
    size_bytes: int


Misfit = Crowding | Stuck | LongRows
