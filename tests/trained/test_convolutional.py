"""Trained models with convolutions, each built from an empty cache. It prints the rows of docs/models.md."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.harness import ROOT
from tests.trained.test_trained import build, ipubuild

pytestmark = pytest.mark.models

RESNET = "microsoft/resnet-50"


def model_and_inputs(name):
    folder = ROOT / "build/exported" / name
    files = folder / "model.onnx", folder / "in.npz"
    if not all(file.is_file() for file in files):
        folder.mkdir(parents=True, exist_ok=True)
        command = [os.environ["EXPORT_PYTHON"], Path(__file__).with_name("export_convolutional.py"), name, *files]
        exported = subprocess.run(command, capture_output=True, text=True)
        assert exported.returncode == 0, exported.stderr
    return files


@pytest.mark.parametrize("name", [RESNET, "openai/whisper-tiny"])
def test_a_trained_model_agrees_with_onnxruntime(name):
    model, inputs = model_and_inputs(name)
    built, seconds = build(model)
    ipubuild("run", built["package"], "--inputs", inputs, "--outputs", "out.npz")
    (got,), (wanted,) = np.load("out.npz").values(), onnxruntime.InferenceSession(model).run(None, {**np.load(inputs)})
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    assert error <= 0.045
    if name == RESNET:
        assert got.argmax() == wanted.argmax()
        assert built["cycles"]["total"] <= 800_000
    figures = f"{built['cycles']['total']:,} | {seconds} | {error:.4f}"
    (given,) = np.load(inputs).values()
    print(f"\n| `{name}` | {'x'.join(map(str, given.shape))} | {figures} |")
