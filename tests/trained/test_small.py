"""Small exports of common architectures, with random weights, from both of PyTorch's exporters."""

import ast
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.frontend.agreeing import agrees
from tests.frontend.test_fused import optimize
from tests.harness import ROOT

pytestmark = pytest.mark.models

SCRIPT = Path(__file__).with_name("export_small.py")


def architectures():
    """Read from the script's text, since only the exporter's environment can import it."""
    assignments = (node for node in ast.parse(SCRIPT.read_text()).body if isinstance(node, ast.Assign))
    table = next(node.value for node in assignments if ast.unparse(node.targets[0]) == "ARCHITECTURES")
    return [key.value for key in table.keys]


@pytest.fixture(scope="module", params=["legacy", "dynamo"])
def folder(request):
    folder = ROOT / "build/exported/small" / request.param
    if missing := [name for name in architectures() if not (folder / f"{name}.onnx").is_file()]:
        command = [os.environ["EXPORT_PYTHON"], SCRIPT, folder, request.param, *missing]
        exported = subprocess.run(command, capture_output=True, text=True)
        assert exported.returncode == 0, exported.stderr
    return folder


@pytest.mark.parametrize("name", architectures())
def test_every_element_agrees_with_onnxruntime(workspace, folder, name):
    agrees(workspace, dict(np.load(folder / f"{name}.npz")), path=folder / f"{name}.onnx", tiles=16, share=0.02)


@pytest.mark.parametrize("name", ["bert", "llama", "gpt2", "clip_text", "resnet"])
def test_so_does_the_file_that_onnxruntime_optimized(workspace, folder, name):
    onnx.save(onnx.load(folder / f"{name}.onnx"), "model.onnx")
    assert optimize() & {"FusedMatMul", "FusedConv"}
    agrees(workspace, dict(np.load(folder / f"{name}.npz")), tiles=16, share=0.02)


def test_so_does_a_decoder_after_onnxruntimes_optimizer_for_transformers(workspace, folder):
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(str(folder / "llama.onnx"), "gpt2", num_heads=4, hidden_size=32, opt_level=0)
    assert optimized.get_nodes_by_op_type("SkipSimplifiedLayerNormalization")
    optimized.save_model_to_file("model.onnx")
    agrees(workspace, dict(np.load(folder / "llama.npz")), tiles=16, share=0.02)
