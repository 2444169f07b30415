"""Which accesses of a phase touch the same bytes, and so must happen in list order."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.phase import Phase, Reads, element_mask, owners
from ipubuild.support.arrays import Bools, Ints, stable_order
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
    reads = _reads_near_writes(phase)
    transfer, read_count = np.concatenate((reads.transfer, owners(phase.destination_first))), len(reads.transfer)
    tile = np.concatenate((phase.source_tile[reads.transfer], phase.destination_tile))
    order = stable_order(tile.astype(np.int64) * len(phase.words) + transfer)
    transfer, destination = transfer[order], np.maximum(order - read_count, -1)

    low = np.concatenate((reads.address, phase.destination_address))[order] - memory.SRAM_START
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


def _reads_near_writes(phase: Phase) -> Reads:
    """Only reads from an element that is written can overlap a write. That leaves out most of a Repeat's."""
    written = np.zeros(phase.tile_count, np.int32)
    size_bytes = 4 * phase.words[owners(phase.destination_first)]
    np.bitwise_or.at(written, phase.destination_tile, element_mask(phase.destination_address, size_bytes))
    found = []
    for transfer, address in phase.reads():
        near = element_mask(address, 4 * phase.words[transfer]) & written[phase.source_tile[transfer]] != 0
        found.append(Reads(transfer[near], address[near]))
    return Reads._make(map(np.concatenate, zip(*found, strict=True)))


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
