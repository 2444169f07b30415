"""Modelled cycles: kernel prices and scheduled horizons, added up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.backend.place.placement import Placement
from ipubuild.engine.step import step
from ipubuild.ir.buffers import row_room
from ipubuild.ir.calls import Calls
from ipubuild.ir.cycles import Cycles, Timing, add_up
from ipubuild.ir.phase import Phase
from ipubuild.ir.program import Program
from ipubuild.ir.repeat import Patches, SteppedPhase, patches_of, update_cycles
from ipubuild.ir.rows import Rows
from ipubuild.support.arrays import Ints, round_up

ROW_ALIGNMENT = 8


class Score(NamedTuple):
    cycles: Cycles
    outgrown_row_bytes: Ints | None
    """Each tile's rows, if some tile's do not fit the room that placement left."""


@step(layer="score")
def score(program: Program, placement: Placement, phases: tuple[Phase, ...], rows: tuple[Rows, ...]) -> Score:
    lengths = (
        exchange_length(it, patches_of(SteppedPhase.of(phase), it)) for phase, it in zip(phases, rows, strict=True)
    )
    cycles = add_up(
        Timing(
            slowest_tile([it.calls for it in launches], program.tile_count), next(lengths) if sends else None, cadence
        )
        for launches, sends, cadence in program.steps
    )
    row_bytes = row_sizes(rows, program.tile_count).sum(axis=0)
    return Score(cycles, row_bytes if (row_room(row_bytes) > placement.row_room_bytes).any() else None)


def exchange_length(rows: Rows, patches: Patches) -> int:
    return rows.horizon + update_cycles(rows, patches)


def slowest_tile(batches: Sequence[Calls], tile_count: int) -> int:
    return int(np.max(sum(calls.tile_cycles(tile_count) for calls in batches)))


def row_sizes(rows: Sequence[Rows], tile_count: int) -> Ints:
    """Bytes by exchange and tile, each row padded so that the next is aligned."""
    words = np.array([np.diff(it.first) for it in rows], np.int64).reshape(-1, tile_count)
    return np.asarray(round_up(4 * words, ROW_ALIGNMENT))
