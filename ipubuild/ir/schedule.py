"""What the scheduler is given for one exchange, and what it answers. Neither holds an address."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.support.arrays import Bools, Ints

MOST_CLASSES = 63
"""The conflict classes that one tile can have: the bits of a positive 64-bit mask."""


class Order(NamedTuple):
    """Transfer `later` starts at least `lag_events` after transfer `earlier`. Sorted by those two."""

    earlier: Ints
    later: Ints
    lag_events: Ints


@dataclass(frozen=True)
class Problem:
    """Transfers in list order, laid out as in `Phase`, with what their addresses imply."""

    tile_count: int
    source_tile: Ints
    items: Ints
    paired: Bools
    destination_first: Ints
    destination_tile: Ints
    send_conflicts: Ints
    """A send and a receive of one tile share a memory element if their masks share a bit."""
    receive_conflicts: Ints
    continues: Ints
    """For each destination, the one that ends where it starts, or -1. Following that one saves a pointer."""
    order: Order


@dataclass(frozen=True)
class Schedule:
    start_event: Ints
    """When each transfer's send starts."""
    horizon: int
    initial_horizon: int
    """The horizon of the first attempt, before any search."""
    improvements: int
    """How many later attempts were kept."""
