"""`ipubuild calibrate`."""

import enum
import json
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.options import (
    CacheOption,
    JsonOption,
    ModelArgument,
    ParamsOption,
    SetOption,
    ShapeOption,
    StateOption,
    model_and_settings,
)


class Narrow(enum.StrEnum):
    F16 = "f16"
    FP8 = "fp8"


def calibrate(
    model: ModelArgument,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="IN.npz", help="A sample of inputs and weights, by name. Repeatable. Default: test values."
        ),
    ] = None,
    margin: Annotated[int, typer.Option(min=0, metavar="N", help="Doublings of range to leave spare.")] = 0,
    precision: Annotated[
        Narrow, typer.Option(help="What the model is to be built in. With f16, no scales are picked.")
    ] = Narrow.FP8,
    params: ParamsOption = None,
    assignments: SetOption = None,
    shapes: ShapeOption = None,
    state: StateOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the tensors that need F32 and pick each GEMM's FP8 scale, from sample inputs. Print them as parameters.

    Example: ipubuild calibrate vit --inputs first.npz --inputs second.npz
    """
    from ipubuild.driver.settings.choice import is_path
    from ipubuild.tools.calibrating import calibrated
    from ipubuild.tools.reports.calibration import calibration_json, calibration_yaml

    name, settings = model_and_settings(model, params, assignments, shapes, state)
    found = calibrated(name, settings, inputs or [], margin, cache, with_scales=precision is Narrow.FP8)
    if as_json:
        print(json.dumps(calibration_json(found)))
    else:
        print(calibration_yaml(name, settings.model(name) if is_path(model) else None, precision, found))
