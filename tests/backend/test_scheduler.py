import itertools

import numpy as np
import pytest

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule import scheduler
from ipubuild.backend.schedule.bounds import endpoint_bound, lower_bound
from ipubuild.backend.schedule.claims import claim_ports
from ipubuild.backend.schedule.dispatch import RECEIVERS, Policy
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.backend.schedule.search import Search
from ipubuild.tools.schedule.diagnosis import diagnose
from ipubuild.tools.schedule.synthetic import scattered_phase
from ipubuild.verify.check.decoder import decode
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import (
    A,
    B,
    C,
    Transfer,
    all_gather,
    all_to_all,
    phase_of,
    random_phase,
    random_transfers,
    rows_at,
    rows_for,
    run_after,
)


def final_memory(copies):
    """Where each written word first came from, after `(source, address, target, address, words)` copies."""
    origin = {}
    for source, source_address, target, target_address, words in copies:
        read = [(source, source_address + 4 * word) for word in range(words)]
        origin |= {(target, target_address + 4 * word): origin.get(at, at) for word, at in enumerate(read)}
    return origin


def prove(phase, effort):
    problem = build_problem(phase)
    result, claims = schedule(problem, effort), claim_ports(problem)
    rows = encode(phase, result)
    moves = check_rows(phase, rows)
    assert endpoint_bound(claims) <= lower_bound(claims) <= rows.horizon == result.horizon
    assert result.horizon <= result.initial_horizon
    spent = diagnose(claims, result.start_event).total
    assert sum(spent) == rows.horizon
    assert min(spent.payload, spent.control_collision, spent.idle) >= 0
    return moves


@pytest.mark.parametrize("seed", range(80))
def test_random_phases_pass_the_checker(seed):
    prove(random_phase(seed), (Effort.FAST, Effort.DEFAULT)[seed % 2])


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(1000, 3000, 200))
def test_many_more_random_phases_pass_the_checker(first_seed):
    for seed in range(first_seed, first_seed + 200):
        prove(random_phase(seed), Effort.BEST if seed % 50 == 0 else Effort.DEFAULT)


