import dataclasses
import re
import shutil

import numpy as np
import pytest

from ipubuild.backend.place import placement
from ipubuild.driver import pipeline
from ipubuild.driver.machine_code import assemble_kernels
from ipubuild.engine.encoding import decode, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import row_room
from ipubuild.planner.search import programs

_counts = {"placements": 0}


@step(layer="place")
def place_all_but_the_first(constraints, code, real_row_bytes=None):
    _counts["placements"] += 1
    return (
        placement.Stuck(0, 0, "home", 8, 0)
        if _counts["placements"] == 1
        else placement.place(constraints, code, real_row_bytes)
    )


@step(layer="place")
def place_nothing(constraints, code, real_row_bytes=None):
    return placement.Stuck(3, 1, "home", 4096, 1024)


@step(layer="place")
def place_with_no_room_for_rows(constraints, code, real_row_bytes=None):
    return placement.place(
        type(constraints)(constraints.buffers, constraints.separations, 0 * constraints.row_bytes), code, real_row_bytes
    )


@step(layer="place")
def place_further_up(constraints, code, real_row_bytes=None):
    found = decode(placement.place(constraints, code, real_row_bytes).held.data)
    return refer(dataclasses.replace(found, address=found.address + 64 * (found.address > 0).astype(np.int32)))


def test_buffers_that_move_keep_their_schedules_and_get_new_rows(workspace, monkeypatch):
    before = workspace.build().json
    monkeypatch.setattr(pipeline, "place", place_further_up)
    moved = workspace.build()
    assert moved.layers_that_ran == {"place", "phases", "encode", "score", "codegen", "package", "check"}
    assert (moved.json["horizons"], moved.json["digest"] == before["digest"]) == (before["horizons"], False)
    assert workspace.validate().json["passed"]


def test_the_fewest_scheduled_cycles_win_and_finalists_share_steps(workspace):
    built = workspace.build("--set", "search.finalists=4", "--check").json
    assert len(built["finalists"]) == 4
    assert built["cycles"]["total"] == min(it["cycles"] for it in built["finalists"])
    assert all(
        it["estimate"] == pytest.approx(it["cycles"], rel=0.1) for it in built["finalists"] if not it["lower_bound"]
    )
    assert all(built["steps"][layer]["reused"] for layer in ("expand", "transfers"))


def test_a_program_with_many_transfers_counts_as_several_finalists(workspace, monkeypatch):
    monkeypatch.setattr(programs, "TRANSFERS_PER_FINALIST", 10)
    assert len(workspace.build("--set", "search.finalists=4").json["finalists"]) == 1
    assert len(workspace.build("--set", "search.finalists=4000").json["finalists"]) > 1


def test_a_finalist_that_cannot_be_placed_gives_way(workspace, monkeypatch):
    _, *others = workspace.build().json["finalists"]
    monkeypatch.setattr(pipeline, "place", place_all_but_the_first)
    left = workspace.build("--jobs", 1).json["finalists"]
    assert [finalist["estimate"] for finalist in left] == [finalist["estimate"] for finalist in others]


@step(layer="place")
def place_with_long_code(constraints, code, real_row_bytes=None):
    return placement.place(constraints, code._replace(code_bytes=code.code_bytes + 150_000), real_row_bytes)


def test_a_program_that_is_too_long_sends_the_search_round_again(workspace, monkeypatch):
    monkeypatch.setattr(pipeline, "place", place_with_long_code)
    searches = []
    monkeypatch.setattr(pipeline, "assemble_kernels", lambda *given: searches.append(1) or assemble_kernels(*given))
    assert "its code 150,000, of 147,456 that are executable" in workspace.build("--set=search.finalists=1").refusal
    assert len(searches) > 1


def test_a_search_that_ran_out_of_budget_does_not_claim_a_proof(workspace, monkeypatch):
    monkeypatch.setattr(pipeline, "place", place_nothing)
    message = workspace.build().refusal
    assert "ran out of budget on tile 3, where w_up (home) wants 4,096 bytes and the largest hole has 1,024" in message
    assert "does not fit" not in message


def test_rows_that_outgrow_their_room_are_placed_again(workspace, monkeypatch):
    monkeypatch.setattr(pipeline, "place", place_with_no_room_for_rows)
    assert workspace.build().json["steps"]["place"]["ran"] > 3
    assert workspace.validate().json["passed"]
    assert row_room(np.array([0, 1, 16_384])).tolist() == [0, 16_384, 32_768]


