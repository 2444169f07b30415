"""Placement: an address on every tile for every buffer, and room for the rows and the code.

Rows, and above them the code that does not fit below 0x50000, take whole elements of standard memory: at most 144 KiB.
No buffer straddles the start of interleaved memory. The search only estimates the code's size, so placement can fail,
and the search then tries a leaner plan.
"""

import numpy as np

from ipubuild.backend.place.fit import fit
from ipubuild.backend.place.holes import APART, BETTER_APART, DISJOINT, UNPLACED, Tile
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import CodeRoom, peaks, row_room
from ipubuild.ir.placement import LongProgram, Placement, PlacementFailure, Stuck
from ipubuild.ir.program import PlacementConstraints
from ipubuild.support.arrays import Ints
from ipubuild.target import memory


@step(layer="place")
def place(
    constraints: PlacementConstraints, code: CodeRoom, real_row_bytes: Ints | None = None
) -> Ref[Placement] | PlacementFailure:
    """Place every tile. `real_row_bytes` is given only after rows have outgrown their estimate."""
    row_bytes = constraints.row_bytes if real_row_bytes is None else np.maximum(constraints.row_bytes, real_row_bytes)
    room = row_room(row_bytes + code.code_bytes)
    row_start = memory.INTERLEAVED_START - room
    constants_address, regions = _data_memory(row_start, code.constant_bytes)
    too_long = (room > memory.MAX_CODE_BYTES) | (regions[-1] < memory.INTERLEAVED_START)
    if too_long.any():
        tile = int(too_long.argmax())
        return LongProgram(tile, int(row_bytes[tile]), int(code.code_bytes[tile]), int(code.constant_bytes[tile]))
    for peak in peaks(constraints.buffers, row_bytes, code):
        if peak.excess_bytes > 0:
            return peak
    buffers, separations = constraints.buffers, sorted(constraints.separations, key=lambda it: it.required)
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
    for tile, problem in enumerate(np.vstack((sizes, applies, regions)).T):
        twin = solved.setdefault(problem.tobytes(), tile)
        if twin != tile:
            address[:, tile] = address[:, twin]
            continue
        relation, held = together * np.int8(DISJOINT), np.flatnonzero(sizes[:, tile])
        a, b, kind = pairs[applies[:, tile]].T
        relation[a, b] = relation[b, a] = kind
        local = Tile(
            sizes[held, tile], alignment[held], interleaved[held], relation[np.ix_(held, held)], regions[:, tile].copy()
        )
        found = fit(local, first[held], last[held])
        if found.stuck != UNPLACED:
            stuck = buffers[held[found.stuck]]
            return Stuck(tile, stuck.node, stuck.label, int(stuck.size_bytes[tile]), found.largest_hole_bytes)
        address[held, tile] = found.address
    return refer(Placement(address, row_start.astype(np.int32), constants_address))


def _data_memory(row_start: Ints, constant_bytes: Ints) -> tuple[Ints, Ints]:
    """Where the descriptors and tables go, and `Tile.regions`, with a column for each tile.

    They take the bottom of standard memory if they fit there, and otherwise the top of interleaved memory. Both
    regions end early, since a kernel may read past its operand.
    """
    standard_end, end = row_start - memory.LOOKAHEAD_BYTES, memory.SRAM_END - memory.LOOKAHEAD_BYTES
    low = memory.DATA_START + constant_bytes <= standard_end
    regions = (
        memory.DATA_START + constant_bytes * low,
        standard_end,
        memory.INTERLEAVED_START,
        end - constant_bytes * ~low,
    )
    return np.where(low, memory.DATA_START, end - constant_bytes), np.array(np.broadcast_arrays(*regions), np.int64)
