import dataclasses
import itertools

import numpy as np
import pytest

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.engine.encoding import encode as canonical
from ipubuild.ir.schedule import MOST_CLASSES
from ipubuild.target import memory
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import A, B, C, Transfer, phase_of, random_transfers, rows_for


def key(phase):
    return canonical(build_problem(phase)).data


def relay(first, second, third):
    """Tile 1 receives two adjacent pieces at `second`, passes them on, and sends from `third`."""
    transfers = [
        Transfer(0, first, 64, [(1, second)]),
        Transfer(0, first + 256, 64, [(1, second + 256)]),
        Transfer(1, second, 128, [(2, third), (3, third)]),
        Transfer(1, third, 40, [(0, second)]),
    ]
    return phase_of(4, transfers)


def test_a_schedule_serves_its_phase_after_the_buffers_move():
    here, there = relay(A, B, C), relay(0xD0040, 0x50008, 0x7C000)
    assert key(here) == key(there)
    check_rows(there, encode(there, schedule(build_problem(here), Effort.DEFAULT)))


def test_a_move_that_adds_a_conflict_changes_the_problem():
    assert key(relay(A, B, C)) != key(relay(A, B, B + 0x1000))


def test_straddling_another_element_changes_nothing_if_the_conflicts_stay():
    assert key(relay(A, B, C)) == key(relay(A, B + 0x8000 - 256, C + 0x8000))


def spans(transfer, tile):
    """The byte ranges that a transfer reads and writes on a tile."""
    size = 4 * transfer.words
    reads = [(at, at + size) for at in transfer.addresses if transfer.source == tile]
    return reads, [(at, at + size) for receiver, at in transfer.destinations if receiver == tile]


def meet(one, other):
    return any(low < other_high and other_low < high for low, high in one for other_low, other_high in other)


def elements(ranges):
    return [(memory.element(low), memory.element(high - 1) + 1) for low, high in ranges]


@pytest.mark.parametrize("seed", range(12))
def test_order_and_conflicts_match_a_comparison_of_every_pair(seed):
    tile_count, transfers = random_transfers(seed)
    problem = build_problem(phase_of(tile_count, transfers))
    follows = [set() for _ in transfers]
    for earlier, later in zip(problem.order.earlier, problem.order.later, strict=True):
        follows[later] |= {earlier} | follows[earlier]
    direct = set(zip(problem.order.earlier, problem.order.later, strict=True))

    for (i, one), (j, other) in itertools.product(enumerate(transfers), repeat=2):
        touching = False
        for entry, (tile, _) in enumerate(one.destinations, problem.destination_first[i]):
            written, (read, also_written) = spans(one, tile)[1], spans(other, tile)
            touching |= meet(written, read + also_written)
            if other.source == tile:
                shared = problem.receive_conflicts[entry] & problem.send_conflicts[j]
                assert bool(shared) == meet(elements(written), elements(read))
        if touching and i != j:
            assert min(i, j) in follows[max(i, j)]
            direct.discard((min(i, j), max(i, j)))
    assert not direct


def test_more_conflict_classes_than_bits_are_still_obeyed():
    starts = [*range(0x4C000, 0x80000, 0x4000), *range(0x80000, 0xE0001, 0x8000)]
    sends = [Transfer(0, start + 64, 8, [(2, B)]) for start in starts]
    shapes = [(128, 2), (-8, 4), (-8, 4148), (-8, 8296)]
    receives = [
        Transfer(2, C, words, [(0, start + offset), (1, B)], paired=words > 4148)
        for start in starts[1:-1]
        for offset, words in shapes
    ]
    phase = phase_of(4, sends + receives)
    assert build_problem(phase).receive_conflicts.max() == 1 << MOST_CLASSES - 1
    check_rows(phase, rows_for(phase, Effort.FAST))


def test_read_only_arrays_give_the_same_rows():
    phase = phase_of(*random_transfers(3))
    arrays = {name: value.copy() for name, value in vars(phase).items() if isinstance(value, np.ndarray)}
    for array in arrays.values():
        array.flags.writeable = False
    assert np.array_equal(rows_for(dataclasses.replace(phase, **arrays)).words, rows_for(phase).words)
