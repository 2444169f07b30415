import json
import math
import re

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, Random
from ipubuild.driver.catalog import recipe
from ipubuild.driver.settings.params import load_settings
from ipubuild.engine.encoding import decode
from ipubuild.ir.graph import Op

SMALL_ATTENTION = {"tokens": 70, "width": 48, "heads": 2, "tiles": 16}


@pytest.fixture
def built(workspace):
    """Builds and validates a model with some settings, and gives both results."""

    def build(name, *options, **settings):
        assignments = [f"--set=models.{name}.{key}={json.dumps(value)}" for key, value in settings.items()]
        result = workspace.run(
            "build", name, "--json", "--check", "--set=search.finalists=1", *assignments, *options
        ).json
        log = workspace.run("validate", result["package"], "--json", "--checkpoints").json
        return result, log

    return build


def kernels(workspace, result):
    workspace.run("export", result["package"], "--calls", "calls.csv")
    return {tuple(line.split(",")[3:5]) for line in (workspace.folder / "calls.csv").read_text().splitlines()[1:]}


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "f16", "layers": 2},
        {"precision": "fp8", "layers": 2, "batch": 2, "tokens": 9, "fused_qkv": False, "precisions": {"embed": "f16"}},
    ],
)
def test_the_small_vit(built, settings):
    _, log = built("vit-small", **settings)
    assert min(it["cosine"] for it in log["outputs"]) > (0.99 if settings["precision"] == "fp8" else 0.9999)


def test_the_vit_has_siglips_parameters():
    step, arguments = recipe(load_settings(None).model("vit"))
    nodes = decode(step(*arguments).graph.held.data).nodes
    assert sum(math.prod(node.type.shape) for node in nodes if node.op == Op.WEIGHT) == 428_225_600


@pytest.mark.parametrize("method", ["blocked", "materialized"])
@pytest.mark.parametrize("fused_qkv", [False, True])
def test_attention_by_either_method(built, workspace, method, fused_qkv):
    result, log = built("attention", f"--set=search.attention={method}", fused_qkv=fused_qkv, **SMALL_ATTENTION)
    assert f"method: {method}" in (workspace.folder / result["package"]).with_name("plan.yaml").read_text()
    assert log["tolerance"] == {"absolute": 0.03, "relative": 0.03, "cosine": None}
    assert log["outputs"][0]["reference_rms"] > 0.3


def test_blocked_attention_fits_where_materialized_does_not(tmp_path):
    graph = GraphBuilder()
    graph.output("y", graph.attention(*(graph.input(name, (700, 16)) for name in "qkv")))
    package = ipubuild.compile(graph.finish(), 2, settings={"search.finalists": 1})
    assert "method: blocked" in package.plan
    assert package.validate()["passed"]
    with pytest.raises(ipubuild.InputError, match="does not fit"):
        ipubuild.compile(graph.finish(), 2, settings={"search.attention": "materialized"})


@pytest.mark.parametrize(
    ("operator", "decisions", "kernel"),
    [
        ("norm", "parts: 3", "layernorm_apply,F16,"),
        ("norm", "parts: 1, fuse_add: true", "add_layernorm,F16,"),
        ("norm", "parts: 1, fuse_cast: true", "layernorm,F16 to FP8,"),
        ("gelu", "fuse_add: true, fuse_cast: false", "bias_gelu,F16,"),
        ("gelu", "fuse_add: true, fuse_cast: true", "bias_gelu,F16 to FP8,"),
        ("gelu", "fuse_add: false, fuse_cast: true", "\n[^\n]*,gelu,F16 to FP8,"),
    ],
)
def test_each_fusion_gives_the_same_values(workspace, operator, decisions, kernel):
    graph = GraphBuilder()
    x, z = (graph.input(name, (5, 48)) for name in "xz")
    vectors = [graph.weight(name, Random(0.5), shape=(48,)) for name in "abc"]
    graph.output("normed", graph.cast(graph.layer_norm(graph.add(x, z), *vectors[:2], name="norm"), "fp8"))
    graph.output("active", graph.cast(graph.gelu(graph.bias(x, vectors[2]), "gelu"), "fp8"))
    (workspace.folder / "plan.yaml").write_text(f"format: 1\noperators: {{{operator}: {{{decisions}}}}}")
    package = ipubuild.compile(graph.finish(), 7, plan="plan.yaml", settings={"target.prices": "peer"})
    assert package.validate(settings={"validate.absolute": 0.01, "validate.relative": 0.07}, checkpoints=True)["passed"]
    package.save("fused.ipupkg")
    workspace.run("export", "fused.ipupkg", "--calls", "calls.csv")
    assert re.search(kernel, (workspace.folder / "calls.csv").read_text())


