import dataclasses
import random

import numpy as np
import pytest

from ipubuild.ir.rows import Rows
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.decoder import decode
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import A, B, C, Transfer, phase_of, random_phase, rows_at, rows_for


def pair(first, address=B):
    return [(first, address), (first + 1, address)]


@pytest.mark.parametrize(
    ("transfers", "start_events", "rule"),
    [
        ([Transfer(0, A, 90, [(4, B)]), Transfer(1, A, 90, [(4, C)])], [100, 150], "whole messages"),
        ([Transfer(0, A, 90, [(2, B)]), Transfer(2, B + 512, 90, [(4, C)])], [100, 150], "one memory element"),
        ([Transfer(0, A, 90, [(2, B)]), Transfer(2, B, 90, [(4, C)])], [900, 100], "list order"),
        ([Transfer(2, B, 90, [(4, C)]), Transfer(0, A, 90, [(2, B)])], [900, 100], "list order"),
        ([Transfer(0, A, 90, [(2, B)]), Transfer(4, A, 90, [(2, B + 8)])], [900, 100], "list order"),
        ([Transfer(0, A, 90, [(2, B)]), Transfer(2, A, 90, [(4, C)])], [100, 70], "start of a send"),
        ([Transfer(0, A, 90, pair(2), True), Transfer(1, A, 90, [(4, C)])], [100, 110], "transmit lane"),
        ([Transfer(0, A, 90, pair(2), True), Transfer(0, A, 200, [(3, C)])], [100, 180], "format is off"),
        ([Transfer(0, A, 90, pair(2), True), Transfer(0, A, 90, pair(2, C), True)], [100, 146], "format goes on"),
    ],
)
def test_a_schedule_that_breaks_a_rule_is_caught(transfers, start_events, rule):
    phase = phase_of(6, transfers)
    check_rows(phase, rows_at(phase, [100, 900]))
    with pytest.raises(CheckError, match=rf"tile \d+, event \d+: .*{rule}"):
        check_rows(phase, rows_at(phase, start_events))


def test_an_element_stays_busy_for_five_events_after_a_write():
    phase = phase_of(6, [Transfer(0, A, 90, [(2, B)]), Transfer(2, B + 512, 90, [(4, C)])])
    last_write_ends = 100 - 30 + 54 + 90
    check_rows(phase, rows_at(phase, [100, last_write_ends + 5]))
    with pytest.raises(CheckError, match="one memory element"):
        check_rows(phase, rows_at(phase, [100, last_write_ends + 4]))


INTENDED = [Transfer(0, A, 90, pair(2)), Transfer(4, A, 20, [(5, B)]), Transfer(4, A, 20, [(5, B)])]


@pytest.mark.parametrize(
    "performed",
    [
        INTENDED[1:],
        INTENDED[:2],
        [*INTENDED, INTENDED[1]],
        *(
            [INTENDED[0]._replace(**change), *INTENDED[1:]]
            for change in (
                {"source": 1},
                {"address": A + 4},
                {"words": 89},
                {"paired": True},
                {"destinations": [(2, B)]},
                {"destinations": [(2, B), (3, B + 4)]},
            )
        ),
    ],
)
def test_legal_rows_for_other_transfers_are_caught(performed):
    with pytest.raises(CheckError, match="tile"):
        check_rows(phase_of(6, INTENDED), rows_for(phase_of(6, performed)))


def test_a_wrong_horizon_is_caught():
    phase = phase_of(6, INTENDED)
    rows = rows_for(phase)
    with pytest.raises(CheckError, match="horizon"):
        check_rows(phase, dataclasses.replace(rows, horizon=rows.horizon + 1))


def test_a_row_that_returns_too_soon_is_caught():
    phase = phase_of(4, [Transfer(0, A, 90, pair(2), True)])
    for tile, rule in ((1, "borrows its lane"), (3, "before a payload is stored")):
        rows = rows_for(phase)
        rows.words[rows.first[tile + 1] - 2] -= 1
        with pytest.raises(CheckError, match=f"tile {tile}.*{rule}"):
            check_rows(phase, rows)


@pytest.mark.parametrize("seed", range(8))
def test_a_flipped_bit_is_caught_unless_the_same_bytes_still_move(seed):
    phase, chance = random_phase(seed), random.Random(seed)
    rows = rows_for(phase)
    moves, program = check_rows(phase, rows), decode(rows, phase.tile_count)
    busy = np.flatnonzero(np.repeat(np.diff(rows.first) > 1, np.diff(rows.first)))
    caught = 0
    for _ in range(100):
        words = rows.words.copy()
        words[chance.choice(busy)] ^= 1 << chance.randrange(32)
        mutant = dataclasses.replace(rows, words=words)
        try:
            still = check_rows(phase, mutant)
        except CheckError:
            caught += 1
            continue
        # Only a longer last wait, or a pointer set early, is harmless.
        assert all(np.array_equal(vars(still)[name], column) for name, column in vars(moves).items())
        changed = decode(mutant, phase.tile_count)
        assert np.array_equal(changed.messages, program.messages)
        assert np.array_equal(changed.muxes.time, program.muxes.time)
    assert caught >= 80


def test_garbage_is_refused_and_never_crashes():
    phase, generator = random_phase(1), np.random.default_rng(0)
    rows = rows_for(phase)
    body = np.setdiff1d(np.arange(len(rows.words)), rows.first[1:] - 1)
    for attempt in range(200):
        words, places = rows.words.copy(), generator.choice(body, 1 + attempt // 4)
        noise = generator.integers(0, 2**32, len(places), np.uint32)
        words[places] = noise if attempt % 2 else words[generator.choice(body, len(places))] ^ noise & 7 ^ 8
        with pytest.raises(CheckError):
            check_rows(phase, dataclasses.replace(rows, words=words))


@pytest.mark.parametrize("first", [[0, 1], [0, 2, 2], [0, -5, 2], [1, 1, 2], [0, 2**31 - 1, 2], [0, 1, 3]])
def test_rows_with_damaged_boundaries_are_refused(first):
    with pytest.raises(CheckError):
        check_rows(phase_of(2, []), Rows(np.array(first, np.int32), np.full(2, 0x43A00000, np.uint32), 0))
