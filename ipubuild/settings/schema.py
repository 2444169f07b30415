"""The parameters, with their defaults. Each one's description completes "give ..." in error messages."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ipubuild.exchange.effort import Effort
from ipubuild.plan.notation import parse_forced
from ipubuild.target.topology import MAX_TILES

_PRECISION_SPELLINGS = {"fp16": "f16", "float16": "f16", "fp32": "f32", "float32": "f32"}


def _word(value: Any) -> Any:
    return _PRECISION_SPELLINGS.get(value.lower(), value.lower()) if isinstance(value, str) else value


def _notation(text: str) -> str:
    parse_forced(text)
    return text


Count = Annotated[int, Field(ge=1, description="a whole number from 1 up")]
Tiles = Annotated[int, Field(ge=1, le=MAX_TILES, description=f"a whole number from 1 to {MAX_TILES}")]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="a whole number from 0 up")]
Bound = Annotated[float, Field(ge=0, allow_inf_nan=False, description="a number from 0 up")]
Switch = Annotated[bool, Field(description="true or false")]
Word = BeforeValidator(_word)
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class MlpSettings(Section):
    kind: Annotated[Literal["mlp"], Word, Field(description="mlp")]
    batch: Count = 1
    tokens: Count = 729
    width: Count = 1152
    hidden: Count = 4304
    blocks: Annotated[int, Field(ge=1, le=1, description="1, since graphs have no loops")] = 1
    precision: Annotated[Literal["f16", "f32"], Word, Field(description="f16 or f32")] = "f16"
    tiles: Tiles = MAX_TILES
    seed: Seed = 0


BUILT_IN_MODELS = {"mlp": {"kind": "mlp"}}


class SearchSettings(Section):
    weight_copies: Annotated[Count | None, Field(description="a whole number from 1 up, or null for no limit")] = None
    pairing: Switch = True
    finalists: Count = 4


class ScheduleSettings(Section):
    model_config = ConfigDict(strict=False)  # Or only Python could name an effort.

    effort: Annotated[Effort, Word, Field(description="fast, default or best")] = Effort.DEFAULT


class ValidateSettings(Section):
    absolute: Bound = 0.03
    relative: Bound = 0.05
    calls: Count = 2


class DiagnosticsSettings(Section):
    gemm: Annotated[
        dict[str, Annotated[str, AfterValidator(_notation)]],
        Field(description="each GEMM's name a plan, such as `up: 4x92x4/4x1`"),
    ] = {}
    materialize: Switch = False


class Params(Section):
    models: Annotated[dict[ModelName, MlpSettings], Field(description="each model's name its settings")] = {}
    search: SearchSettings = Field(default_factory=SearchSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    validation: ValidateSettings = Field(default_factory=ValidateSettings, alias="validate")
    diagnostics: DiagnosticsSettings = Field(default_factory=DiagnosticsSettings)
