"""A broken edit leads to its cause, and a build can be watched from inside."""

import dataclasses
import re
import shlex

import numpy as np
import pytest

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.claims import claim_ports
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.backend.schedule.violations import violations
from ipubuild.engine.interpreted import interpret
from ipubuild.support.errors import CheckError
from ipubuild.tools.schedule.synthetic import scattered_phase
from ipubuild.verify.check.rows import check_rows

SCHEDULER = "ipubuild/backend/schedule/scheduler.py"
STARTS = "bundles.unpack(found.start_event)"
TINY = [f"--set=models.mlp.{size}" for size in ("tiles=4", "tokens=8", "width=32", "hidden=64")]


def test_an_illegal_schedule_names_its_transfers_and_is_replayed(checkout):
    checkout.replace(SCHEDULER, "    bundles = bundle_runs(", "    print('scheduling')\n    bundles = bundle_runs(")
    good = checkout.build()
    assert good.json["digest"]
    assert "scheduling" in good.err
    checkout.replace(SCHEDULER, STARTS, f"({STARTS} * 9 // 10)")
    refused = checkout.build()
    assert refused.status == 1
    assert re.search(r"exchange phase \d of finalist \d, which serves (up|down)", refused.err)
    (tile,) = re.findall(r"illegal on tile (\d+) at event \d+", refused.err)
    spans = re.findall(r"transfer (\d+) \(operator \w+\) starts at .* in events (\d+) to (\d+)", refused.err)
    (first, _, first_end), (second, second_begin, _) = spans
    assert int(second_begin) <= int(first_end)

    replayed = checkout.run(*shlex.split(refused.err.rpartition("with: ipubuild ")[2]))
    assert (replayed.status, f"Tile {tile} around event" in replayed.out) == (1, True)
    assert re.findall(r"^! +(\d+)", replayed.out, re.MULTILINE) == [first, second]
    explained = checkout.run("explain", "--json").json
    assert {tuple(step["changed"]) for step in explained["failed"]} == {(f"{SCHEDULER} changed",)}


def test_whatever_start_the_checker_refuses_is_explained():
    phase, rng, rules = scattered_phase(60, tile_count=8), np.random.default_rng(0), set()
    problem = build_problem(phase)
    claims, legal = claim_ports(problem), schedule(problem, Effort.FAST)
    assert not list(violations(claims, legal.start_event))
    for _ in range(200):
        start, moved = legal.start_event.copy(), rng.integers(60)
        start[moved] = max(start[moved] + rng.integers(-6, 7), 0)
        try:
            check_rows(phase, encode(phase, dataclasses.replace(legal, start_event=start)))
        except CheckError:
            found = next(violations(claims, start))
            assert moved in claims.table["transfer"][list(found.claims)]
            rules.add(found.rule)
    assert len(rules) >= 4


def test_rerun_executes_only_the_chosen_steps(workspace):
    workspace.build(*TINY)
    assert workspace.build(*TINY, "--rerun", "link").layers_that_ran == {"link"}
    assert workspace.build(*TINY, "--rerun", "link/0").json["steps"]["link"]["ran"] == 1
    assert "link ran once because --rerun asked for it" in workspace.run("explain").out
    assert "no such step" in workspace.build(*TINY, "--rerun", "link/9").refusal
    assert "did you mean link?" in workspace.build("--rerun", "lnk").refusal


def test_an_interpreted_loop_widens_integers_and_reads_fields():
    def loop(records):
        records[1] = records[0]
        records[0].port += 1
        return sum(record.port << 31 for record in records)

    assert interpret(loop, (np.array([(3,), (0,)], [("port", np.int16)]),), {}) == 7 << 31


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK"])
def test_a_build_for_debugging_gives_the_same_package(checkout, variable):
    usual = checkout.build().json["digest"]
    checkout.environment[variable] = "1"
    assert checkout.build("--cache", "empty").json["digest"] == usual


@pytest.mark.slow
def test_a_crash_in_a_compiled_loop_shows_the_step_in_flight(checkout):
    checkout.build(*TINY, "--until", "schedule")
    crash = "from ipubuild.engine.jit import tight\n@tight\ndef _crash(array):\n    array[1 << 44] = 1\n"
    checkout.append(SCHEDULER, crash)
    checkout.replace(SCHEDULER, "    bundles = bundle_runs(", "    _crash(np.zeros(1))\n    bundles = bundle_runs(")
    crashed = checkout.build(*TINY, "--jobs", 1)
    assert (crashed.status < 0, "scheduler.py" in crashed.err) == (True, True)
    assert re.search(rf"schedule was in flight for mlp/.*\n.*{SCHEDULER} changed", checkout.run("explain").out)
    assert "in flight" in checkout.run("log", "last").out
    checkout.environment["NUMBA_BOUNDSCHECK"] = "1"
    assert "IndexError" in checkout.build(*TINY).err
