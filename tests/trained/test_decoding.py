"""Trained decoders, a token a call with their caches on the chip. It prints the rows of docs/decoding.md."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from examples.generate import step_inputs
from ipubuild import load
from tests.harness import ROOT
from tests.trained.test_trained import SMOLLM2, T5, build

pytestmark = pytest.mark.models

PACKAGE, PAST = "artifacts/step/step.ipupkg", 127
LARGEST_ERROR, NEAR_TIE = 0.045, 0.1
"""The second is the lead of the reference's best logit over one that may be chosen in its place."""


def run_python(python, *arguments):
    done = subprocess.run([python, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def built_step(name, *shapes):
    path = ROOT / "build/exported" / name / "step.onnx"
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        run_python(os.environ["EXPORT_PYTHON"], ROOT / "examples/export_decoder.py", name, path)
    options = (f"--shape={shape}" for shape in ("input_ids=1x1", f"attention_mask=1x{PAST + 1}", *shapes))
    return path, build(path, "--state", "auto", *options)


class Reference:
    """onnxruntime, with a cache that starts empty and grows, so that it has no zeros to hide."""

    def __init__(self, path, given):
        self._session = onnxruntime.InferenceSession(path)
        pasts = [past for past in self._session.get_inputs() if past.name.startswith("past_key_values.")]
        self._inputs = {past.name: np.zeros((*past.shape[:2], 0, past.shape[3]), np.float32) for past in pasts} | given
        self._pasts = [past.name for past in pasts]

    def __call__(self, inputs):
        self._inputs |= inputs | {"attention_mask": np.ones((1, inputs["attention_mask"].sum()), np.int64)}
        logits, *presents = self._session.run(None, self._inputs)
        self._inputs |= dict(zip(self._pasts, presents, strict=True))
        return logits.ravel()


def decoded(name, path, built, prompt, count, inputs_of, given):
    """The chip's greedy tokens. The reference is given the same ones, and must agree with each but for a near tie."""
    chip, reference, tokens, errors = load(PACKAGE).start(), Reference(path, given), list(prompt), []
    for position in range(len(prompt) + count - 1):
        inputs = inputs_of(tokens[position], position)
        got, wanted = chip(inputs | (given if position == 0 else {}))["logits"].ravel(), reference(inputs)
        errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
        if position + 1 == len(tokens):
            tokens.append(int(got.argmax()))
            assert wanted.max() - wanted[tokens[-1]] <= NEAR_TIE
    assert max(errors) <= LARGEST_ERROR
    metrics, seconds = built
    host_bytes = metrics["host_bytes"]
    figures = f"{metrics['cycles']['total']:,} | {host_bytes['inputs']:,} | {host_bytes['outputs']:,}"
    print(f"\n| `{name}` | {figures} | {seconds} | {max(errors):.4f} |")
    return tokens


def test_smollm2_generates_the_tokens_of_onnxruntime():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer, text = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json")), "The capital of France is"
    path, built = built_step(SMOLLM2, f"past_key_values.0.key=1x3x{PAST}x64")
    prompt = tokenizer.encode(text).ids
    tokens = decoded(SMOLLM2, path, built, prompt, 32, lambda token, position: step_inputs(token, position, PAST), {})
    printed = run_python(sys.executable, ROOT / "examples/generate.py", PACKAGE, SMOLLM2, text, "--tokens=3")
    assert printed == tokenizer.decode(tokens[: len(prompt) + 3]) + "\n"


def test_the_decoder_of_t5_agrees_with_onnxruntime():
    text = "translate English to German: The old house at the end of the street has a wonderful garden."
    run_python(os.environ["EXPORT_PYTHON"], Path(__file__).with_name("encode.py"), T5, text, "source.npz")
    source = dict(np.load("source.npz"))
    mask = source.pop("encoder_attention_mask")
    path, built = built_step(
        T5, f"past_key_values.0.decoder.key=1x8x{PAST}x64", f"encoder_attention_mask=1x{mask.size}"
    )

    def inputs_of(token, position):
        seen = step_inputs(token, position, PAST)["attention_mask"]
        return {"input_ids": [[token]], "attention_mask": seen, "encoder_attention_mask": mask}

    decoded(T5, path, built, [0], 12, inputs_of, source)
