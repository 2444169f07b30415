"""Placing one tile's buffers: first fit in a few orders, then a search over addresses."""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.place.backtracking import backtrack
from ipubuild.backend.place.holes import APART, BETTER_APART, UNPLACED, Tile, find_holes
from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Ints


class Fit(NamedTuple):
    address: Ints
    stuck: int
    """The buffer that found no place in the attempt that got furthest, or UNPLACED if all did."""
    largest_hole_bytes: int


def fit(tile: Tile, first: Ints, last: Ints) -> Fit:
    """Addresses for buffers that are live from moment `first` to `last`."""
    size = tile.size_bytes
    keys = ((-size, last < last.max(initial=0)), (first, -size), (-size, first - last), (-size, ~tile.interleaved))
    best, fewest = None, len(size) + 1
    for key in keys:
        address, compromises = _first_fit(tile, np.lexsort(key))
        if UNPLACED < compromises < fewest:
            best, fewest = address, compromises
        if fewest == 0:
            break
    if best is not None:
        return Fit(best, UNPLACED, 0)
    found = Fit(*backtrack(tile, np.lexsort(keys[0])))
    if found.stuck == UNPLACED:
        _ease(tile, found.address)
    return found


@compiled
def _first_fit(tile: Tile, order: Ints) -> tuple[Ints, int]:
    """The addresses, and how many buffers had to share an element that they would rather not; or UNPLACED."""
    address = np.full(len(order), UNPLACED, np.int64)
    compromises = 0
    for buffer in order:
        address[buffer] = _lowest(tile, address, buffer, BETTER_APART)
        if address[buffer] == UNPLACED:
            address[buffer] = _lowest(tile, address, buffer, APART)
            compromises += 1
        if address[buffer] == UNPLACED:
            return address, UNPLACED
    return address, compromises


@compiled
def _lowest(tile: Tile, address: Ints, buffer: int, strictness: int) -> int:
    holes = np.empty((len(address) + 2, 2), np.int64)
    for index in range(find_holes(tile, address, buffer, strictness, holes)):
        if holes[index, 1] - holes[index, 0] >= tile.size_bytes[buffer]:
            return int(holes[index, 0])
    return UNPLACED


@compiled
def _ease(tile: Tile, address: Ints) -> None:
    """Move buffers, one at a time, out of elements that they would rather not share."""
    for buffer in range(len(address)):
        better = _lowest(tile, address, buffer, BETTER_APART)
        if better != UNPLACED:
            address[buffer] = better
