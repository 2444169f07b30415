"""Phases for tests: written out by hand, or random and as awkward as the rules allow."""

import random
from typing import NamedTuple

import numpy as np

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.ir.phase import validate_phase
from ipubuild.ir.schedule import Schedule
from ipubuild.support.arrays import boundaries
from ipubuild.support.errors import InputError
from ipubuild.target import fabric
from ipubuild.tools.schedule.snapshot import ListedPhase

# Three addresses in different memory elements.
A, B, C = 0x60000, 0x80000, 0x90000

TINY, SHORT, LONG = (1, 1, 2, 3, 4), (8, 9, 12, 13, 26, 52), (64, 65, 128, 129, 700, 4096, 4148)


class Transfer(NamedTuple):
    source: int
    address: int | list[int]
    words: int
    destinations: list[tuple[int, int]]
    paired: bool = False

    @property
    def addresses(self):
        return self.address if isinstance(self.address, list) else [self.address]


def phase_of(tile_count, transfers):
    def ints(values):
        return np.array(list(values), np.int32)

    destinations = [destination for transfer in transfers for destination in transfer.destinations]
    return ListedPhase(
        tile_count,
        ints(transfer.source for transfer in transfers),
        ints(transfer.addresses[0] for transfer in transfers),
        ints(transfer.words for transfer in transfers),
        np.array([transfer.paired for transfer in transfers], bool),
        ints(boundaries(ints(len(transfer.destinations) for transfer in transfers))),
        ints(tile for tile, _ in destinations),
        ints(address for _, address in destinations),
        listed_first=boundaries(ints(len(transfer.addresses) for transfer in transfers)),
        listed_address=ints(address for transfer in transfers for address in transfer.addresses),
    )


def rows_for(phase, effort=Effort.DEFAULT):
    return encode(phase, schedule(build_problem(phase), effort))


def rows_at(phase, start_events):
    """Rows for start events of the test's choosing, legal or not."""
    return encode(phase, Schedule(np.array(start_events, np.int32), 0, 0, 0))


def is_valid(phase):
    try:
        validate_phase(phase, "test")
    except InputError:
        return False
    return True


def random_transfers(seed):
    """A tile count, and transfers among a few of those tiles that crowd a few elements and overlap."""
    chance = random.Random(seed)
    tile_count = chance.choice((2, 3, 7, 47, 64, 301, 1471, 1472))
    pairs = chance.sample(range((tile_count + 1) // 2), min(chance.choice((1, 2, 4, 9)), (tile_count + 1) // 2))
    tiles = [tile for pair in pairs for tile in (2 * pair, 2 * pair + 1) if tile < tile_count]
    # The last lengths are those at which a tile's own deselect meets its pointer.
    lags = tuple(fabric.write_lag(tile) for tile in tiles)
    lengths = chance.choice((TINY, SHORT, TINY + SHORT + lags, SHORT + lags, TINY + SHORT + LONG))
    bases = chance.sample((0x4C000, 0x63F00, 0x7FF00, 0x87F00, 0xA0000, 0xD0000), chance.randint(2, 6))
    slots, paired_share = chance.choice((8, 64, 2000)), chance.choice((0, 0, 0.4, 1))

    def address():
        return chance.choice(bases) + 8 * chance.randrange(slots)

    transfers, ends = [], {}
    for _ in range(chance.choice((5, 40, 150))):
        paired, items = chance.random() < paired_share, chance.choice(lengths)
        receivers = chance.sample(tiles, min(chance.choice((1, 1, 1, 2, 5)), len(tiles)))
        if paired:
            receivers = sorted({tile ^ lane for tile in receivers for lane in (0, 1)}, reverse=seed % 2)
        destinations = [
            (tile, (tile in ends and chance.random() < 0.4 and ends[tile]) or address()) for tile in receivers
        ]
        sources = [address() for _ in range(chance.choice((1, 1, 1, 3)))]
        transfer = Transfer(chance.choice(tiles), sources, items << paired, destinations, paired)
        if is_valid(phase_of(tile_count, [transfer])):
            transfers.append(transfer)
            if items <= 8 and len(destinations) == 1 and chance.random() < 0.2:
                transfers += run_after(transfer, chance.choice((2, 60)))
            ends.update((tile, start + 4 * transfer.words) for tile, start in destinations)
    return tile_count, transfers


def run_after(transfer, count):
    """More unicasts like `transfer`, each to where the last one ended."""
    [(tile, start)] = transfer.destinations
    return [transfer._replace(destinations=[(tile, start + 4 * transfer.words * (i + 1))]) for i in range(count)]


def random_phase(seed):
    return phase_of(*random_transfers(seed))


def all_to_all(tiles, words):
    """Each tile sends a slice to each other tile, which stores the slices side by side."""
    return [
        Transfer(source, A + 4 * words * j, words, [(receiver, B + 4 * words * i)])
        for i, source in enumerate(tiles)
        for j, receiver in enumerate(tiles)
        if i != j
    ]


def all_gather(tiles, words, paired=False):
    """Each tile multicasts its slice to all, itself included."""
    return [
        Transfer(source, A, words, [(receiver, B + 4 * words * i) for receiver in tiles], paired)
        for i, source in enumerate(tiles)
    ]
