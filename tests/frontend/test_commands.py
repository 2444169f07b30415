"""Building, running and validating ONNX files, as users do."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ipubuild
from ipubuild.frontend import digests
from ipubuild.frontend.files import onnx_files
from ipubuild.frontend.onnx.protobuf import open_model
from tests.frontend import node_cases
from tests.frontend.graphs import WIDTH, WORDS, Onnx, padded_inputs, save_encoder
from tests.harness import Workspace

PACKAGE = "artifacts/model/model.ipupkg"
SMALL = "--set", "models.model.tiles=8", "--set", "search.finalists=1"


def build(workspace, *arguments):
    return workspace.run("build", "model.onnx", "--shape", "input_ids=4x6", "--json", *SMALL, *arguments)


@pytest.mark.parametrize("attention", ["lowest added", "guarded"])
def test_a_file_runs_with_its_own_names_and_types(workspace, attention):
    save_encoder(attention=attention)
    assert build(workspace, "--check").json
    np.savez("in.npz", **padded_inputs())
    assert workspace.run("run", PACKAGE, "--inputs", "in.npz", "--outputs", "out.npz").status == 0
    (wanted,), got = onnxruntime.InferenceSession("model.onnx").run(None, padded_inputs()), np.load("out.npz")
    assert (got.files, got["hidden"].dtype) == (["hidden"], np.float32)
    np.testing.assert_allclose(got["hidden"], wanted, atol=0.02)
    np.testing.assert_array_equal(ipubuild.load(PACKAGE).start()(**padded_inputs())["hidden"], got["hidden"])
    host = workspace.run("inspect", PACKAGE, "--json").json["host"]
    assert {"look_up", "attention_mask"} <= {it["function"] for it in host if it["to_device"]}
    assert "look_up" in workspace.run("inspect", PACKAGE).out


def test_validation_needs_the_very_file(workspace):
    save_encoder()
    assert build(workspace).json
    log = workspace.run("validate", PACKAGE, "--json", "--checkpoints").json
    assert (log["passed"], log["reference"]["kind"], log["tolerance"]["cosine"]) == (True, "onnxruntime", 0.999)
    Path("moved").mkdir()
    for name in ("model.onnx", "model.onnx.data"):
        shutil.move(name, "moved")
    save_encoder(seed=1)
    assert "--model FILE" in workspace.run("validate", PACKAGE).refusal
    assert "digest" in workspace.run("validate", PACKAGE, "--model", "model.onnx").refusal
    assert workspace.run("validate", PACKAGE, "--model", "moved/model.onnx").status == 0
    Path("params.yaml").write_text("models:\n  mine:\n    file: moved/model.onnx\n")
    assert workspace.run("validate", PACKAGE).status == 0


def test_validation_fails_where_f16_overflows(workspace):
    g = Onnx()
    g.save(y=g.MatMul(g.MatMul(g.input("x", [4, 8]), np.full((8, 8), 6e4, "f")), g.weight(8, 8)))
    assert workspace.run("build", "model.onnx", "--json", *SMALL).json
    failed = workspace.run("validate", PACKAGE)
    assert (failed.status, "values that overflowed" in failed.out) == (1, True)


def test_other_weights_names_and_metadata_replan_nothing(workspace, monkeypatch):
    save_encoder()
    first = build(workspace).json
    save_encoder(seed=1, prefix="/tuned/")
    tuned = build(workspace)
    assert tuned.layers_that_ran == {"graph", "package"}
    assert (tuned.json["cycles"], tuned.json["digest"] == first["digest"]) == (first["cycles"], False)
    monkeypatch.setattr(digests, "_CLOCK_TICK", 0)
    build(workspace)
    monkeypatch.setattr("hashlib.file_digest", lambda file, _: pytest.fail(f"{file.name} was hashed again"))
    assert build(workspace).layers_that_ran == set()


def test_calibration_gives_the_parameters_of_an_fp8_build(workspace):
    save_encoder()
    np.savez("in.npz", **padded_inputs())
    printed = workspace.run("calibrate", "model.onnx", "--shape", "input_ids=4x6", "--inputs", "in.npz").out
    Path("params.yaml").write_text(printed)
    assert workspace.run("build", "model", "--json", *SMALL).json
    plan = Path("artifacts/model/plan.yaml").read_text()
    assert sum("gemm(" in line and line.count("fp8(") == 2 for line in plan.splitlines()) == 6
    log = workspace.run("validate", PACKAGE, "--json").json
    assert log["tolerance"]["cosine"] == 0.99 < min(it["cosine"] for it in log["outputs"]) < 1


def test_a_file_named_like_a_built_in_model_leaves_that_alone(workspace):
    g = Onnx()
    g.save("mlp.onnx", y=g.Tanh(g.input("x", [2, 4])))
    assert workspace.run("build", "mlp.onnx", "--json").json["package"] == "artifacts/mlp-onnx/mlp-onnx.ipupkg"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"input_ids": np.full((4, 6), WORDS)}, f"in.npz: input_ids[0, 0] is {WORDS}, which is out of range"),
        ({"input_ids": np.full((4, 6), -51)}, "input_ids[0, 0] is -51, which is out of range; keep it from -50 to 49"),
        ({"input_ids": np.full((4, 6), 0.5)}, "give int64"),
        ({"input_ids": np.zeros((4, 5), int)}, "give it the shape 4x6"),
        ({"input_ids": None}, "input input_ids is missing"),
        ({"input_id": np.zeros(1)}, "did you mean input_ids?"),
    ],
)
def test_bad_inputs_are_named(workspace, built, change, words):
    np.savez("in.npz", **{name: it for name, it in (padded_inputs() | change).items() if it is not None})
    assert words in workspace.run("run", built, "--inputs", "in.npz", "--outputs", "out.npz").refusal
    assert not Path("out.npz").exists()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("onnx"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace.folder)
        save_encoder(layers=1)
        assert build(workspace).json
    return workspace.folder / PACKAGE


def test_all_unsupported_operators_are_listed_at_once(workspace):
    g = Onnx()
    x = g.Conv(g.Acosh(g.Acosh(g.input("x", [1, 2, 8, 8]))), g.weight(2, 2, 3, 3), group=2)
    g.Sinh(x)  # Nothing reads it.
    g.save(y=g.Tan(g.Add(g.Own(g.MaxPool(x, kernel_shape=[20, 2]), domain="acme"), 1.0)))
    message = workspace.run("build", "model.onnx").refusal
    listed = [line.split(":")[0].strip() for line in message.splitlines()[1:]]
    assert listed == [
        "Acosh x 2 (Acosh_0, Acosh_1)",
        "Conv x 1 (Conv_2)",
        "MaxPool x 1 (MaxPool_4)",
        "Tan x 1 (Tan_7)",
        "acme.Own x 1 (Own_5)",
    ]


def _cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-150])


def _data_at(location):
    model = onnx.load("model.onnx", load_external_data=False)
    for entry in (it for tensor in model.graph.initializer for it in tensor.external_data if it.key == "location"):
        entry.value = location
    Path("inner").mkdir()
    Path("inner/model.onnx").write_bytes(model.SerializeToString())
    return "inner/model.onnx"


def _one_node(op, *operands, opset=20):
    g = Onnx(opset)
    g.save(y=getattr(g, op)(g.input("input_ids", [4, 6]), *operands))


def _huge():
    g = Onnx()
    g.initializers.append(onnx.TensorProto(name="w", dims=[6, 2**28], data_type=1, data_location=1))
    g.initializers[0].external_data.add(key="location", value="sparse")
    with Path("sparse").open("wb") as file:
        file.truncate(6 * 2**30)
    g.save(y=g.MatMul(g.input("input_ids", [4, 6]), "w"))


DAMAGE = {
    "cut off": lambda: _cut("model.onnx"),
    "cut off or damaged": lambda: _cut("model.onnx.data"),
    "Git LFS pointer": lambda: Path("model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n") and None,
    "'model.onnx.data' is missing": Path("model.onnx.data").unlink,
    "'../model.onnx.data' lies outside": lambda: _data_at("../model.onnx.data"),
    "lies outside the model's folder": lambda: _data_at(str(Path("model.onnx.data").absolute())),
    "No such file": Path("model.onnx").unlink,
    "quantized to integers (QuantizeLinear)": lambda: _one_node("QuantizeLinear", 0.1),
    "it cannot take these 1 inputs": lambda: _one_node("Add"),
    "its indices must be integers": lambda: _one_node("Gather", 0.5),
    "it has opset 9": lambda: _one_node("Tanh", opset=9),
    "weight w0[0, 0] is 100000.0, which f16 cannot hold": lambda: _one_node("MatMul", np.full((6, 6), 1e5, "f")),
    "is -inf, which f32 cannot hold": lambda: _one_node("Add", -np.inf),
}


@pytest.mark.parametrize("words", [*DAMAGE, pytest.param("the weights are too large", marks=pytest.mark.slow)])
def test_a_bad_file_is_refused_with_its_cause(workspace, words):
    save_encoder(layers=1)
    path = DAMAGE.get(words, _huge)() or "model.onnx"
    assert words in workspace.run("build", path, "--shape", "input_ids=4x6").refusal


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "`--shape input_ids=1x6 --shape attention_mask=1x6`"),
        (["--shape", "input_id=1x6"], "did you mean input_ids?"),
        (["--shape", "input_ids=1x7"], "input input_ids is batch x 6 in the file, so it cannot be 1x7"),
        (["--shape", "input_ids=1x6", "--shape", "attention_mask=2x6"], "axis batch is "),
        (["--shape", "input_ids=0x6"], "is empty"),
        (["--shape", "input_ids=-1x6"], "give whole lengths"),
        (["--shape", "1x6"], "write it as INPUT=SHAPE"),
        (["--shape", "input_ids=1x6", "--set", "models.model.outputs=[hiden]"], "did you mean hidden?"),
        (["--shape", "input_ids=4000x6", "--set", "models.model.tiles=1"], "does not fit"),
    ],
)
def test_a_bad_shape_is_refused_with_its_remedy(workspace, options, words):
    save_encoder(layers=1)
    assert words in workspace.run("build", "model.onnx", *options).refusal


def test_an_absurd_length_is_refused_before_its_mask_is_made(workspace):
    g = Onnx()
    x = g.input("x", ["length", 1])
    square = g.Concat(length := g.Shape(x, end=1), length, axis=0)
    g.save(y=g.Add(x, g.ConstantOfShape(square)))
    assert "1000000x1000000 values do not fit" in workspace.run("build", "model.onnx", "--shape", "x=1000000x1").refusal


def test_an_external_file_is_read_once_for_all_its_tensors(workspace):
    save_encoder(layers=8)
    with digests.contents_of(onnx_files(Path("model.onnx"))) as contents:
        _, tensors = open_model(Path("model.onnx"), contents)
    assert not any(it.flags.owndata for it in tensors.values())


def test_without_the_extra_the_message_has_the_install_command(workspace, monkeypatch):
    save_encoder(seed=WIDTH)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "pip install" in build(workspace).refusal


@pytest.mark.slow
def test_no_node_test_of_onnx_gives_a_wrong_value(workspace):
    outcomes = {it.name: node_cases.outcome(it, workspace) for it in node_cases.cases()}
    assert {name: it for name, it in outcomes.items() if it.startswith("wrong")} == {}
    assert list(outcomes.values()).count("passed") >= 700
