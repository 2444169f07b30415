"""State: inputs that stay on the chip from one call to the next."""

import sys

import numpy as np
import onnxruntime
import pytest

import ipubuild
from ipubuild.driver.catalog import model_of
from ipubuild.driver.files import open_package
from ipubuild.driver.settings.params import load_settings
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Op
from ipubuild.tools.device.runner import Runner
from tests.frontend.decoders import DEPTH, KEY_HEADS, decoder_calls, grown, save_decoder, scattered
from tests.frontend.graphs import Onnx
from tests.tools.device.runner import host_run

PACKAGE = "artifacts/model/model.ipupkg"


def build(workspace, *options):
    quick = "--set=models.model.tiles=4", "--set=search.finalists=1", "--set=schedule.effort=fast"
    return workspace.run("build", "model.onnx", "--json", *quick, *options)


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=0.02, atol=0.02 * np.sqrt(np.mean(wanted**2)), equal_nan=False)


def logits_of_onnxruntime(calls):
    session = onnxruntime.InferenceSession("model.onnx")
    cache = {past.name: np.zeros(past.shape, np.float32) for past in session.get_inputs() if "past" in past.name}
    for inputs in calls:
        logits, *presents = session.run(None, cache | inputs)
        cache = {name: new[:, :, -old.shape[2] :] for (name, old), new in zip(cache.items(), presents, strict=True)}
        yield logits


def decodes_as_onnxruntime(workspace, write, layers, **sizes):
    save_decoder(write, layers, **sizes)
    built = build(workspace, "--state", "auto", "--check").json
    calls = list(decoder_calls(7 if write is grown else 3, write, **sizes))
    # The last call but one sets one part of the cache, and leaves the others.
    shape = sizes.get("batch", 1), KEY_HEADS, sizes["past"], DEPTH
    calls[-2][f"past_key_values.{layers - 1}.value"] = np.random.default_rng(1).normal(0, 3, shape).astype(np.float32)
    chip = ipubuild.load(PACKAGE).start()
    for inputs, wanted in zip(calls, logits_of_onnxruntime(calls), strict=True):
        (name, got), *others = chip(inputs).items()
        assert (name, others) == ("logits", [])
        assert_close(got, wanted)
    return built, open_package(workspace.folder / PACKAGE)[0].graph


def passes(workspace, *options):
    log = workspace.run("validate", PACKAGE, "--json", "--set=validate.calls=3", *options).json
    return log["passed"] and {verdict["call"] for verdict in log["outputs"]} == {0, 1, 2}


def test_a_past_that_grows_stays_on_the_chip_in_a_loop(workspace):
    built, graph = decodes_as_onnxruntime(workspace, grown, 3, past=5)
    assert [loop.iterations for loop in graph.loops] == [3]
    assert built["host_bytes"]["inputs"] < 2 * KEY_HEADS * 5 * DEPTH
    (attention,) = (node for node in graph.nodes if node.op == Op.ATTENTION)
    assert graph.nodes[attention.operands[1]].type.shape == (1, KEY_HEADS, 6, DEPTH)
    assert workspace.run("inspect", PACKAGE).out.count("state: only if given") == 6
    assert passes(workspace, "--checkpoints")
    assert passes(workspace, "--on", "emulator")


@pytest.mark.slow
@pytest.mark.parametrize("write", [grown, scattered])
@pytest.mark.parametrize(("layers", "tokens", "batch"), [(1, 1, 1), (3, 1, 2), (3, 2, 1), (2, 3, 2)])
def test_either_form_of_cache_on_every_machine(workspace, monkeypatch, write, layers, tokens, batch):
    _, graph = decodes_as_onnxruntime(workspace, write, layers, tokens=tokens, batch=batch, past=9)
    assert [loop.iterations for loop in graph.loops] == [layers] * (layers > 1)
    monkeypatch.setattr(Runner, "run", lambda self, arguments, transcript: host_run(arguments))
    assert passes(workspace)
    assert passes(workspace, "--on", "emulator")
    assert passes(workspace, "--on", "device", "--runner", sys.executable, "--amp-flags", "stand-in")


@pytest.mark.slow
@pytest.mark.parametrize("past", [0, 5])
def test_layers_roll_when_the_caller_keeps_the_cache(workspace, past):
    save_decoder(layers=3, tokens=2, past=past)
    assert build(workspace, "--check").json
    assert [loop.iterations for loop in open_package(workspace.folder / PACKAGE)[0].graph.loops] == [3]
    assert passes(workspace, "--checkpoints")
    assert passes(workspace, "--on", "emulator")


def test_state_is_read_as_it_was_before_the_call(workspace):
    """Two states trade places, one of them is also returned, and a third is never written."""
    g = Onnx()
    x, first, second, fixed = (g.input(name, [2, 6]) for name in ("x", "first", "second", "fixed"))
    g.save(old=first, y=g.Add(second, fixed), new_first=g.Add(second, x), new_second=first, same=fixed)
    assert build(workspace, "--state=first=new_first", "--state=second=new_second", "--state=fixed=same").json
    chip, ones = ipubuild.load(PACKAGE).start(), np.ones((2, 6), np.float32)
    found = [chip(x=ones, fixed=100 * ones), *(chip(x=number * ones) for number in (2, 4, 8))]
    assert [(call["old"].mean(), call["y"].mean()) for call in found] == [(0, 100), (1, 100), (2, 101), (5, 102)]
    with pytest.raises(ipubuild.InputError, match=r"second\[0, 0\] is inf, which f\d+ cannot hold"):
        chip(x=ones, first=ones, second=np.inf * ones)
    assert chip(x=ones)["old"].mean() == 10

    np.savez("in.npz", x=ones, first=3 * ones)
    assert workspace.run("run", PACKAGE, "--inputs", "in.npz", "--outputs", "out.npz").status == 0
    assert {name: array.mean() for name, array in np.load("out.npz").items()} == {"old": 3, "y": 0}
    assert passes(workspace, "--inputs", "in.npz")


