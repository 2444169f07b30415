import numpy as np
import pytest

from ipubuild.backend.place.fit import _first_fit, fit
from ipubuild.backend.place.holes import APART, BETTER_APART, DISJOINT, UNPLACED, Tile
from ipubuild.target import memory
from ipubuild.tools.bench.placement import is_solution, known_problem

REGIONS = np.array([memory.DATA_START, 0x70000, memory.INTERLEAVED_START, memory.SRAM_END])


def together(sizes, relation, interleaved=False):
    count = len(sizes)
    relations = (1 - np.eye(count, dtype=np.int8)) * np.int8(relation)
    tile = Tile(np.array(sizes), np.full(count, 32), np.full(count, interleaved), relations, REGIONS)
    return fit(tile, np.zeros(count, int), np.zeros(count, int))


def test_the_search_solves_what_first_fit_cannot():
    beyond_first_fit = 0
    for seed in range(12):
        tile, first, last = known_problem(seed, spare_elements=1)
        found = fit(tile, first, last)
        assert found.stuck == UNPLACED
        assert is_solution(tile, found.address)
        assert not is_solution(tile, np.full_like(found.address, memory.INTERLEAVED_START))
        beyond_first_fit += _first_fit(tile, np.lexsort((-tile.size_bytes, first)))[1] == UNPLACED
    assert beyond_first_fit >= 6


@pytest.mark.parametrize(("relation", "elements"), [(DISJOINT, 1), (BETTER_APART, 3), (APART, 3)])
def test_buffers_take_elements_of_their_own_if_asked(relation, elements):
    assert len(set(memory.element(together([64] * 3, relation).address))) == elements


def test_a_wish_gives_way_where_a_rule_does_not():
    assert together([64] * 14, BETTER_APART, interleaved=True).stuck == UNPLACED
    assert together([64] * 14, APART, interleaved=True).stuck != UNPLACED


def test_no_buffer_straddles_the_two_kinds_of_memory():
    assert together([100_000, 90_000], DISJOINT).address.tolist() == [memory.INTERLEAVED_START, memory.DATA_START]
    stuck = together([300_000, 200_000], DISJOINT)
    assert (stuck.stuck, stuck.largest_hole_bytes) == (1, memory.INTERLEAVED_BYTES - 300_000)