def test_a_repeat_is_compiled_and_stored_once(built, workspace):
    three, _ = built("mlp", "--out=three", blocks=3)
    nine, _ = built("mlp", "--out=nine", blocks=9)
    # Only the cutting into regions and the search of the whole see the count.
    assert [nine["steps"][layer]["ran"] for layer in ("plan", "expand", "transfers")] == [2, 0, 0]
    sizes = [(workspace.folder / it["package"]).stat().st_size for it in (three, nine)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)
    assert nine["host_bytes"]["weights"] == 3 * three["host_bytes"]["weights"]
    assert nine["cycles"]["total"] == pytest.approx(3 * three["cycles"]["total"], rel=0.1)
    workspace.run("export", nine["package"], "--snapshot", "phases.json")
    phases = json.loads((workspace.folder / "phases.json").read_text())["phases"]
    assert {len(it["source_addresses"]) for phase in phases for it in phase["transfers"]} <= {1, 9}


def test_a_repeat_carries_swaps_and_steps_its_values():
    graph, steps = GraphBuilder(), np.arange(4 * 8).reshape(4, 8) % 5
    a, b, invariant = (graph.input(name, (8, 8)) for name in "abc")
    stepped = graph.weight("steps", steps)

    def body(first, second):
        return graph.transpose(second), graph.bias(graph.add(first, invariant), graph.each(stepped))

    for name, value in zip("yz", graph.repeat(4, body, a, b), strict=True):
        graph.output(name, value)
    first, second, c = np.random.default_rng(0).integers(-9, 9, (3, 8, 8))
    found = ipubuild.compile(graph.finish(), 5).start()(a=first, b=second, c=c)
    for row in steps:
        first, second = second.T, first + c + row
    assert np.array_equal(found["y"], first)
    assert np.array_equal(found["z"], second)


def test_calibration_cures_the_clipping_that_validation_counts(workspace):
    np.savez("loud.npz", x=np.random.default_rng(0).normal(size=(1, 45, 200)) * 20)
    workspace.build("--set=models.mlp.precision=fp8")
    clipped = workspace.validate("--inputs", "loud.npz")._replace(status=0).json["clipped"]
    assert clipped.pop("x") == 2 * (np.abs(np.load("loud.npz")["x"]) > 15).sum()
    assert list(clipped) in (["down_in"], ["gelu"])
    found = workspace.run("calibrate", "mlp", "--inputs", "loud.npz", "--json").json
    assert found["scales"] == {name: math.ceil(math.log2(it["left"] / 240)) for name, it in found["largest"].items()}
    assert "scales:\n      up: -1 " in workspace.run("calibrate", "mlp", "--inputs", "loud.npz").out
    workspace.build("--set=models.mlp.precision=fp8", f"--set=models.mlp.scales={json.dumps(found['scales'])}")
    assert workspace.validate("--inputs", "loud.npz")._replace(status=0).json["clipped"] == {}


def test_precision_can_be_set_for_one_operator(built, workspace):
    result, _ = built("mlp", precisions={"down": "fp8"})
    assert {("gemm_interleaved", "F16"), ("gemm_interleaved", "FP8")} <= kernels(workspace, result)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "most_cycles"),
    [
        ("mlp", [], 132_000),
        ("mlp", ["--set=search.weight_copies=1", "--set=search.input_copies=null"], 132_000),
        ("mlp", ["--set=models.mlp.precision=fp8"], 78_000),
        ("attention", ["--set=search.input_copies=null"], 107_000),
        ("vit", [], 5_900_000),
        ("vit", ["--set=models.vit.batch=2"], 10_300_000),
    ],
)
def test_the_full_models(workspace, name, options, most_cycles):
    (workspace.folder / "params.yaml").unlink()
    result = workspace.run("build", name, "--json", *options).json
    assert result["cycles"]["total"] <= most_cycles
    assert workspace.run("validate", result["package"], "--json").json["passed"]
