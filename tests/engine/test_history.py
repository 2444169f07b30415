"""`log`, `explain` and `replay`."""

import json
import shutil
from pathlib import Path

import pytest

from ipubuild import Run
from ipubuild.engine.encoding import refer
from ipubuild.engine.step import Step
from tests.engine import toy


def explained(workspace, *arguments):
    return workspace.run("explain", *arguments).out.splitlines()[1:]


def test_log_lists_runs_and_a_runs_steps(workspace):
    first, second = toy.build(), toy.build(value=2)
    runs = workspace.run("log", "--json").json["runs"]
    assert [(it["run"], it["outcome"], it["ran"], it["reused"]) for it in runs] == [
        (first.id, "ok", 3, 0),
        (second.id, "ok", 2, 1),
    ]
    assert "1 earlier" in workspace.run("log", "--limit", 1).out
    steps = workspace.run("log", second.id[-6:], "--json").json["steps"]
    assert [(it["layer"], it["outcome"]) for it in steps] == [("round", "reused"), ("fill", "ran"), ("sum", "ran")]
    assert workspace.run("log", "last~1").out.startswith(f"Run {first.id}: toy, ok")


def test_log_tells_running_and_failed_runs(workspace):
    with pytest.raises(TypeError), Run("cache", "doomed") as run:
        assert workspace.run("log", "--json").json["runs"][0]["outcome"] == "running"
        run.call(toy.round_down, None)
    assert workspace.run("log", "--json").json["runs"][0]["outcome"] == "failed"
    assert explained(workspace)[0].startswith("round failed for round_down: TypeError")


def test_a_trace_has_a_slice_for_each_step_that_ran(workspace):
    toy.build()
    toy.build(value=2)
    workspace.run("log", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [it["cat"] for it in events if it["ph"] == "X" and it["dur"] > 0] == ["fill", "sum"]
    assert [it["cat"] for it in events if it["ph"] == "i"] == ["round"]


def test_diff_names_the_parameter_and_the_first_layer_that_differs(workspace):
    toy.build()
    toy.build(size=10_001, value=2)
    found = workspace.run("log", "--diff", "last~1", "last", "--json").json
    assert [it["name"] for it in found["parameters"]] == ["toy.size", "toy.value"]
    assert (found["code"], found["first_differing_layer"], found["artifacts"]) == ([], "fill", ["total.txt"])
    assert "differs: none" in workspace.run("log", "--diff", "last", "last").out


def test_explain_gives_the_root_cause_once_and_names_only_the_parameter_that_mattered(workspace):
    toy.build()
    assert explained(workspace) == ["round ran once, fill once and sum once because no earlier run had done the like"]
    toy.build(size=10_001, value=2)
    assert explained(workspace) == [
        "round ran once because toy.size changed from 10005 to 10001",
        "fill ran once because toy.value changed from 1 to 2",
        "  and so sum ran once",
    ]


def test_explain_names_the_output_that_did_not_change_and_the_time_saved(workspace):
    toy.build()
    toy.build(size=10_001)
    assert explained(workspace)[1] == "fill was reused because round's output did not change"
    saved = sum(it["seconds"] for it in toy.logged("ran")[1:3])
    assert workspace.run("explain", "--json").json["saved_seconds"] == round(saved, 3)


def test_explain_names_an_input_that_no_parameter_accounts_for(workspace):
    for size in (1, 2):
        with Run("cache", "test") as run:
            run.call(toy.round_down, size)
    assert explained(workspace) == ["round ran once because its input `size` changed"]


def test_explain_and_diff_name_a_librarys_version(workspace, monkeypatch):
    toy.build()
    old = toy.fill.fingerprint
    monkeypatch.setattr("ipubuild.engine.step.fingerprint_of_module", lambda _: old | {"numpy": "9.0"})
    monkeypatch.setattr(toy, "fill", Step(toy.fill.function, "fill"))
    toy.build()
    change = f"numpy changed from {old['numpy']} to 9.0"
    assert explained(workspace)[0] == f"fill ran once because {change}"
    assert change in workspace.run("log", "--diff", "last~1", "last").out


def test_explain_tells_a_collected_result_from_a_lost_one(workspace):
    toy.build()
    workspace.run("gc", "--max-size", 0)
    run = toy.build()
    assert explained(workspace)[0].endswith("because gc had collected its earlier result")
    run.store.path(toy.logged("ran")[-3]["record"]).unlink()
    toy.build()
    assert explained(workspace)[0] == "round ran once because its earlier result was missing or damaged"


def test_explain_on_a_real_build(workspace):
    workspace.build()
    workspace.build("--set", "diagnostics.gemm.down=2x3x4", "--set", "validate.calls=9")
    (cause,) = workspace.run("explain", "--json").json["causes"]
    assert cause["because"] == ["diagnostics.gemm.down changed from unset to 2x3x4"]
    assert list(cause["ran"]) == ["plan"]
    assert "package" in cause["ran_as_a_result"]


def test_replay_needs_only_the_log_and_the_store(workspace):
    first = toy.build()
    toy.build(value=2)
    Path("cache/index.sqlite").unlink()
    shutil.rmtree("out")
    assert workspace.run("replay", first.id, "--out", "old", "--json").json["files"] == ["old/total.txt"]
    assert Path("old/total.txt").read_text() == "10000"


def test_replay_writes_nothing_outside_its_folder_and_nothing_unless_it_has_it_all(workspace):
    with Run("cache", "test") as run:
        for path in ("../../a/one", "../b/two"):
            run.record("artifact", path=path, object=run.store.put(refer(path.encode()))[0])
    assert workspace.run("replay", run.id, "--out", "old", "--json").json["files"] == ["old/a/one", "old/b/two"]
    run.store.path(refer(b"../b/two").digest).unlink()
    assert "two was collected or damaged" in workspace.run("replay", run.id, "--out", "new").refusal
    assert not Path("new").exists()


@pytest.mark.parametrize("command", [["log"], ["explain"], ["replay", "--out", "x"], ["cache", "pin"]])
def test_an_unknown_run_gets_the_nearest_matches(workspace, command):
    wanted, *_ = [toy.build().id for _ in range(5)]
    assert f"the nearest are {wanted}" in workspace.run(*command, wanted[-6:-1] + "z").refusal
    assert "5 runs match" in workspace.run(*command, "T").refusal
    assert "of 5 with steps" in workspace.run(*command, "last~5").refusal


def test_an_event_that_could_not_be_read_back_is_refused():
    with Run("cache", "test") as run, pytest.raises(TypeError, match="holds a class"):
        run.record("note", value=refer(1).held)
