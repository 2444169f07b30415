"""Which step makes each kind of model, and from which settings."""

from pathlib import Path
from typing import Any

from ipubuild.driver.settings.schema import CHECKPOINT_SIZES, ModelSettings, OnnxSettings, VitSettings
from ipubuild.engine.run import Run
from ipubuild.engine.step import Step
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.zoo.attention import attention
from ipubuild.frontend.zoo.mlp import mlp
from ipubuild.frontend.zoo.vit import vit
from ipubuild.ir.model import ModelRefs
from ipubuild.support.errors import InputError

Recipe = tuple[Step[..., ModelRefs], list[Any]]
_BUILT_IN: dict[str, Step[..., ModelRefs]] = {"mlp": mlp, "attention": attention, "vit": vit, "vit-small": vit}


def model_of(run: Run, name: str, settings: ModelSettings) -> ModelRefs:
    try:
        step, arguments = recipe(settings)
        return run.load(run.call(step, *arguments, label=name))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def recipe(settings: ModelSettings) -> Recipe:
    """A built-in model's step takes the settings that its signature names, and so depends on no others.

    The steps for trained models are imported only when they are wanted, which keeps other builds quick.
    """
    numerics = Numerics(settings.precision, dict(settings.precisions), settings.scales)
    if isinstance(settings, OnnxSettings):
        return _onnx(settings, numerics)
    if isinstance(settings, VitSettings) and settings.weights:
        return _checkpoint(settings, settings.weights, numerics)
    step = _BUILT_IN[settings.kind]
    return step, [numerics, *(getattr(settings, parameter) for parameter in list(step.signature.parameters)[1:])]


def _onnx(settings: OnnxSettings, numerics: Numerics) -> Recipe:
    from ipubuild.driver.original import remember_place
    from ipubuild.frontend.files import onnx_files
    from ipubuild.frontend.onnx.importer import import_onnx

    remember_place(files := onnx_files(Path(settings.file)))
    return import_onnx, [numerics, files, settings.shapes, settings.outputs, settings.state]


def _checkpoint(settings: VitSettings, weights: str, numerics: Numerics) -> Recipe:
    from ipubuild.frontend.checkpoint import trained_vit
    from ipubuild.frontend.digests import hashed
    from ipubuild.frontend.files import checkpoint_files, downloaded, is_local

    files = tuple(map(hashed, checkpoint_files(Path(weights) if is_local(weights) else downloaded(weights))))
    given = {name: getattr(settings, name) for name in CHECKPOINT_SIZES if name in settings.model_fields_set}
    return trained_vit, [numerics, files, given, settings.batch, settings.fused_qkv]
