import csv
from pathlib import Path

import pytest

from ipubuild.driver import pipeline
from ipubuild.support.errors import CheckError
from ipubuild.tools import sweep
from tests.engine import toy

DOWN = "diagnostics.gemm.down"


def test_points_are_ranked_share_steps_and_equal_single_builds(workspace):
    found = workspace.run(
        "sweep", "mlp", "--set", f"{DOWN}=1x1x2,2x3x4,99x99x99", "--set", "models.mlp.seed=0,1,-1", "--json"
    ).json
    points, failed = found["points"][:4], found["points"][4:]
    assert [(it["rank"], it["values"][DOWN]) for it in points] == [
        (1, "2x3x4"),
        (2, "2x3x4"),
        (3, "1x1x2"),
        (4, "1x1x2"),
    ]
    assert (points[1]["steps_ran"], points[0]["steps_shared"] > 0) == (1, True)
    assert len(failed) == 5
    assert all(it["rank"] is None and it["reason"].startswith("--set ") for it in failed)
    alone = workspace.build("--set", f"{DOWN}=2x3x4", "--cache", "alone").json
    assert (points[0]["digest"], points[0]["cycles"]) == (alone["digest"], alone["cycles"]["total"])
    rows = list(csv.DictReader(Path(found["csv"]).read_text().splitlines()))
    assert [it["cycles"] for it in rows] == [str(it["cycles"] or "") for it in found["points"]]
    assert rows[0][DOWN] == "2x3x4"


def test_a_sweep_that_was_stopped_resumes(workspace, monkeypatch):
    command, build = ("sweep", "mlp", "--set", "models.mlp.tokens=8,16", "--csv", "out.csv"), sweep._build

    def stop_at_the_second(site, choose, values, watch):
        if values["models.mlp.tokens"] == "16":
            raise SystemExit(9)
        return build(site, choose, values, watch)

    with monkeypatch.context() as patch:
        patch.setattr(sweep, "_build", stop_at_the_second)
        assert workspace.run(*command).status == 9
    assert len(Path("out.csv").read_text().splitlines()) == 2
    points = workspace.run(*command, "--json").json["points"]
    assert {it["values"]["models.mlp.tokens"]: it["steps_ran"] > 0 for it in points} == {"8": False, "16": True}
    assert toy.repeats() == []
    assert "modelled cycles" in workspace.run(*command).out


def test_a_crash_is_a_row_too_and_a_sweep_in_which_nothing_builds_fails(workspace, monkeypatch):
    monkeypatch.setattr("ipubuild.driver.pipeline.model_of", lambda *_: 1 / 0)
    outcome = workspace.run("sweep", "mlp", "--set", "models.mlp.seed=1,2")
    assert (outcome.status, outcome.out.count("ZeroDivisionError")) == (1, 2)


def test_commas_inside_brackets_and_quotes_belong_to_a_value():
    assert sweep.combinations_of(["a={x: 1, y: [2, 3]}, 'b,c'"]) == [{"a": "{x: 1, y: [2, 3]}"}, {"a": "'b,c'"}]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["mlp", "--set", "search.finalist=1,2"], "did you mean finalists?"),
        (["mpl", "--set", "search.finalists=1,2"], "did you mean mlp?"),
        (["mlp", "--set", "search.finalists=1,,2"], "KEY=A,B,C"),
        (["mlp", "--set", "search.finalists=1", "--set", "search.finalists=2"], "given twice"),
        (["mlp", "--set", "search.finalists=1", "--cache", "params.yaml"], "--cache"),
    ],
)
def test_a_mistake_that_all_points_share_is_refused(workspace, arguments, remedy):
    assert remedy in workspace.run("sweep", *arguments).refusal


@pytest.mark.parametrize(
    ("fault", "outcome"), [(CheckError("tile 3 is wrong"), "MISCOMPILED"), (KeyError(), "CRASHED")]
)
def test_a_fault_of_the_compiler_at_one_point_fails_the_sweep(workspace, monkeypatch, fault, outcome):
    build = pipeline.build

    def faulty(run, request, watch):
        if request.seed == 1:
            raise fault
        return build(run, request, watch=watch)

    monkeypatch.setattr(pipeline, "build", faulty)
    swept = workspace.run("sweep", "mlp", "--set", "models.mlp.seed=0,1,-1", "--csv", "out.csv")
    assert (swept.status, outcome in swept.out, "at fault in 1 of 3 points" in swept.err) == (1, True, True)
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["outcome"] for row in rows] == ["built", outcome, "refused"]
