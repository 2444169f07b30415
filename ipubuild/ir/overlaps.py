"""Which accesses of a phase touch the same bytes, and so must happen in list order."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.phase import Phase, owners
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target import memory


class Overlaps(NamedTuple):
    """Pairs of accesses to the same bytes, one of them a write. Pairs that these imply are left out.

    A destination is the written entry of the phase's destination arrays, or -1 for the transfer's read.
    """

    earlier_transfer: Ints
    earlier_destination: Ints
    later_transfer: Ints
    later_destination: Ints


class _Accesses(NamedTuple):
    """Reads and writes by tile, then in list order. A cell is the largest unit that no access divides."""

    tile: Ints
    first_cell: Ints
    end_cell: Ints
    writes: Bools


def find_overlaps(phase: Phase) -> Overlaps:
    transfer = np.concatenate((owners(phase.source_first), owners(phase.destination_first)))
    read_count = len(phase.source_address)
    tile = np.concatenate((phase.source_tile[transfer[:read_count]], phase.destination_tile))
    order = np.argsort(transfer, kind="stable")
    order = order[np.argsort(tile[order].astype(np.int16), kind="stable")]
    transfer, destination = transfer[order], np.maximum(order - read_count, -1)

    low = np.concatenate((phase.source_address, phase.destination_address))[order] - memory.SRAM_START
    high = low + 4 * phase.words[transfer]
    bits = int(np.bitwise_or.reduce(low | high, initial=memory.STANDARD_ELEMENT_BYTES))
    cell_bytes = bits & -bits
    accesses = _Accesses(tile[order], low // cell_bytes, high // cell_bytes, destination >= 0)

    cell_count = int(accesses.end_cell.max(initial=0))
    after_write, write_before = _last_writers(accesses, cell_count, True)
    # Backwards, the last writer is the next one: that finds the write which must wait for each read.
    backwards = _Accesses._make(array[::-1].copy() for array in accesses)
    read, write_after = len(order) - 1 - _last_writers(backwards, cell_count, False)
    earlier, later = np.concatenate((write_before, read)), np.concatenate((after_write, write_after))
    return Overlaps(transfer[earlier], destination[earlier], transfer[later], destination[later])


def _last_writers(accesses: _Accesses, cell_count: int, of_writes: bool) -> Ints:
    """Two rows: accesses, and a write that last touched some of their cells. Writes count if `of_writes`."""
    capacity = len(accesses.tile)
    while True:
        pairs = np.empty((2, capacity), np.int32)
        count = _sweep(accesses, of_writes, np.full(cell_count, -1, np.int32), pairs)
        if count <= capacity:
            return pairs[:, :count]
        capacity = count


@compiled
def _sweep(accesses: _Accesses, of_writes: bool, last_writer: Ints, pairs: Ints) -> int:
    """Count the pairs, and store those that fit."""
    count = tile_first = 0
    for access in range(len(accesses.tile)):
        if accesses.tile[access] != accesses.tile[tile_first]:
            tile_first = access  # Writers before this one belong to other tiles.
        cells = last_writer[accesses.first_cell[access] : accesses.end_cell[access]]
        if (of_writes or not accesses.writes[access]) and _largest(cells) >= tile_first:
            previous = -1
            for writer in cells:
                if writer >= tile_first and writer != previous:
                    if count < pairs.shape[1]:
                        pairs[0, count], pairs[1, count] = access, writer
                    count += 1
                    previous = writer
        if accesses.writes[access]:
            for cell in range(len(cells)):
                cells[cell] = access
    return count


@compiled
def _largest(values: Ints) -> int:
    largest = values[0]
    for index in range(len(values)):
        largest = max(largest, values[index])
    return int(largest)