@pytest.mark.parametrize("seed", range(100, 110))
def test_moves_have_the_effect_of_the_list_whatever_the_timing(seed):
    tile_count, transfers = random_transfers(seed)
    phase = phase_of(tile_count, transfers)
    moves, other = (vars(prove(phase, effort)).values() for effort in (Effort.FAST, Effort.DEFAULT))
    assert all(np.array_equal(*columns) for columns in zip(moves, other, strict=True))
    performed = [(*move[:4], move[4] // 4) for move in zip(*(x.tolist() for x in moves), strict=True)]
    listed = [(t.source, t.addresses[0], *to, t.words) for t in transfers for to in t.destinations]
    assert final_memory(performed) == final_memory(listed)


def test_more_effort_shortens_crowded_phases_and_is_repeatable():
    problems = [build_problem(random_phase(seed)) for seed in (0, 5, 9)]
    fast, default, best = (np.array([schedule(each, effort).horizon for each in problems]) for effort in Effort)
    assert (fast >= default).all() and (default >= best).all()
    assert fast.sum() > default.sum() > best.sum()
    once, again = (schedule(problems[0], Effort.DEFAULT).start_event for _ in range(2))
    assert np.array_equal(once, again)


def swap(received_at):
    return phase_of(2, [Transfer(tile, A, 2000, [(1 - tile, received_at)]) for tile in (0, 1)])


def test_tiles_send_while_they_receive_unless_an_element_is_shared():
    assert rows_for(swap(B)).horizon < 2200
    crowded = swap(A + 8192)
    assert rows_for(crowded).horizon >= lower_bound(claim_ports(build_problem(crowded))) >= 4000


def test_any_repeat_iteration_can_cause_a_hazard():
    transfers = [Transfer(0, [A, B + 8192], 2000, [(1, B)]), Transfer(1, A, 2000, [(0, B)])]
    assert rows_for(phase_of(2, transfers)).horizon > 4000


@pytest.mark.parametrize(
    "transfers",
    [
        all_to_all(range(3, 1472, 54), 288),
        all_to_all(range(0, 1400, 290), 1000),
        all_to_all(range(40, 70), 100),
        all_gather(range(100, 190), 320, paired=True),
        all_gather(range(0, 1472, 80), 700),
    ],
)
def test_regular_exchanges_come_close_to_the_bound(transfers):
    phase = phase_of(1472, transfers)
    assert rows_for(phase).horizon <= 1.03 * lower_bound(claim_ports(build_problem(phase)))


def test_scattered_short_transfers_come_close_to_the_bound():
    phase = scattered_phase(10_000, tile_count=200)
    rows = rows_for(phase, Effort.DEFAULT)
    check_rows(phase, rows)
    assert rows.horizon <= 1.2 * lower_bound(claim_ports(build_problem(phase)))


@pytest.mark.parametrize("words", [1, 2, 3, 4, 8])
def test_runs_of_short_messages_to_adjacent_addresses_stay_together(words):
    # The tiles are in row 0, where 52 items would make a deselect meet a pointer.
    tiles, transfers = (0, 1, 90, 91, 92), []
    for (i, source), receiver in itertools.product(enumerate(tiles), tiles):
        first = Transfer(source, A, words, [(receiver, B + 0x1000 * i)])
        transfers += [first, *run_after(first, 103)] if source != receiver else []
    phase = phase_of(94, transfers)
    prove(phase, Effort.DEFAULT)
    rows = rows_for(phase)
    assert len(rows.words) < 1.6 * len(transfers)
    assert rows.horizon < 2.5 * lower_bound(claim_ports(build_problem(phase)))


def test_multicasts_arrive_in_address_order_where_that_costs_nothing():
    phase = phase_of(40, all_gather(range(2, 40), 700))
    assert len(decode(rows_for(phase), 40).pointers.time) == 38


def test_among_equal_horizons_the_shorter_rows_win():
    pieces = [Transfer(0, A + 400 * i, 100, [(2, B + 400 * i)]) for i in range(3)]
    phase = phase_of(4, pieces)
    adjacent, shuffled = np.array([40, 140, 240]), np.array([240, 140, 40])
    assert len(rows_at(phase, adjacent).words) < len(rows_at(phase, shuffled).words)
    for offers in ((adjacent, shuffled), (shuffled, adjacent)):
        search = Search(claim_ports(build_problem(phase)))
        for start in offers:
            search.offer(search.everything, start)
        assert np.array_equal(search.start, adjacent)


def test_careless_tunables_cannot_break_a_rule(monkeypatch):
    careless = Policy(RECEIVERS, -5, far_load=1, length=float("nan"), window=0, tolerance_events=-1)
    monkeypatch.setattr(scheduler, "POLICIES", (careless,))
    prove(random_phase(0), Effort.DEFAULT)


@pytest.mark.parametrize(
    ("transfers", "cause"),
    [
        ([Transfer(tile, A, 900, [(0, B + 3600 * tile)]) for tile in (1, 2, 3)], "payload"),
        ([Transfer(0, A, 900, [(1, B)]), Transfer(1, B + 8192, 900, [(2, B)])], "element_hazard"),
        ([Transfer(0, A, 900, [(1, B)]), Transfer(1, B, 900, [(2, C)])], "order"),
    ],
)
def test_the_diagnosis_names_what_held_the_phase_up(transfers, cause):
    problem = build_problem(phase_of(4, transfers))
    chain, _, spent = diagnose(claim_ports(problem), schedule(problem, Effort.DEFAULT).start_event)
    assert len(chain) == len(transfers)
    assert getattr(spent, cause) >= 800
    assert spent.idle == spent.control_collision == 0


def test_the_diagnosis_tells_idling_from_a_control_collision():
    # Tile 2 selects 30 events before tile 0 starts: here, on the first event at which it could send.
    problem = build_problem(phase_of(4, [Transfer(0, A, 100, [(2, B)]), Transfer(2, A, 900, [(3, B)])]))
    claims = claim_ports(problem)
    release = claims.release[1]
    spent = diagnose(claims, np.array([release + 30, release + 7], np.int32)).total
    assert (spent.control_collision, spent.idle) == (1, 6)


def test_a_greedy_pass_gives_up_only_the_parts_that_cannot_end_by_its_limit():
    short, long = all_to_all(range(4), 16), all_to_all(range(4, 8), 400)
    claims = claim_ports(build_problem(phase_of(8, short + long)))
    dispatcher = Search(claims).everything.dispatcher
    whole = dispatcher.run(scheduler.POLICIES[0])
    assert np.array_equal(dispatcher.run(scheduler.POLICIES[0], claims.horizon(whole)), whole)
    limited = dispatcher.run(scheduler.POLICIES[0], 1000)
    assert limited.tolist() == whole[: len(short)].tolist() + [1000] * len(long)
