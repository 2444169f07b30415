"""Placement: an address on every tile for every buffer, and room for the rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.backend.place.fit import fit
from ipubuild.backend.place.holes import APART, BETTER_APART, DISJOINT, UNPLACED, Tile
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import Crowding, crowdings, row_room
from ipubuild.ir.program import Demands
from ipubuild.support.arrays import Ints
from ipubuild.target import memory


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


@step(layer="place")
def place(demands: Demands, real_row_bytes: Ints | None = None) -> Ref[Placement] | Misfit:
    """Place every tile. `real_row_bytes` is given only after rows have outgrown their estimate."""
    room = row_room(demands.row_bytes if real_row_bytes is None else np.maximum(demands.row_bytes, real_row_bytes))
    if room.max() > memory.MAX_ROW_BYTES:
        return LongRows(int(room.argmax()), int(room.max()))
    for crowding in crowdings(demands.buffers, room):
        if crowding.excess_bytes > 0:
            return crowding
    buffers, separations = demands.buffers, sorted(demands.separations, key=lambda it: it.required)
    sizes = np.array([it.size_bytes for it in buffers], np.int64)
    alignment, interleaved, first, last = (
        np.array([getattr(it, name) for it in buffers]) for name in ("alignment", "interleaved", "first", "last")
    )
    together = (first[:, None] <= last) & (first <= last[:, None]) & ~np.eye(len(buffers), dtype=bool)
    pairs = np.array([(a, b, APART if hard else BETTER_APART) for a, b, _, hard in separations], np.int64).reshape(
        -1, 3
    )
    applies = np.array([it.tiles for it in separations], bool).reshape(-1, len(room))

    address, solved = np.zeros(sizes.shape, np.int32), dict[bytes, int]()
    for tile, problem in enumerate(np.vstack((sizes, applies, room)).T):
        twin = solved.setdefault(problem.tobytes(), tile)
        if twin != tile:
            address[:, tile] = address[:, twin]
            continue
        relation, held = together * np.int8(DISJOINT), np.flatnonzero(sizes[:, tile])
        a, b, kind = pairs[applies[:, tile]].T
        relation[a, b] = relation[b, a] = kind
        regions = np.array(
            [memory.DATA_START, memory.CODE_START - room[tile], memory.INTERLEAVED_START, memory.SRAM_END]
        )
        local = Tile(sizes[held, tile], alignment[held], interleaved[held], relation[np.ix_(held, held)], regions)
        found = fit(local, first[held], last[held])
        if found.stuck != UNPLACED:
            stuck = buffers[held[found.stuck]]
            return Stuck(tile, stuck.node, stuck.label, int(stuck.size_bytes[tile]), found.largest_hole_bytes)
        address[held, tile] = found.address
    return refer(Placement(address, room))
