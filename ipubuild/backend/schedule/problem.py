"""A phase as the scheduler sees it: no addresses, so that it stays the same when buffers move.

The addresses are reduced to three things. Conflicts say that a send and a receive of one tile share a memory element,
in any iteration. Order is the least lag between two transfers that touch the same bytes, if one writes. A continuation
is a receive that starts where another ends; following it saves a pointer instruction.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.timing import time_receives
from ipubuild.engine.jit import compiled
from ipubuild.engine.step import step
from ipubuild.ir.overlaps import find_overlaps
from ipubuild.ir.phase import Phase, element_mask, owners, read_elements
from ipubuild.ir.schedule import MOST_CLASSES, Order, Problem
from ipubuild.support.arrays import Ints, boundaries, stable_order
from ipubuild.target import fabric


@step(layer="phases")
def build_problem(phase: Phase) -> Problem:
    """Reduce a valid phase's addresses to the conflicts, order and continuations that they cause."""
    send_conflicts, receive_conflicts = _conflicts(phase)
    return Problem(
        phase.tile_count,
        phase.source_tile,
        phase.items,
        phase.paired,
        phase.destination_first,
        phase.destination_tile,
        send_conflicts,
        receive_conflicts,
        _continuations(phase),
        _order(phase),
    )


def _order(phase: Phase) -> Order:
    overlaps = find_overlaps(phase)
    earlier, later = overlaps.earlier_transfer, overlaps.later_transfer
    if not len(earlier):
        return Order(earlier, later, np.zeros(0, np.int32))
    offset = np.append(time_receives(phase).write_offset, 0)  # A read is destination -1.
    drain = fabric.WRITE_DRAIN_EVENTS * (overlaps.later_destination < 0)
    lag = offset[overlaps.earlier_destination] + phase.items[earlier] + drain
    lag -= offset[overlaps.later_destination]
    rank = np.lexsort((-lag, later, earlier))
    pair = earlier[rank].astype(np.int64) << 32 | later[rank]
    longest = rank[np.diff(pair, prepend=-1) != 0]
    return Order(earlier[longest], later[longest], lag[longest].astype(np.int32))


def _continuations(phase: Phase) -> Ints:
    transfer = owners(phase.destination_first)
    ordinary = np.flatnonzero(~phase.paired[transfer])
    start = (phase.destination_tile.astype(np.int64) << 32 | phase.destination_address)[ordinary]
    rank = stable_order(start)
    start, ordinary = start[rank], ordinary[rank]
    adjacent = start[1:] == (start + 4 * phase.words[transfer[ordinary]])[:-1]
    continues = np.full(len(transfer), -1, np.int32)
    continues[ordinary[1:][adjacent]] = ordinary[:-1][adjacent]
    return continues


class _Side(NamedTuple):
    """All sends or all receives, by tile and then in list order."""

    first: Ints
    entry: Ints
    elements: Ints
    conflicts: Ints


def _conflicts(phase: Phase) -> tuple[Ints, Ints]:
    def side(tile: Ints, elements: Ints) -> _Side:
        entry = np.argsort(tile.astype(np.int16), kind="stable")
        first = boundaries(np.bincount(tile, minlength=phase.tile_count))
        return _Side(first, entry, elements[entry], np.zeros(len(tile), np.int64))

    written = element_mask(phase.destination_address, 4 * phase.words[owners(phase.destination_first)])
    sends, receives = side(phase.source_tile, read_elements(phase)), side(phase.destination_tile, written)
    _classify(sends, receives, np.zeros((len(written), 2), np.int64))
    return sends.conflicts, receives.conflicts


@compiled
def _classify(sends: _Side, receives: _Side, seen: Ints) -> None:
    """Give one bit to each class of a tile's receives that conflict with the same sends.

    Classes are numbered as they first appear, so the result does not tell which elements they are in.
    `seen` has room for a tile's distinct element masks, each with its bit.
    """
    for tile in range(len(sends.first) - 1):
        reads = sends.elements[sends.first[tile] : sends.first[tile + 1]]
        seen_count = class_count = 0
        for receive in range(receives.first[tile], receives.first[tile + 1]):
            written, index = receives.elements[receive], 0
            while index < seen_count and seen[index, 0] != written:
                index += 1
            if index == seen_count:
                bit = _known_class(reads, written, seen[:seen_count])
                if bit < 0:
                    # Classes beyond the last bit share it, which only forbids more.
                    bit = 1 << min(class_count, MOST_CLASSES - 1)
                    class_count += 1
                    for send in range(sends.first[tile], sends.first[tile + 1]):
                        if sends.elements[send] & written:
                            sends.conflicts[sends.entry[send]] |= bit
                seen[index, 0], seen[index, 1] = written, bit
                seen_count += 1
            receives.conflicts[receives.entry[receive]] = seen[index, 1]


@compiled
def _known_class(reads: Ints, written: int, seen: Ints) -> int:
    """The bit of a seen mask that meets the same reads as `written`: 0 if it meets none, -1 if it is new."""
    for index in range(-1, len(seen)):
        other = seen[index, 0] if index >= 0 else 0
        for read in reads:
            if (read & written != 0) != (read & other != 0):
                break
        else:
            return int(seen[index, 1]) if index >= 0 else 0
    return -1
