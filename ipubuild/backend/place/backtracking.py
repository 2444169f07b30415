"""The search over addresses, for tiles that first fit cannot place."""

import numpy as np

from ipubuild.backend.place.holes import APART, FREE, UNPLACED, Tile, element_bytes, find_holes, whole_elements
from ipubuild.engine.jit import compiled
from ipubuild.support.arrays import Ints

RESTARTS = 200
BACKTRACKS_PER_RESTART = 24
_MAX_CANDIDATES = 96


@compiled
def backtrack(tile: Tile, preference: Ints) -> tuple[Ints, int, int]:
    """Depth-first search that always places the buffer with the least room to spare.

    It restarts often. Buffers that got stuck are remembered, and go earlier in later attempts.
    """
    count = len(preference)
    blame = np.ones(count, np.int64)
    address, chosen = np.empty(count, np.int64), np.empty(count, np.int64)
    candidates, left = np.empty((count, _MAX_CANDIDATES), np.int64), np.zeros(count, np.int64)
    holes = np.empty((count + 2, 2), np.int64)
    deepest, stuck, hole_bytes = -1, UNPLACED, 0
    for _ in range(RESTARTS):
        address[:] = UNPLACED
        depth = backtracks = 0
        while backtracks <= BACKTRACKS_PER_RESTART:
            if depth == count:
                return address, UNPLACED, 0
            buffer = chosen[depth] = _most_constrained(tile, address, preference, blame, holes)
            found = find_holes(tile, address, buffer, APART, holes)
            left[depth] = _list_candidates(tile, address, buffer, holes[:found], candidates[depth])
            if left[depth] == 0:
                blame[buffer] += 1
                backtracks += 1
                if depth > deepest:
                    deepest, stuck, hole_bytes = depth, buffer, _largest(holes[:found])
                while depth >= 0 and left[depth] == 0:
                    address[chosen[depth]] = UNPLACED
                    depth -= 1
                if depth < 0:
                    break
            left[depth] -= 1
            address[chosen[depth]] = candidates[depth, left[depth]]
            depth += 1
    return address, stuck, hole_bytes


@compiled
def _largest(holes: Ints) -> int:
    largest = 0
    for low, high in holes:
        largest = max(largest, high - low)
    return largest


@compiled
def _most_constrained(tile: Tile, address: Ints, preference: Ints, blame: Ints, holes: Ints) -> int:
    best, least = UNPLACED, np.inf
    for buffer in preference:
        if address[buffer] == UNPLACED:
            room = 0
            for index in range(find_holes(tile, address, buffer, APART, holes)):
                if holes[index, 1] - holes[index, 0] >= tile.size_bytes[buffer]:
                    room += holes[index, 1] - holes[index, 0]
            freedom = room / (tile.size_bytes[buffer] * blame[buffer])
            if freedom < least:
                best, least = buffer, freedom
    return best


@compiled
def _list_candidates(tile: Tile, address: Ints, buffer: int, holes: Ints, candidates: Ints) -> int:
    """The edges of holes and of the elements inside them, the most promising last."""
    size, alignment = tile.size_bytes[buffer], tile.alignment[buffer]
    costs, count = np.empty(_MAX_CANDIDATES, np.int64), 0
    for low, high in holes:
        edge = low
        while edge < high:
            next_edge = min(edge - edge % element_bytes(edge) + element_bytes(edge), high)
            for start in (edge, (next_edge - size) // alignment * alignment):
                if low <= start <= high - size and count < _MAX_CANDIDATES:
                    cost = _harm(tile, address, buffer, start, start == low or start + size + alignment > high)
                    at = count
                    while at and costs[at - 1] <= cost:
                        costs[at], candidates[at] = costs[at - 1], candidates[at - 1]
                        at -= 1
                    costs[at], candidates[at] = cost, start
                    count += 1
            edge = next_edge
    return count


@compiled
def _harm(tile: Tile, address: Ints, buffer: int, start: int, snug: bool) -> int:
    """The bytes that a choice newly takes from the buffers still to be placed."""
    end = start + tile.size_bytes[buffer]
    holes = np.empty((len(address) + 2, 2), np.int64)
    harm = 0
    for other in range(len(address)):
        if address[other] == UNPLACED and tile.relation[buffer, other] != FREE:
            low, high = whole_elements(start, end) if tile.relation[buffer, other] == APART else (start, end)
            size = tile.size_bytes[other]
            for index in range(find_holes(tile, address, other, APART, holes)):
                a, b = holes[index, 0], holes[index, 1]
                if b - a >= size and low < b and a < high:
                    harm += b - a - (low - a) * (low - a >= size) - (b - high) * (b - high >= size)
    return 2 * harm + (not snug)
