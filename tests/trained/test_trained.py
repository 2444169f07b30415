"""Trained models from Hugging Face, each built from an empty cache. It prints the rows of docs/models.md."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.harness import ROOT

pytestmark = pytest.mark.models

MINILM, VIT = "Xenova/all-MiniLM-L6-v2", "google/vit-base-patch16-224"
SMOLLM2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"
IMAGE = "pixel_values=1x3x224x224"
TEXT = (
    "The lighthouse stood at the end of a narrow road, two miles from the village. Every evening its keeper climbed "
    "the ninety steps, cleaned the glass and lit the lamp. In the winter of 1891 a storm broke the eastern window, "
    "and for three nights he shielded the flame with a door that he had taken from his own kitchen. No ship was lost."
    " When the inspector came in the spring, he asked why the kitchen was so cold, and the keeper said that he liked "
    "fresh air. Today the light is electric, and nobody lives there. Visitors can see the door in the museum, between"
    " a map of the coast and a list of the boats that came home safely during that week."
)


def onnx_file(name):
    if name == MINILM:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "onnx/model.onnx"))
    path = ROOT / "build/exported" / name / "model.onnx"
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [os.environ["EXPORT_PYTHON"], Path(__file__).with_name("export.py"), name, path]
        exported = subprocess.run(command, capture_output=True, text=True)
        assert exported.returncode == 0, exported.stderr
    return path


def ipubuild(*arguments):
    done = subprocess.run([sys.executable, "-m", "ipubuild", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(*arguments):
    """What `build --json` prints, and the command's CPU time in seconds."""
    with Path("built.json").open("w") as output:
        command = [sys.executable, "-m", "ipubuild", "build", "--json", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return json.loads(Path("built.json").read_text()), round(usage.ru_utime + usage.ru_stime)


def write_inputs(name, shape, path, seed):
    """Rows are padded at the end, at the start or not at all. A picture is discs and stripes."""
    random, lengths = np.random.default_rng(seed), [int(it) for it in shape.partition("=")[2].split("x")]
    if shape == IMAGE:
        y, x = np.mgrid[-1:1:224j, -1:1:224j]
        picture = np.sin(random.normal(0, 9, (3, 1, 1)) * x + random.normal(0, 9, (3, 1, 1)) * y) / 4
        for centre_x, centre_y, radius in random.uniform((-1, -1, 0.1), (1, 1, 0.5), (8, 3)):
            picture[:, np.hypot(x - centre_x, y - centre_y) < radius] = random.uniform(-1, 1, (3, 1))
        return np.savez(path, pixel_values=picture[None])
    batch, length = lengths
    mask = np.arange(length) < np.linspace(length, 1 + length // 8, batch)[:, None]
    mask[2::3] = mask[2::3, ::-1]
    types = {"token_type_ids": np.zeros(lengths, int)} if name == MINILM else {}
    return np.savez(path, input_ids=random.integers(1000, 20000, lengths), attention_mask=mask, **types)


@pytest.mark.parametrize(
    ("name", "shape", "precision"),
    [
        (MINILM, "input_ids=1x128", "f16"),
        (MINILM, "input_ids=5x37", "f16"),
        (MINILM, "input_ids=2x512", "f16"),
        (VIT, IMAGE, "f16"),
        (VIT, IMAGE, "fp8"),
        ("facebook/dinov2-small", IMAGE, "f16"),
        ("google-bert/bert-base-uncased", "input_ids=3x128", "f16"),
        ("distilbert/distilgpt2", "input_ids=3x64", "f16"),
    ],
)
def test_a_trained_model_agrees_with_onnxruntime(name, shape, precision):
    model, package = onnx_file(name), "artifacts/model/model.ipupkg"
    write_inputs(name, shape, "in.npz", 0)
    if precision == "fp8":
        write_inputs(name, shape, "sample.npz", 1)
        calibrated = ipubuild("calibrate", model, "--shape", shape, "--inputs", "sample.npz", "--cache", "other")
        Path("params.yaml").write_text(calibrated)
    built, seconds = build(model, "--shape", shape)
    log = json.loads(ipubuild("validate", package, "--inputs", "in.npz", "--set", "validate.calls=1", "--json"))
    cosine = log["outputs"][0]["cosine"]
    assert cosine >= (0.99 if precision == "fp8" else 0.999)
    if (name, precision) == (VIT, "f16"):
        import onnxruntime

        ipubuild("run", package, "--inputs", "in.npz", "--outputs", "out.npz")
        pixels = np.load("in.npz")["pixel_values"].astype(np.float32)
        (wanted,) = onnxruntime.InferenceSession(model).run(None, {"pixel_values": pixels})
        assert np.load("out.npz")["logits"].argmax() == wanted.argmax()
    figures = f"{built['cycles']['total']:,} | {seconds} | {cosine:.4f}"
    print(f"\n| `{name}` | {shape.partition('=')[2]} | {precision} | {figures} |")


@pytest.mark.parametrize(("name", "length"), [(SMOLLM2, 16), (SMOLLM2, 128), (T5, 16), (T5, 128)])
def test_a_model_with_large_activations_is_right_on_real_text(name, length):
    """Their activations reach tens of thousands, so F16 cannot hold the squares that their norms take."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    ids = np.array([Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).encode(TEXT).ids[:length]])
    inputs, model = {"input_ids": ids, "attention_mask": np.ones_like(ids)}, onnx_file(name)
    np.savez("in.npz", **inputs)
    built, seconds = build(model, "--shape", f"input_ids=1x{length}")
    ipubuild("run", built["package"], "--inputs", "in.npz", "--outputs", "out.npz")
    (got,), (wanted,) = np.load("out.npz").values(), onnxruntime.InferenceSession(model).run(None, inputs)
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    assert error <= 0.045
    figures = f"{built['cycles']['total']:,} | {seconds} | {error:.4f}"
    print(f"\n| `{name}` | 1x{length} | {figures} |")
