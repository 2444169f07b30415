"""The exchange fabric's constants, and the message lengths that no timing can encode."""

from typing import Any

import numpy as np

from ipubuild.support.arrays import Bools
from ipubuild.target import topology

MAX_ITEMS = 4148
"""The longest message. An item is 4 bytes, or 8 in a paired transfer."""

DESELECTED = 0x640
"""The mux value that listens to no tile."""

WRITE_DRAIN_EVENTS = 5
"""How long a memory element stays busy after the last item is written to it."""

FORMAT_LEAD_EVENTS = 2
"""How long before a paired payload its format goes on."""

SWITCH_EVENTS = 13
"""How long a row takes to change its outgoing base."""


def write_lag(receiver_tile: Any) -> Any:
    """Events from a tile's select to its first write. A paired payload takes one more."""
    return 52 + 2 * topology.row(receiver_tile)


def loopback_collides(source_tile: Any, items: Any, paired: Any = False) -> Bools:
    """Whether a multicast that includes its sender would deselect on the send's first two events."""
    tile = np.asarray(source_tile)
    here = topology.physical(tile)
    deselect_event = topology.route(here, here).mux + 1 + items
    # In a pair that receives from one of its own members, only the even member touches the mux.
    selects = np.logical_not(paired) | (tile % 2 == 0)
    return np.asarray(selects & ((deselect_event == 0) | (deselect_event == 1)))


def pair_collides(receiver_tile: Any, items: Any) -> Bools:
    """Whether two controls of one paired payload of `items` 64-bit items would share an event."""
    pointer_lag = write_lag(np.asarray(receiver_tile)) + 1
    format_lag = pointer_lag - FORMAT_LEAD_EVENTS
    return np.asarray((items == FORMAT_LEAD_EVENTS) | (items == format_lag) | (items == pointer_lag))
