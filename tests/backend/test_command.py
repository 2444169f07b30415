import dataclasses
import itertools
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ipubuild.backend.schedule import scheduler
from ipubuild.cli.app import app
from ipubuild.tools.schedule.results import read_results
from ipubuild.tools.schedule.snapshot import snapshot_json, write_json
from tests.backend.phases import all_gather, all_to_all, phase_of, rows_for

PHASES = [phase_of(12, all_to_all(range(9), 40)), phase_of(12, all_gather(range(12), 64, True)), phase_of(12, [])]


def run(*arguments, status=0):
    result = CliRunner().invoke(app, ["schedule", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(autouse=True)
def _snapshots(_isolated):
    write_json(Path("in/a b.json.xz"), snapshot_json(PHASES, 12))
    write_json(Path("in/c.json"), snapshot_json(PHASES[:1], 12))


def test_figures_and_rows_are_those_of_the_chosen_phase():
    header, line, total = run("in/a b.json.xz", "--phase=1", "--iterations=2", "--rows=rows.json").splitlines()
    figures, rows = dict(pair.split("=") for pair in line.split()), rows_for(PHASES[1])
    assert header.startswith("snapshot=a b.json.xz tiles=12 phases=1 warmup=0 iterations=2")
    assert total.startswith("totalMs=")
    expected = {"phase": 1, "transfers": 12, "destinations": 144, "endpointLowerBoundCycles": 12 * 32}
    expected |= {"horizonCycles": rows.horizon, "rowWords": len(rows.words)}
    assert {key: int(figures[key]) for key in expected} == expected
    [written] = json.loads(Path("rows.json").read_text())["phases"]
    assert written["phase"] == 1
    assert list(itertools.chain(*written["programs"])) == rows.words.tolist()


def test_a_folder_is_compared_with_saved_results_phase_by_phase():
    run("in", "--save=before.txt")
    before = read_results(Path("before.txt"))
    assert {name: list(phases) for name, phases in before.items()} == {"a b": [0, 1, 2], "c": [0]}
    assert "total: 0 better, 0 worse, 3 same" in run("in", "--against=before.txt", "--save=before.txt")

    Path("other.txt").write_text(
        "\ufeffsnapshot=/elsewhere/a b.json tiles=12 phases=3\r\n"
        "phase=0 transfers=72 horizonCycles=9999 rowWords=9999 invariants=PASS\r\n"
        "phase=1 transfers=12 horizonCycles=1 rowWords=1 invariants=PASS\r\n"
        "phase=2 transfers=5 horizonCycles=1 rowWords=1 invariants=PASS\r\n"
    )
    output = run("in", "--against=other.txt")
    for expected in ("phase 0: better", "phase 1: worse", "phase 2: not compared", "c: not compared"):
        assert expected in output


def test_explain_shows_the_chain_and_every_cause():
    output = run("in/a b.json.xz", "--explain")
    for expected in ("payload", "route", "element hazard", "order", "control collision", "idle", "the barrier"):
        assert expected in output


def test_generate_writes_a_snapshot_and_replays_it():
    assert "transfers=500 " in run("--generate=500", "new.json")
    assert "transfers=500 " in run("new.json")


@pytest.mark.parametrize(
    ("shifts", "message"), [(itertools.count(), "not deterministic"), (itertools.repeat(None), "phase 0: tile")]
)
def test_a_faulty_scheduler_fails_the_command(monkeypatch, shifts, message):
    real = scheduler.schedule

    def faulty(problem, effort):
        result = real(problem, effort)
        shift = next(shifts)
        if shift is None:
            return dataclasses.replace(result, start_event=0 * result.start_event + 100)
        return dataclasses.replace(result, start_event=result.start_event + shift, horizon=result.horizon + shift)

    monkeypatch.setattr(scheduler, "schedule", faulty)
    assert message in run("in/c.json", "--iterations=2", "--save=out.txt", status=1)
    assert not Path("out.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "no such file"),
        (["."], "has no .json"),
        (["in/c.json", "--phase=4"], "no phase 4"),
        (["in", "--rows=rows.json"], "name only one"),
        (["in", "--save=in/c.json"], "would replace a snapshot"),
        (["in", "--against=in/c.json"], "no line starts with phase="),
        (["in/c.json", "--generate=10"], "not taken"),
    ],
)
def test_misuse_gets_one_message(arguments, message):
    [line] = run(*arguments, status=2).splitlines()
    assert message in line
