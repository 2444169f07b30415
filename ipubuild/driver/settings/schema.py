"""The parameters, with their defaults. Each one's description completes "give ..." in error messages."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_serializer,
)

from ipubuild.backend.schedule.effort import Effort
from ipubuild.ir.rules import MAX_ELEMENTS, MAX_ITERATIONS
from ipubuild.planner.notation import parse_forced
from ipubuild.target.chip import PriceList
from ipubuild.target.precision import FP8_SCALES
from ipubuild.target.topology import MAX_TILES

MAX_CALLS = 1000
_PRECISION_SPELLINGS = {"fp16": "f16", "float16": "f16", "fp32": "f32", "float32": "f32", "f8": "fp8", "float8": "fp8"}


def _word(value: Any) -> Any:
    return _PRECISION_SPELLINGS.get(value.lower(), value.lower()) if isinstance(value, str) else value


def _notation(text: str) -> str:
    parse_forced(text)
    return text


def _shape(value: Any) -> Any:
    parts = value if isinstance(value, list | tuple) else re.split("[xX,]", str(value))
    if not all(re.fullmatch(r"\s*0*\d{1,10}\s*", str(it), re.ASCII) for it in parts):
        raise ValueError("give whole lengths, such as 2x128")
    return tuple(map(int, parts))


def _state(value: Any) -> Any:
    """The command line gives a list of words."""
    words = [value] if isinstance(value, str) else value
    if words == ["auto"]:
        return "auto"
    if isinstance(words, list) and all(isinstance(word, str) and "=" in word for word in words):
        value = dict(word.split("=", 1) for word in words)
        if len(value) < len(words):
            raise ValueError("an input can take only one output's value")
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in (*value, *value.values())):
        raise ValueError("give either auto, or inputs with their outputs, such as past=present")
    return value


Shape = Annotated[tuple[int, ...], BeforeValidator(_shape)]
Count = Annotated[int, Field(ge=1, description="a whole number from 1 up")]
Length = Annotated[int, Field(ge=1, le=MAX_ELEMENTS, description=f"a whole number from 1 up to {MAX_ELEMENTS:,}")]
Tiles = Annotated[int, Field(ge=1, le=MAX_TILES, description=f"a whole number from 1 to {MAX_TILES}")]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="a whole number from 0 up")]
Limit = Annotated[
    Annotated[float, Field(ge=0, allow_inf_nan=False)] | None,
    Field(description="a number from 0 up, or null for the model's own"),
]
Switch = Annotated[bool, Field(description="true or false")]
Word = BeforeValidator(_word)
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


Narrow = Annotated[Literal["f16", "fp8"], Word, Field(description="f16 or fp8")]
AnyPrecision = Annotated[Literal["f32", "f16", "fp8"], Word, Field(description="f32, f16 or fp8")]
Scale = Annotated[int, Field(ge=FP8_SCALES[0], le=FP8_SCALES[-1])]
Iterations = Annotated[int, Field(ge=1, le=MAX_ITERATIONS, description=f"a whole number from 1 to {MAX_ITERATIONS}")]


class _Model(Section):
    precision: AnyPrecision = "f16"
    precisions: Annotated[dict[str, AnyPrecision], Field(description="a GEMM's name f32, f16 or fp8")] = {}
    scales: Annotated[
        dict[str, Scale], Field(description=f"a GEMM's name a whole number from {FP8_SCALES[0]} to {FP8_SCALES[-1]}")
    ] = {}
    tiles: Tiles = MAX_TILES
    seed: Seed = 0


class OnnxSettings(_Model):
    kind: Literal["onnx"]
    file: Annotated[str, Field(min_length=1, description="the path of an .onnx file")]
    shapes: Annotated[dict[str, Shape], Field(description="an input's name a shape, such as `input_ids: 2x128`")] = {}
    outputs: Annotated[list[str], Field(description="a list of the outputs to compute, or [] for all")] = []
    state: Annotated[Literal["auto"] | dict[str, str], BeforeValidator(_state)] = {}


class _BuiltIn(_Model):
    batch: Length = 1
    tokens: Length = 729
    width: Length = 1152


class MlpSettings(_BuiltIn):
    kind: Literal["mlp"]
    hidden: Length = 4304
    blocks: Iterations = 1


class _WithHeads(_BuiltIn):
    precision: Narrow = "f16"
    heads: Annotated[Count, Field(validate_default=True, description="a whole number from 1 up")] = 16

    @field_validator("heads")
    @classmethod
    def _divides_width(cls, heads: int, info: ValidationInfo) -> int:
        if (width := info.data.get("width", 0)) % heads and not info.data.get("weights"):
            raise ValueError(f"that does not divide the width of {width}; change one of them")
        return heads


class AttentionSettings(_WithHeads):
    kind: Literal["attention"]
    fused_qkv: Switch = False


class _Trainable(Section):
    weights: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        Field(description="a safetensors file, its folder or a Hugging Face name; or null for random weights"),
    ] = None


class VitSettings(_WithHeads, _Trainable):
    kind: Literal["vit", "vit-small"]
    precision: Narrow = "fp8"
    hidden: Length = 4304
    layers: Iterations = 27
    fused_qkv: Switch = True

    @model_serializer(mode="wrap")
    def _without_open_sizes(self, serialize: Any) -> Any:
        """A checkpoint decides the sizes that were not given, so their defaults would mislead."""
        left_open = set(CHECKPOINT_SIZES if self.weights else ()) - self.model_fields_set
        return {key: value for key, value in serialize(self).items() if key not in left_open}


ModelSettings = MlpSettings | AttentionSettings | VitSettings | OnnxSettings

KINDS: dict[str, type[ModelSettings]] = {
    "mlp": MlpSettings,
    "attention": AttentionSettings,
    "vit": VitSettings,
    "vit-small": VitSettings,
    "onnx": OnnxSettings,
}
BUILT_IN = tuple(kind for kind in KINDS if kind != "onnx")
"""Each of these kinds is also a model of that name."""
RESERVED_NAMES = ("archives", "hardware")
"""Folders under artifacts/ that belong to no model."""
CHECKPOINT_SIZES = ("tokens", "width", "heads", "hidden", "layers")
KIND_DEFAULTS = {"vit-small": {"tokens": 4, "width": 144, "heads": 2, "hidden": 288, "layers": 1, "tiles": 64}}


def kind_of(settings: Any) -> Any:
    return _word(settings.get("kind", "onnx" if "file" in settings else None)) if isinstance(settings, dict) else None


class TargetSettings(Section):
    prices: Annotated[PriceList, Word, Field(description="own or peer")] = "own"
    streamed_gemm: Switch = False


class SearchSettings(Section):
    weight_copies: Annotated[Count | None, Field(description="a whole number from 1 up, or null for no limit")] = None
    input_copies: Annotated[Count | None, Field(description="a whole number from 1 up, or null for no limit")] = 1
    pairing: Switch = True
    attention: Annotated[
        Literal["auto", "blocked", "materialized"], Word, Field(description="auto, blocked or materialized")
    ] = "auto"
    finalists: Count = 4


class ScheduleSettings(Section):
    model_config = ConfigDict(strict=False)  # Or only Python could name an effort.

    effort: Annotated[Effort, Word, Field(description="fast, default or best")] = Effort.DEFAULT


class ValidateSettings(Section):
    absolute: Limit = None
    relative: Limit = None
    cosine: Limit = None
    calls: Annotated[int, Field(ge=1, le=MAX_CALLS, description=f"a whole number from 1 to {MAX_CALLS}")] = 2


class DiagnosticsSettings(Section):
    gemm: Annotated[
        dict[str, Annotated[str, AfterValidator(_notation)]],
        Field(description="each GEMM's name a plan, such as `up: 4x92x4/4x1`"),
    ] = {}
    plan: Annotated[
        dict[str, str], Field(description="each operator's name its decisions, such as `up: grid=4x92x4 rounds=1`")
    ] = {}
    materialize: Switch = False


class Params(Section):
    models: Annotated[dict[ModelName, Any], Field(description="each model's name its settings")] = {}
    target: TargetSettings = Field(default_factory=TargetSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    validation: ValidateSettings = Field(default_factory=ValidateSettings, alias="validate")
    diagnostics: DiagnosticsSettings = Field(default_factory=DiagnosticsSettings)
