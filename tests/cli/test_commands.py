import codecs
import csv
import json
import math
import os
import pty
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from ipubuild.driver.layers import Layer
from ipubuild.tools.bench.edits import Edit
from tests.harness import SMALL_PARAMS


def test_build_reports_what_the_exports_add_up_to(workspace):
    built = workspace.build("--set", "target.prices=peer").json  # Ours overlap an exchange with compute.
    assert (built["package"], list(built["steps"])) == ("artifacts/mlp/mlp.ipupkg", list(Layer))
    workspace.run("export", workspace.package, "--snapshot", "s.json", "--rows", "r.json", "--calls", "c.csv")
    by_tile = Counter()
    for row in csv.DictReader((workspace.folder / "c.csv").read_text().splitlines()):
        by_tile[row["phase"], row["tile"]] += int(row["cycles"]) * int(row["iterations"])
        assert row["kernel"] != "gemm_interleaved" or re.fullmatch(r"R=\d+ K=\d+ C=\d+", row["shape"])
    compute = sum(
        max(cycles for (it, _), cycles in by_tile.items() if it == phase) for phase in {it for it, _ in by_tile}
    )
    exchange = sum(horizon + 260 for horizon in built["horizons"])
    assert built["cycles"] == {"total": compute + exchange, "compute": compute, "exchange": exchange}
    snapshot, rows = (json.loads((workspace.folder / name).read_text()) for name in ("s.json", "r.json"))
    assert len(snapshot["phases"]) == len(rows["phases"]) == len(built["horizons"])
    assert sum(len(it["transfers"]) for it in snapshot["phases"]) == built["transfers"]


def test_a_package_runs_the_users_tensors_with_no_cache_and_no_parameters(workspace, tmp_path):
    workspace.build()
    rng = np.random.default_rng(0)
    x, w_up, w_down = rng.normal(size=(1, 45, 200)), rng.normal(size=(200, 330)) / 14, rng.normal(size=(330, 200)) / 13
    np.savez("in.npz", x=x, w_up=w_up.astype(np.float32), w_down=w_down.astype(np.float16))
    (tmp_path / "params.yaml").unlink()
    assert (
        workspace.run("run", workspace.package, "--inputs", "in.npz", "--outputs", "out.npz", "--cache", "new").status
        == 0
    )
    hidden = x @ w_up
    wanted = 0.5 * hidden * (1 + np.tanh(math.sqrt(2 / math.pi) * (hidden + 0.044715 * hidden**3))) @ w_down
    np.testing.assert_allclose(np.load("out.npz")["y"], wanted, atol=0.01, rtol=0.01)
    assert workspace.validate("--inputs", "in.npz").json["inputs"]["supplied"].keys() == {"x", "w_up", "w_down"}


@pytest.mark.parametrize(
    "sizes",
    [
        {"tiles": 1, "tokens": 1, "width": 1, "hidden": 1},
        {"tiles": 7, "batch": 2, "tokens": 13, "width": 37, "hidden": 101},
        {"tiles": 47, "precision": "f32", "width": 72},
        {"tiles": 1472, "tokens": 100},
    ],
)
def test_other_shapes_and_tile_counts(workspace, sizes):
    workspace.build(*(f"--set=models.mlp.{key}={value}" for key, value in sizes.items()), "--check")
    assert workspace.validate().json["passed"]