def test_a_tight_fit_streams_its_operands(workspace):
    sizes = {"tiles": 4, "tokens": 400, "width": 400, "hidden": 480}
    workspace.build(*(f"--set=models.mlp.{key}={value}" for key, value in sizes.items()))
    assert re.search(r"rounds: [2-9]", workspace.package.with_name("plan.yaml").read_text())
    assert workspace.validate().json["passed"]


def test_a_model_that_cannot_fit_comes_with_its_proof(workspace):
    hopeless = workspace.build("--set=models.mlp.tiles=1", "--set=models.mlp.hidden=2000").refusal
    assert re.match(r"mlp does not fit: .* tile 0 needs 1,780,000 bytes \(weights 1,600,000, .* has 586,960", hopeless)
    forced = workspace.build("--set=models.mlp.tokens=900", "--set=diagnostics.gemm.up=1x1x1").refusal
    assert re.search(r"at moment \d+, in \w+, tile 0 needs [\d,]+ bytes.*Live: up \(product\) 604,800", forced)


@pytest.fixture
def plan_file(workspace):
    workspace.build("--set", "diagnostics.gemm.up=3x2x2/2x1")
    return shutil.copy(workspace.package.with_name("plan.yaml"), workspace.folder / "kept.yaml")


def test_a_plan_file_replays_its_build(workspace, plan_file):
    before = workspace.package.read_bytes()
    assert len(workspace.build("--plan", plan_file, "--cache", "empty").json["finalists"]) == 1
    assert workspace.package.read_bytes() == before


@pytest.mark.slow
def test_a_plan_file_outlives_a_change_of_the_planner(checkout):
    before = checkout.build().json["digest"]
    shutil.copy(checkout.package.with_name("plan.yaml"), checkout.folder / "kept.yaml")
    checkout.replace(
        "ipubuild/planner/ops/gemm.py",
        "    return np.asarray(grids[",
        "    return grids[:1]\n    return np.asarray(grids[",
    )
    assert checkout.build("--plan", "kept.yaml").json["digest"] == before


def test_deleted_decisions_are_searched_again_and_the_rest_hold(workspace, plan_file):
    plan_file.write_text(plan_file.read_text().replace("    grid: 3x2x2\n", ""))
    workspace.build("--plan", plan_file)
    found = workspace.package.with_name("plan.yaml").read_text()
    assert "grid: 3x2x2" not in found
    assert all(line in found for line in plan_file.read_text().splitlines() if "route_" not in line)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("f16[200x330]", "f16[200x331]", r"kept.yaml:4: the plan is for another graph: its up is .*331"),
        ("  gelu:", "  relu:", r"kept.yaml:\d+: .* has no operator relu; did you mean gelu"),
        ("grid: 3x2x2", "grid: 30x2x2", r"kept.yaml:4: up: the plan 30x2x2 needs 120 tiles"),
        ("grid: 3x2x2", "gird: 3x2x2", r"kept.yaml:7: up.gird is no decision"),
        ("rounds: 1", "rounds: 0", r"kept.yaml:10: up.rounds is 0; give a whole number from 1 up"),
        ("format: 2", "format: 3", r"kept.yaml:2: the format is 3"),
    ],
)
def test_a_wrong_plan_file_names_its_line(workspace, plan_file, old, new, complaint):
    plan_file.write_text(plan_file.read_text().replace(old, new))
    assert re.search(complaint, workspace.build("--plan", plan_file).refusal)


def test_a_route_gives_way_to_an_overruled_gemm_but_not_to_nothing(workspace, plan_file):
    assert workspace.build("--plan", plan_file, "--set", "diagnostics.gemm.up=swapped 2x2x2").status == 0
    assert workspace.validate().json["passed"]
    plan_file.write_text(re.sub(r"route_0: .*", "route_0: packed", plan_file.read_text()))
    assert "route_0 cannot be packed between these layouts" in workspace.build("--plan", plan_file).refusal


@pytest.mark.slow
def test_a_start_with_rows_far_too_long_is_searched_out_of(workspace):
    sizes = [f"--set=models.vit-small.{it}" for it in ("tiles=16", "batch=50", "tokens=16")]
    assert workspace.run("build", "vit-small", *sizes, "--set=search.weight_copies=null", "--until=place").status == 0
