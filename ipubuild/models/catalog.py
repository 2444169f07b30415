"""Which step makes each kind of built-in model, and from which settings."""

from typing import Any

from ipubuild.engine.step import Step
from ipubuild.graph.model import ModelRefs
from ipubuild.models.attention import attention
from ipubuild.models.dense import Numerics
from ipubuild.models.mlp import mlp
from ipubuild.models.vit import vit
from ipubuild.settings.schema import ModelSettings

STEPS: dict[str, Step[..., ModelRefs]] = {"mlp": mlp, "attention": attention, "vit": vit, "vit-small": vit}


def recipe(settings: ModelSettings) -> tuple[Step[..., ModelRefs], list[Any]]:
    """The step takes the settings that its signature names, and so depends on no others."""
    step = STEPS[settings.kind]
    sizes = [getattr(settings, parameter) for parameter in list(step.signature.parameters)[1:]]
    return step, [Numerics(settings.precision, dict(settings.precisions), settings.scales), *sizes]