def test_output_is_plain_in_a_pipe_and_live_on_a_terminal(workspace):
    piped = workspace.run("build", "mlp")
    assert "\x1b" not in piped.out + piped.err
    assert re.search(r"schedule +\d+ +\d+ +[\d.]+\n.*Modelled cycles: [\d,]+ .*Peak tile memory", piped.out, re.DOTALL)
    assert [line.partition(":")[0] for line in piped.err.splitlines()] == list(Layer)
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "ipubuild", "build", "mlp", "--json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert re.search(rb"\x1b\[.*schedule", os.read(reader, 65536), re.DOTALL)
    assert json.loads(done.stdout)["steps"]["graph"] == {"ran": 0, "reused": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tokens:", "tokns:", "params.yaml:4: models.mlp.tokns is no parameter; did you mean tokens?"),
        ("search:", "serch:", "params.yaml:8: serch is no parameter; did you mean search?"),
        ("tiles: 24", "tiles: 0", "params.yaml:7: models.mlp.tiles is 0; give a whole number from 1 to 1472"),
        ("tiles: 24", "tiles: 1473", "params.yaml:7: models.mlp.tiles is 1473; give a whole number from 1 to 1472"),
        ("tiles: 24", "tiles: true", "params.yaml:7: models.mlp.tiles is true; give a whole number from 1 to 1472"),
        ("width: 200", "width: wide", 'params.yaml:5: models.mlp.width is "wide"; give a whole number from 1 up'),
        ("kind: mlp", "kind: mpl", 'params.yaml:3: models.mlp.kind is "mpl"; did you mean mlp?'),
        ("tiles: 24", "precision: fp16x", 'params.yaml:7: models.mlp.precision is "fp16x"; give f32, f16 or fp8'),
        ("tiles: 24", "scales: {up: 16}", "params.yaml:7: models.mlp.scales.up is 16; give a GEMM's name a whole"),
        ("tiles: 24", "scales: {upp: 1}", "params.yaml:7: mlp has no GEMM named upp; did you mean up?"),
        ("gemm: {}", "gemm: {dwn: 1x1x1}", "params.yaml:16: mlp has no GEMM named dwn; did you mean down?"),
        ("  mlp:", "  ../mlp:", "params.yaml:2: models.../mlp is no usable name"),
        ("tiles: 24", "tokens: 24", 'params.yaml:7: found duplicate key "tokens"'),
        ("    tiles", "\ttiles", "params.yaml:7: found character"),
    ],
)
def test_a_bad_parameter_gets_its_line_and_a_remedy(workspace, old, new, message):
    (workspace.folder / "params.yaml").write_text(SMALL_PARAMS.replace(old, new))
    assert workspace.build().refusal.startswith(message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mpl"], "params.yaml: there is no model 'mpl' under `models`; did you mean mlp?"),
        (["mlp", "--set", "models.mlp.tiles=1473"], "--set models.mlp.tiles=1473: models.mlp.tiles is 1473; give"),
        (["mlp", "--set", "search.paring=false"], "--set search.paring=false: search.paring is no parameter; did you"),
        (["mlp", "--set", "models.mpl.tiles=2"], "--set models.mpl.tiles=2: models.mpl has no kind"),
        (["mlp", "--set", "tiles"], "--set tiles: write it as KEY=VALUE"),
        (["vit", "--set", "models.vit.heads=7"], "--set models.vit.heads=7: models.vit.heads is 7: that does not div"),
        (["mlp", "--params", "absent.yaml"], "absent.yaml: No such file"),
        (["mlp", "--cache", "params.yaml"], "params.yaml: cannot keep a cache here"),
        (["mlp", "--out", "params.yaml"], "params.yaml: "),
    ],
)
def test_a_bad_argument_is_named(workspace, arguments, message):
    assert workspace.run("build", *arguments).refusal.removeprefix(f"{workspace.folder}/").startswith(message)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + SMALL_PARAMS.replace("\n", "\r\n").encode(),
        SMALL_PARAMS.encode("utf-16"),
        SMALL_PARAMS.replace("tiles: 24", "tiles: 2_4\n    precision: FP16")
        .replace("calls: 2", "absolute: 1e-6")
        .encode(),
        SMALL_PARAMS.replace("  mlp:", "  base: &base").replace("search:", "  mlp: {<<: *base}\nsearch:").encode(),
        SMALL_PARAMS.replace("  gemm: {}\n", "").encode(),
    ],
)
def test_parameters_as_people_save_them_give_the_same_build(workspace, data):
    wanted = workspace.build().json["digest"]
    (workspace.folder / "params.yaml").write_bytes(data)
    assert workspace.build().json["digest"] == wanted


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"w_upp": np.zeros(1)}, "in.npz: the model has no input or weight 'w_upp'; did you mean w_up?"),
        ({"x": np.zeros((45, 200))}, "in.npz: x has shape 45x200; give it the shape 1x45x200"),
        ({"x": np.full((1, 45, 200), np.nan)}, "in.npz: x[0, 0, 0] is nan, which f16 cannot hold"),
        ({"x": np.full((1, 45, 200), "a")}, "in.npz: x holds <U1 values; give real numbers"),
        ({"x": np.array([None])}, "in.npz: x: cannot be read as an array of numbers"),
        (None, "in.npz: this is not a whole .npz file"),
    ],
)
def test_bad_tensors_are_refused_before_anything_is_written(workspace, arrays, message):
    workspace.build()
    np.savez("in.npz", **arrays) if arrays else (workspace.folder / "in.npz").write_text("text")
    assert workspace.run("run", workspace.package, "--inputs", "in.npz", "--outputs", "out.npz").refusal.startswith(
        message
    )
    assert not (workspace.folder / "out.npz").exists()


