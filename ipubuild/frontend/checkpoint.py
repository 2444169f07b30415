"""The built-in ViT with trained weights, from a safetensors checkpoint in the layout of SigLIP's vision tower."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ipubuild.engine.encoding import Bytes
from ipubuild.engine.step import step
from ipubuild.frontend.digests import Contents, HashedFile, contents_of
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.safetensors import FLOAT_TYPES, StoredTensor, stored_tensors
from ipubuild.frontend.size import require_room
from ipubuild.frontend.zoo.vit import EPSILON, Sizes, transformer
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError

_PATCHES = "embeddings.patch_embedding"
_POSITIONS = "embeddings.position_embedding.weight"
_LINEAR = {
    "embed": [_PATCHES],
    **{name: [f"encoder.layers.{{}}.self_attn.{name}_proj"] for name in ("q", "k", "v", "out")},
    "qkv": [f"encoder.layers.{{}}.self_attn.{name}_proj" for name in "qkv"],
    "up": ["encoder.layers.{}.mlp.fc1"],
    "down": ["encoder.layers.{}.mlp.fc2"],
    "pool_out": ["head.attention.out_proj"],
    "pool_up": ["head.mlp.fc1"],
    "pool_down": ["head.mlp.fc2"],
    "attention_norm": ["encoder.layers.{}.layer_norm1"],
    "mlp_norm": ["encoder.layers.{}.layer_norm2"],
    "final_norm": ["post_layernorm"],
    "pool_mlp_norm": ["head.layernorm"],
}
"""By our name: the checkpoint's modules whose `weight` and `bias` lie side by side in ours."""
_DEFAULT_HEADS = {768: 12, 1024: 16, 1152: 16}
"""By width, in the published SigLIP models, whose configurations leave out what is the default."""


@step(layer="graph", local=True)
def trained_vit(
    numerics: Numerics, files: tuple[HashedFile, ...], given: dict[str, int], batch: int, fused_qkv: bool
) -> ModelRefs:
    """`given` has the sizes that the user set. They must be the checkpoint's."""
    with contents_of(files) as contents:
        checkpoint = _Checkpoint(contents)
        sizes = checkpoint.sizes(given)
        require_room(checkpoint.weight_count)
        return transformer(numerics, batch, sizes, fused_qkv, checkpoint.weight).refs()


class _Checkpoint:
    def __init__(self, contents: Contents) -> None:
        self._path = next(iter(contents))
        self._config: dict[str, Any] = {}
        stored: dict[str, StoredTensor] = {}
        for path, data in contents.items():
            if path.suffix == ".json":
                self._config = _vision_config(path, data)
            else:
                stored |= stored_tensors(path, data)
        anchor = next((name for name in stored if name.endswith(f"{_PATCHES}.weight")), f"{_PATCHES}.weight")
        self._prefix = anchor.removesuffix(f"{_PATCHES}.weight")
        self._tensors = {
            name.removeprefix(self._prefix): tensor for name, tensor in stored.items() if name.startswith(self._prefix)
        }

    @property
    def weight_count(self) -> int:
        return sum(int(np.prod(self._shape(name))) for name in self._tensors if name.startswith("encoder."))

    def sizes(self, given: dict[str, int]) -> Sizes:
        width, *patch = self._shape(f"{_PATCHES}.weight")
        layers = {name.split(".")[2] for name in self._tensors if name.startswith("encoder.layers.")}
        found: dict[str, Any] = {
            "tokens": self._shape(_POSITIONS)[0],
            "width": width,
            "heads": self._config.get("num_attention_heads", given.get("heads", _DEFAULT_HEADS.get(width))),
            "hidden": self._shape("encoder.layers.0.mlp.fc1.weight")[0],
            "layers": len(layers),
        }
        if not isinstance(found["heads"], int) or found["heads"] < 1 or width % found["heads"]:
            raise InputError(
                f"{self._path}: set `heads` to a divisor of its width, {width}, or put config.json beside it"
            )
        if wrong := [f"{name} is {found[name]}, not {size}" for name, size in given.items() if size != found[name]]:
            raise InputError(f"{self._path}: in this checkpoint {'; '.join(wrong)}; correct or remove these settings")
        if (activation := self._config.get("hidden_act", "gelu")) not in ("gelu", "gelu_new", "gelu_pytorch_tanh"):
            raise InputError(f"{self._path}: its activation is {activation}, not GELU; export the model to ONNX")
        return Sizes(**found, patch_values=int(np.prod(patch)), epsilon=self._config.get("layer_norm_eps", EPSILON))

    def weight(self, name: str, shape: Shape, layers: int | None) -> Array:
        """One of our weights. With `layers`, stacked."""
        parts = [self._part(name, layer) for layer in range(layers or 1)]
        for source, values in parts:
            if values.shape != shape:
                raise InputError(
                    f"{self._path}: {self._prefix}{source} gives {show_shape(values.shape)} values where the other "
                    f"tensors call for {show_shape(shape)}; give a whole checkpoint of one model"
                )
        return np.stack([values for _, values in parts]) if layers else parts[0][1]

    def _part(self, name: str, layer: int) -> tuple[str, Array]:
        if source := {"positions": _POSITIONS, "probe": "head.probe"}.get(name):
            return source, self._tensor(source)
        kind, _, module = name.partition("_")
        field = "bias" if kind == "b" else "weight"
        if module in ("pool_q", "pool_kv"):
            joined = self._tensor(source := f"head.attention.in_proj_{field}")
            return source, np.split(joined, [len(joined) // 3])[module == "pool_kv"].T
        sources = [f"{pattern.format(layer)}.{field}" for pattern in _LINEAR[module]]
        tensors = [array.reshape(len(array), -1) if kind == "w" else array for array in map(self._tensor, sources)]
        odd = next((n for n, array in enumerate(tensors) if array.shape != tensors[0].shape), 0)
        return sources[odd], (tensors[odd] if odd else np.concatenate(tensors)).T

    def _stored(self, name: str) -> StoredTensor:
        if name not in self._tensors:
            raise InputError(
                f"{self._path}: it has no tensor {self._prefix}{name}; give a checkpoint in the layout of SigLIP's "
                "vision tower, or export the model to ONNX"
            )
        return self._tensors[name]

    def _shape(self, name: str) -> Shape:
        return self._stored(name).shape

    def _tensor(self, name: str) -> Array:
        if (tensor := self._stored(name)).dtype not in FLOAT_TYPES:
            raise InputError(f"{self._path}: {self._prefix}{name} is {tensor.dtype}; give an unquantized checkpoint")
        return tensor.values()


def _vision_config(path: Path, data: Bytes) -> dict[str, Any]:
    try:
        config = json.loads(bytes(data))
        return dict(config.get("vision_config", config))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: this is no model's configuration ({error}); correct or remove it") from None
