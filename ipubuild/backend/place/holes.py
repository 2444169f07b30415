"""One tile's placement problem, and where a buffer can still go in it."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target.memory import INTERLEAVED_ELEMENT_BYTES, INTERLEAVED_START, STANDARD_ELEMENT_BYTES

UNPLACED = -1
FREE, DISJOINT, BETTER_APART, APART = range(4)
"""What two buffers ask of each other: nothing, no common byte, and no common element if possible or at all."""


class Tile(NamedTuple):
    size_bytes: Ints
    alignment: Ints
    interleaved: Bools
    relation: Ints
    """By pair of buffers."""
    regions: Ints
    """Where the usable standard memory starts and ends, then the interleaved. No buffer straddles the two."""


@compiled
def element_bytes(address: int) -> int:
    return INTERLEAVED_ELEMENT_BYTES if address >= INTERLEAVED_START else STANDARD_ELEMENT_BYTES


@compiled
def whole_elements(start: int, end: int) -> tuple[int, int]:
    """The range of the elements that a range touches."""
    return start - start % element_bytes(start), end + -end % element_bytes(end - 1)


@compiled
def find_holes(tile: Tile, address: Ints, buffer: int, strictness: int, holes: Ints) -> int:
    """List the ranges open to `buffer`, lowest first, and return how many there are.

    It keeps out of the elements of every placed buffer whose relation to it is `strictness` or more.
    """
    blocked = np.empty(len(address) + 1, np.int64)
    count = 0
    for other in range(len(address)):
        if address[other] != UNPLACED and tile.relation[buffer, other] != FREE:
            start, end = address[other], address[other] + tile.size_bytes[other]
            if tile.relation[buffer, other] >= strictness:
                start, end = whole_elements(start, end)
            count = _insert(blocked, count, start << 32 | end)
    count = _insert(blocked, count, tile.regions[3] << 32 | tile.regions[3])
    found = 0
    for region in range(int(tile.interleaved[buffer]), 2):
        low, limit = tile.regions[2 * region], tile.regions[2 * region + 1]
        for index in range(count):
            high = min(blocked[index] >> 32, limit)
            low += -low % tile.alignment[buffer]
            if high > low:
                holes[found, 0], holes[found, 1] = low, high
                found += 1
            low = max(low, blocked[index] & 0xFFFFFFFF)
    return found


@compiled
def _insert(ordered: Ints, count: int, value: int) -> int:
    at = count
    while at and ordered[at - 1] > value:
        ordered[at] = ordered[at - 1]
        at -= 1
    ordered[at] = value
    return count + 1
