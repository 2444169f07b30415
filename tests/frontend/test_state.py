"""State: inputs that stay on the chip from one call to the next."""

import sys

import numpy as np
import onnxruntime
import pytest

import ipubuild
from ipubuild.driver.files import open_package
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
    return log["passed"] and [verdict["call"] for verdict in log["outputs"]] == [0, 1, 2]


def test_a_past_that_grows_stays_on_the_chip_in_a_loop(workspace):
    built, graph = decodes_as_onnxruntime(workspace, grown, 3, past=5)
    assert [loop.iterations for loop in graph.loops] == [3]
    assert built["host_bytes"]["inputs"] < 2 * KEY_HEADS * 5 * DEPTH
    (attention,) = (node for node in graph.nodes if node.op == Op.ATTENTION)
    assert graph.nodes[attention.operands[1]].type.shape == (1, KEY_HEADS, 6, DEPTH)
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