def test_an_export_never_overwrites_its_package(workspace):
    workspace.build()
    assert "overwrite" in workspace.run("export", workspace.package, "--rows", workspace.package).refusal


def test_inspect_shows_plans_layouts_phases_and_buffers(workspace):
    workspace.build()
    text = workspace.run("inspect", workspace.package, "--tile", 0).out
    assert re.search(
        r"Plans\n.*grid=.*Layouts\n.*AMP left.*Phases.*Tasks\n.*frees.*Buffers\n.*w_up \(home\).*0x", text, re.DOTALL
    )
    assert "tiles 0 to 23" in workspace.run("inspect", workspace.package, "--tile", 24).refusal


def test_the_expansion_benchmark_counts_what_the_build_makes(workspace):
    built = workspace.build("--set", "search.finalists=1").json
    rows = workspace.run("bench", "expansion", "mlp", "--json").json["rows"]
    assert len(rows) == 4 < len(workspace.run("bench", "expansion", "mlp", "--limit", 0, "--json").json["rows"])
    assert (rows[0]["transfers"], rows[0]["estimate"]) == (built["transfers"], built["finalists"][0]["estimate"])


def test_estimates_rank_plans_as_the_scheduler_does(workspace):
    found = workspace.run("bench", "estimates", "--limit", 10, "--json").json
    assert [row["kernel cycles"] for row in found["rows"]] == ["equal"] * 10
    assert found["rank correlation"] > 0.9


@pytest.mark.slow
def test_the_build_benchmark_reports_the_layers_that_each_change_reruns(workspace):
    crowded = "--set=models.mlp.tiles=96", "--set=models.mlp.tokens=128"  # So that the greedy pass wins a phase.
    rows = workspace.run("bench", "--json", *crowded).json["rows"]
    ran = {row["case"]: row["layers that ran"] for row in rows}
    assert (ran["the same build again"], ran["new weights"]) == ("none", "package")
    assert ran["a scheduler edit"] == ran["a scheduler edit, by dvc repro"] == "schedule encode score package check"
    assert [row["package"] for row in rows] == ["the same"] * 3 + ["new"] * 7


@pytest.mark.slow
def test_the_build_benchmark_fails_if_an_edit_changes_nothing(workspace, monkeypatch):
    monkeypatch.setattr("ipubuild.tools.bench.edits.scheduler_edits", lambda _: [Edit(assignment="validate.calls=3")])
    failed = workspace.run("bench", "--quick")
    assert (failed.status, "a scheduler edit did not change the package" in failed.err) == (1, True)


def test_an_overflow_is_reported_by_run_and_validate(workspace):
    workspace.build("--set", "models.mlp.precision=f32")  # F16 results saturate, and so stay finite.
    np.savez("in.npz", x=np.full((1, 45, 200), 1e38), w_up=np.ones((200, 330)))
    assert (
        "9,000 output elements are not finite"
        in workspace.run("run", workspace.package, "--inputs", "in.npz", "--outputs", "y.npz").err
    )
    failed = workspace.run("validate", workspace.package, "--inputs", "in.npz")
    assert (failed.status, failed.out.count("n/a")) == (1, 10)
    assert "FAIL: simulated, in call 0, 9,000 elements are not finite" in failed.out
