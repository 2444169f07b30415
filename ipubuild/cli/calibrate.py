"""`ipubuild calibrate`."""

import json
import math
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
    model_and_settings,
)
from ipubuild.errors import InputError


def calibrate(
    model: ModelArgument,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="IN.npz", help="A sample of inputs and weights, by name. Repeatable. Default: test values."
        ),
    ] = None,
    margin: Annotated[int, typer.Option(min=0, metavar="N", help="Doublings of range to leave spare.")] = 0,
    params: ParamsOption = None,
    assignments: SetOption = None,
    shapes: ShapeOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pick each GEMM's FP8 scale from sample inputs, and print them as parameters.

    Example: ipubuild calibrate vit --inputs first.npz --inputs second.npz
    """
    from ipubuild import pipeline
    from ipubuild.engine.run import Run
    from ipubuild.models.calibration import Range, measure_ranges
    from ipubuild.package.contents import Weights
    from ipubuild.settings.choice import is_path
    from ipubuild.settings.project import cache_folder
    from ipubuild.settings.yaml_file import scalar_text
    from ipubuild.simulate.npz import read_npz
    from ipubuild.simulate.trial import Given, Uncompiled, trial_of
    from ipubuild.target.precision import FP8_SCALES

    argument = model
    model, settings = model_and_settings(argument, params, assignments, shapes)
    # In F16, so that no present scale clips the values that are measured.
    chosen = settings.model(model).model_copy(update={"precision": "f16", "precisions": {}})
    with Run(cache_folder(cache), f"calibrate {model}", settings.resolved()) as run:
        refs = pipeline.model_of(run, model, chosen)
        weights = Weights(chosen.seed, {node: run.load(it) for node, it in refs.data})
        loaded = Uncompiled(run.load(refs.graph), names := run.load(refs.names), weights, run.load(refs.front))
        samples = (Given(read_npz(path), str(path)) for path in inputs) if inputs else [None]
        supplied = (trial_of(loaded, it, 1).supplied[0] for it in samples)
        found = [run.load(run.call(measure_ranges, refs.graph, weights, it, label=model)) for it in supplied]
    ranges = {names.nodes[node]: Range(*map(max, zip(*(it[node] for it in found), strict=True))) for node in found[0]}
    for name, it in ranges.items():
        if not math.isfinite(sum(it)) or it.scale not in FP8_SCALES:
            raise InputError(f"{name}: its operands reach {max(it):g}, which no FP8 scale covers; check the samples")
        if it.scale + margin not in FP8_SCALES:
            raise InputError(f"--margin {margin}: {name} would pass the largest scale, {FP8_SCALES[-1]}; give less")
    if as_json:
        scales, largest = (
            {name: it.scale + margin for name, it in ranges.items()},
            {name: it._asdict() for name, it in ranges.items()},
        )
        print(json.dumps({"scales": scales, "largest": largest}))
        return
    print(f"models:\n  {scalar_text(model)}:")
    if is_path(argument):
        for key, value in chosen.model_dump(mode="json", include={"file", "shapes", "outputs"}).items():
            print(f"    {key}: {json.dumps(value)}")
        print("    precision: fp8")
    print("    scales:")
    for name, it in ranges.items():
        print(f"      {scalar_text(name)}: {it.scale + margin}  # operands up to {it.left:.3g} and {it.right:.3g}")
