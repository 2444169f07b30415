"""Convolutions, pools, pads, resizes and the norms of pictures, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import ipubuild
from tests.frontend.spatial_graphs import save_random_network
from tests.frontend.test_recognition import imported


def seeds(quick, end):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, end))]


def compiled(workspace, inputs, tiles=8, on="simulator"):
    """model.onnx's package, once it has been found to give what onnxruntime gives."""
    built = workspace.run(
        "build", "model.onnx", "--json", f"--set=models.model.tiles={tiles}", "--set=search.finalists=1"
    )
    np.savez("in.npz", **inputs)
    ran = workspace.run("run", built.json["package"], "--inputs=in.npz", "--outputs=out.npz", f"--on={on}")
    assert ran.status == 0, ran.err
    session = onnxruntime.InferenceSession("model.onnx")
    for output, wanted in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        size = np.sqrt(np.mean(wanted**2))
        np.testing.assert_allclose(np.load("out.npz")[output.name], wanted, rtol=0.01, atol=0.01 * size)
    return ipubuild.load(built.json["package"])


@pytest.mark.parametrize("seed", seeds(40, 600))
def test_a_random_network_keeps_its_meaning(seed):
    imported(save_random_network(seed))


@pytest.mark.parametrize("seed", seeds(4, 120))
def test_a_random_network_runs_on_the_simulator_and_the_emulator(workspace, seed):
    compiled(workspace, save_random_network(seed), (3, 8, 16, 31)[seed % 4], "simulator" if seed % 3 else "emulator")
