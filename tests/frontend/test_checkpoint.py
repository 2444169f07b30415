"""The built-in ViT with a checkpoint, against SigLIP's vision tower written out in numpy."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ipubuild

WIDTH, HEADS, HIDDEN, LAYERS, TOKENS, PATCH = 32, 2, 48, 2, 4, (3, 2, 2)


def siglip(seed=0):
    random, tensors = np.random.default_rng(seed), {}

    def module(name, *shape):
        tensors[f"{name}weight"] = random.normal(len(shape) == 1, np.prod(shape[1:] or 25) ** -0.5, shape)
        tensors[f"{name}bias"] = random.normal(0, 0.2, shape[0])

    module("embeddings.patch_embedding.", WIDTH, *PATCH)
    tensors["embeddings.position_embedding.weight"] = random.normal(0, 1, (TOKENS, WIDTH))
    tensors["head.probe"] = random.normal(0, 1, (1, 1, WIDTH))
    layers = [f"encoder.layers.{it}." for it in range(LAYERS)]
    for prefix in [*layers, "head."]:
        module(f"{prefix}mlp.fc1.", HIDDEN, WIDTH)
        module(f"{prefix}mlp.fc2.", WIDTH, HIDDEN)
    for name in [f"{it}self_attn.{part}_proj." for it in layers for part in ("q", "k", "v", "out")]:
        module(name, WIDTH, WIDTH)
    for name in [f"{it}layer_norm{n}." for it in layers for n in (1, 2)] + ["post_layernorm.", "head.layernorm."]:
        module(name, WIDTH)
    module("head.attention.in_proj_", 3 * WIDTH, WIDTH)
    module("head.attention.out_proj.", WIDTH, WIDTH)
    return {name: it.astype(np.float32) for name, it in tensors.items()}


def forward(tensors, patches):
    def linear(name, x):
        return x @ tensors[f"{name}weight"].reshape(-1, x.shape[-1]).T + tensors[f"{name}bias"]

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def attend(*operands):
        q, k, v = (it.reshape(len(it), HEADS, -1) for it in operands)
        weights = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(WIDTH / HEADS))
        return np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v).reshape(len(q), -1)

    def mlp(prefix, x):
        x = linear(f"{prefix}mlp.fc1.", x)
        return linear(f"{prefix}mlp.fc2.", 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))))

    x = linear("embeddings.patch_embedding.", patches) + tensors["embeddings.position_embedding.weight"]
    for at in (f"encoder.layers.{it}." for it in range(LAYERS)):
        heads = (linear(f"{at}self_attn.{it}_proj.", norm(f"{at}layer_norm1", x)) for it in "qkv")
        x = x + linear(f"{at}self_attn.out_proj.", attend(*heads))
        x = x + mlp(at, norm(f"{at}layer_norm2", x))
    query = linear("head.attention.in_proj_", tensors["head.probe"][0])[:, :WIDTH]
    _, key, value = np.split(linear("head.attention.in_proj_", norm("post_layernorm", x)), 3, axis=1)
    y = linear("head.attention.out_proj.", attend(query, key, value))
    return y + mlp("head.", norm("head.layernorm", y))


def write(tensors, prefix="vision_model.", config=True):
    Path("siglip").mkdir(exist_ok=True)
    save_file({prefix + name: it for name, it in tensors.items()}, "siglip/model.safetensors")
    if config:
        Path("siglip/config.json").write_text(json.dumps({"vision_config": {"num_attention_heads": HEADS}}))


def build(workspace, *settings, weights="siglip/model.safetensors"):
    settings = f"weights={weights}", "tiles=8", "precision=f16", *settings
    options = [it for setting in settings for it in ("--set", f"models.vit.{setting}")]
    return workspace.run("build", "vit", "--json", "--set", "search.finalists=1", *options)


def assert_computes(tensors):
    patches = np.random.default_rng(1).normal(size=(1, TOKENS, np.prod(PATCH)))
    got = ipubuild.load("artifacts/vit/vit.ipupkg").start()(x=patches)["y"]
    np.testing.assert_allclose(got[0], forward(tensors, patches[0]), atol=0.02)


def test_a_checkpoint_gives_the_sizes_and_the_weights(workspace):
    write(siglip())
    assert build(workspace).json
    assert_computes(siglip())
    tuned = {name: it.astype(ml_dtypes.bfloat16) for name, it in siglip(1).items()}
    write(tuned, prefix="")
    assert build(workspace, weights="siglip").layers_that_ran == {"graph", "package"}
    assert_computes({name: it.astype(np.float32) for name, it in tuned.items()})


def test_a_hugging_face_name_is_downloaded(workspace, monkeypatch):
    write(siglip())
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {"someone/siglip": "siglip"}[name])
    assert build(workspace, "fused_qkv=false", weights="someone/siglip").json
    assert_computes(siglip())
    assert "cannot be downloaded" in build(workspace, weights="someone/else").refusal


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        ({"head.probe": None}, [], "it has no tensor vision_model.head.probe"),
        ({"encoder.layers.1.self_attn.k_proj.weight": np.ones((4, WIDTH), "f")}, [], "k_proj.weight gives 32x4 values"),
        ({"post_layernorm.bias": np.full(WIDTH, 1e6, "f")}, [], "f16 cannot hold"),
        ({"head.mlp.fc1.weight": np.ones((HIDDEN, WIDTH), "i1")}, [], "give an unquantized checkpoint"),
        ({}, ["layers=27"], "layers is 2, not 27"),
    ],
)
def test_a_wrong_checkpoint_is_refused(workspace, change, settings, words):
    write({name: it for name, it in (siglip() | change).items() if it is not None})
    assert words in build(workspace, *settings).refusal


def test_heads_are_not_guessed_and_a_cut_file_is_named(workspace):
    write(siglip(), config=False)
    assert "set `heads`" in build(workspace).refusal
    path = Path("siglip/model.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    assert "model.safetensors: this is cut off" in build(workspace).refusal
