"""Modelled cycles: kernel prices and scheduled horizons, added up."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.arrays import Ints, round_up
from ipubuild.engine.step import step
from ipubuild.exchange.rows import Rows
from ipubuild.expand.program import Program
from ipubuild.place.placement import Placement
from ipubuild.plan.buffers import row_room
from ipubuild.target.kernels import Calls
from ipubuild.target.prices import PHASE_OVERHEAD

ROW_ALIGNMENT = 8


class Cycles(NamedTuple):
    compute: int
    exchange: int

    @property
    def total(self) -> int:
        return self.compute + self.exchange


class Score(NamedTuple):
    cycles: Cycles
    outgrown_row_bytes: Ints | None
    """Each tile's rows, if some tile's do not fit the room that placement left."""


@step(layer="score")
def score(program: Program, placement: Placement, rows: tuple[Rows, ...]) -> Score:
    horizons = iter(it.horizon for it in rows)
    cycles = add_up(
        (
            slowest_tile([it.calls for it in launches], program.tile_count),
            next(horizons) if sends else None,
            iterations,
        )
        for launches, sends, iterations in program.steps
    )
    row_bytes = row_sizes(rows, program.tile_count).sum(axis=0)
    return Score(cycles, row_bytes if (row_room(row_bytes) > placement.row_room_bytes).any() else None)


def add_up(supersteps: Iterable[tuple[int, int | None, int]]) -> Cycles:
    """Each superstep is its slowest tile's cycles, its exchange's horizon if it has one, and its iterations."""
    compute = exchange = 0
    for slowest, horizon, iterations in supersteps:
        compute += iterations * slowest
        exchange += 0 if horizon is None else iterations * (horizon + PHASE_OVERHEAD)
    return Cycles(compute, exchange)


def slowest_tile(batches: Sequence[Calls], tile_count: int) -> int:
    return int(np.max(sum(calls.tile_cycles(tile_count) for calls in batches)))


def row_sizes(rows: Sequence[Rows], tile_count: int) -> Ints:
    """Bytes by exchange and tile, each row padded so that the next is aligned."""
    words = np.array([np.diff(it.first) for it in rows], np.int64).reshape(-1, tile_count)
    return np.asarray(round_up(4 * words, ROW_ALIGNMENT))