def test_a_sum_over_calls_is_kept_in_f32(workspace):
    g = Onnx()
    total = g.Add(g.input("total", [4]), g.Tanh(g.input("x", [4])))
    g.save(y=g.Sub(total, 5000.0), new_total=total)
    assert build(workspace, "--state=total=new_total").json
    chip, x = ipubuild.load(PACKAGE).start(), np.full(4, 20)
    assert [chip(x=x, total=np.full(4, 5001))["y"][0], chip(x=x)["y"][0]] == [2, 3]


@pytest.mark.parametrize("state", [[], ["--state=auto"]])
def test_a_first_step_has_an_empty_past_that_need_not_be_given(workspace, state):
    g = Onnx()
    present = g.Concat(g.input("past_key_values.0", [1, "past", 4]), g.Abs(g.input("x", [1, 2, 4])), axis=1)
    g.save(y=g.Neg(present), **{"present.0": present})
    assert build(workspace, "--shape=past_key_values.0=1x0x4", *state).json
    found = ipubuild.load(PACKAGE).start()(x=np.full((1, 2, 4), -3))
    assert {name: array.sum() for name, array in found.items()} == {"y": -24} | ({} if state else {"present.0": 24})
    assert passes(workspace)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (["past=shorter"], "state past=shorter: the input is float32[2x4] and the output float32[1x4]; give an"),
        (["past=larger"], "state past=larger: the input is float32[2x4] and the output float32[4x8]"),
        (["past=flat"], "state past=flat: the input is float32[2x4] and the output float32[8]"),
        (["count=shorter"], "state count=shorter: the input is int64[1x4] and the output float32[1x4]"),
        (["pst=flat"], "it has no input 'pst'; did you mean past?"),
        (["past=flatt"], "it has no output 'flatt'; did you mean flat?"),
        (["auto"], "it has no input past_key_values.X with an output present.X"),
        (["past"], "give either auto, or inputs with their outputs"),
        (["auto", "past=flat"], "give either auto, or inputs with their outputs"),
        (["past=flat", "past=larger"], "an input can take only one output's value"),
    ],
)
def test_a_state_that_cannot_be_kept_is_refused(workspace, state, words):
    g = Onnx()
    past, _ = g.input("past", [2, 4]), g.input("count", [1, 4], "int64")
    g.save(shorter=g.Slice(past, [1], [2]), larger=g.Tile(past, [2, 2]), flat=g.Reshape(past, [8]))
    assert words in build(workspace, *(f"--state={pair}" for pair in state)).refusal


def test_one_message_lists_each_bad_state_and_each_bad_node(workspace):
    g = Onnx()
    past, count = g.input("past", [2, 4]), g.input("count", [1], "int64")
    g.save(y=g.Tan(past), flat=g.Reshape(past, [8]), next=(g.Add(count, [1]), "int64"))
    _, *lines = build(workspace, "--state=past=flat", "--state=count=next").refusal.splitlines()
    assert [line.split(": ")[1] for line in lines[1:]] == ["state count=next", "state past=flat"]
    assert lines[0].startswith("  Tan x 1")


@pytest.mark.parametrize(("size", "wide"), [(50, {}), (5e4, {"MatMul_0": "f32"})])
def test_calibrate_sees_the_state_that_a_call_leaves(workspace, size, wide):
    g = Onnx()
    x, past = g.input("x", [2, 16]), g.input("past", [2, 16])
    g.save(y=g.MatMul(past, 2 * np.eye(16, dtype="f")), present=g.Relu(x))
    np.savez("in.npz", x=np.full((2, 16), size, "f"))
    found = workspace.run("calibrate", "model.onnx", "--state=past=present", "--inputs=in.npz", "--json").json
    assert found["precisions"] == wide
    assert found["largest"] == ({} if wide else {"MatMul_0": {"left": size, "right": 2}})


def test_calibrate_prints_the_settings_that_it_was_given(workspace):
    save_decoder(layers=1)
    printed = workspace.run("calibrate", "model.onnx", "--state=auto", "--set=models.model.tiles=4").out
    (workspace.folder / "printed.yaml").write_text(printed)
    entry = load_settings(workspace.folder / "printed.yaml").model("model")
    assert (entry.state, entry.tiles) == ("auto", 4)


@pytest.mark.parametrize("entry", ["auto", "{past_key_values.0.key: present.0.key}"])
def test_a_models_entry_names_its_state(workspace, entry):
    save_decoder(layers=1)
    (workspace.folder / "params.yaml").write_text(f"models:\n  step:\n    file: model.onnx\n    state: {entry}\n")
    with Run("cache", "test") as run:
        names = run.load(model_of(run, "step", load_settings(workspace.folder / "params.yaml").model("step")).names)
    assert names.outputs == ("logits", *["present.0.value"] * (entry != "auto"))
