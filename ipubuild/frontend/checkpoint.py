"""The built-in ViT with trained weights, from a safetensors checkpoint in the layout of SigLIP's vision tower."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.frontend.digests import HashedFile, unchanged
from ipubuild.frontend.extra import require_extra
from ipubuild.frontend.size import require_room
from ipubuild.frontend.zoo.dense import Numerics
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
    require_extra(f"{files[0].path}: reading a checkpoint", "safetensors")
    with unchanged(files):
        checkpoint = _Checkpoint([Path(it.path) for it in files])
        sizes = checkpoint.sizes(given)
        require_room(checkpoint.weight_count)
        return transformer(numerics, batch, sizes, fused_qkv, checkpoint.weight).refs()


class _Checkpoint:
    def __init__(self, paths: list[Path]) -> None:
        self._path = paths[0]
        self._config = next((_vision_config(it) for it in paths if it.suffix == ".json"), {})
        stored = {name: file for it in paths if it.suffix != ".json" for name, file in _tensors_of(it)}
        anchor = next((it for it in stored if it.endswith(f"{_PATCHES}.weight")), f"{_PATCHES}.weight")
        self._prefix = anchor.removesuffix(f"{_PATCHES}.weight")
        self._files = {
            name.removeprefix(self._prefix): it for name, it in stored.items() if name.startswith(self._prefix)
        }

    @property
    def weight_count(self) -> int:
        return sum(int(np.prod(self._shape(it))) for it in self._files if it.startswith("encoder."))

    def sizes(self, given: dict[str, int]) -> Sizes:
        width, *patch = self._shape(f"{_PATCHES}.weight")
        layers = {it.split(".")[2] for it in self._files if it.startswith("encoder.layers.")}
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
        if wrong := [f"{name} is {found[name]}, not {it}" for name, it in given.items() if it != found[name]]:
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
        sources = [f"{it.format(layer)}.{field}" for it in _LINEAR[module]]
        tensors = [it.reshape(len(it), -1) if kind == "w" else it for it in map(self._tensor, sources)]
        odd = next((n for n, it in enumerate(tensors) if it.shape != tensors[0].shape), 0)
        return sources[odd], (tensors[odd] if odd else np.concatenate(tensors)).T

    def _file(self, name: str) -> Any:
        if name not in self._files:
            raise InputError(
                f"{self._path}: it has no tensor {self._prefix}{name}; give a checkpoint in the layout of SigLIP's "
                "vision tower, or export the model to ONNX"
            )
        return self._files[name]

    def _shape(self, name: str) -> Shape:
        return tuple(self._file(name).get_slice(self._prefix + name).get_shape()) or (1,)

    def _tensor(self, name: str) -> Array:
        import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that checkpoints often have.

        if (dtype := self._file(name).get_slice(self._prefix + name).get_dtype()) not in ("F16", "BF16", "F32", "F64"):
            raise InputError(f"{self._path}: {self._prefix}{name} is {dtype}; give an unquantized checkpoint")
        values: Array = np.atleast_1d(self._file(name).get_tensor(self._prefix + name))
        return values.astype(np.float32) if dtype == "BF16" else values


def _tensors_of(path: Path) -> Iterator[tuple[str, Any]]:
    import safetensors

    try:
        file: Any = safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: this is cut off, or is no safetensors file ({error}); copy it again") from None
    return ((name, file) for name in file.keys())  # noqa: SIM118  It is no mapping.


def _vision_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
        return dict(config.get("vision_config", config))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: this is no model's configuration ({error}); correct or remove it") from None
