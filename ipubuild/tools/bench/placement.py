"""Placement problems with known solutions, built as the peer (ipu-stack) describes its own.

Eight interleaved elements are each cut into lanes of random width. Each lane is filled with buffers that
follow one another in time and use 75 to 100% of its width. Buffers in different elements that are live
together may be told to stay in different elements. The construction is itself a solution.
"""

import itertools
import random
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipubuild.backend.place.fit import fit
from ipubuild.backend.place.holes import APART, DISJOINT, FREE, UNPLACED, Tile
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import memory

ELEMENTS = 8
MOMENTS = 24
CONFLICT_CHANCE = 0.1
"""At this, first fit alone solves about as few problems as the peer reports for it."""
_ELEMENT_BYTES = memory.INTERLEAVED_ELEMENT_BYTES
_LANE_GRAIN = 64


def solve_problems(count: int) -> Iterator[dict[str, Any]]:
    for spare, problems in ((1, count), (0, max(count // 10, 1))):
        started, solved, buffers = time.perf_counter(), 0, 0
        for seed in range(problems):
            tile, first, last = known_problem(seed, spare)
            found = fit(tile, first, last)
            if found.stuck == UNPLACED and not is_solution(tile, found.address):
                raise CheckError(f"placement problem {seed} was given a wrong solution")
            solved, buffers = solved + (found.stuck == UNPLACED), buffers + len(first)
        seconds = time.perf_counter() - started
        yield {
            "spare elements": spare,
            "problems": problems,
            "solved": solved,
            "mean buffers": buffers // problems,
            "seconds": seconds,
        }


def known_problem(seed: int, spare_elements: int) -> tuple[Tile, Ints, Ints]:
    """A tile, and its buffers' first and last moments."""
    rng, buffers = random.Random(seed), []
    for element in range(ELEMENTS):
        for low, high in _pieces(rng, _ELEMENT_BYTES // _LANE_GRAIN, rng.randint(1, 4)):
            for begin, end in _pieces(rng, MOMENTS, rng.randint(1, 6)):
                size_bytes = int((high - low) * _LANE_GRAIN * rng.uniform(0.75, 1)) // 8 * 8
                buffers.append((size_bytes, rng.choice([8, 32, 64]), rng.random() < 0.5, begin, end - 1, element))
    rng.shuffle(buffers)
    size, alignment, interleaved, first, last, home = map(np.array, zip(*buffers, strict=True))
    relation = ((first[:, None] <= last) & (first <= last[:, None]) & ~np.eye(len(size), dtype=bool)) * np.int8(
        DISJOINT
    )
    for a, b in itertools.combinations(range(len(size)), 2):
        if relation[a, b] and home[a] != home[b] and rng.random() < CONFLICT_CHANCE:
            relation[a, b] = relation[b, a] = APART
    start = memory.INTERLEAVED_START
    regions = np.array([start, start, start, start + (ELEMENTS + spare_elements) * _ELEMENT_BYTES])
    return Tile(size, alignment, interleaved, relation, regions), first, last


def is_solution(tile: Tile, address: Ints) -> bool:
    end = address + tile.size_bytes
    inside = (address >= tile.regions[2]) & (end <= tile.regions[3]) & (address % tile.alignment == 0)
    low, high = memory.element(address), memory.element(end - 1)
    overlap = (address[:, None] < end) & (address < end[:, None]) & (tile.relation != FREE)
    share = (low[:, None] <= high) & (low <= high[:, None]) & (tile.relation == APART)
    return bool(inside.all() and not overlap.any() and not share.any())


def _pieces(rng: random.Random, length: int, count: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise([0, *sorted(rng.sample(range(1, length), count - 1)), length])
