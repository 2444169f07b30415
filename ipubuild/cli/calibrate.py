"""`ipubuild calibrate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from ipubuild.driver.files import given_in

if TYPE_CHECKING:
    from ipubuild.driver.settings.params import Settings
    from ipubuild.tools.calibration import Range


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
    state: StateOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pick each GEMM's FP8 scale from sample inputs, and print them as parameters.

    Example: ipubuild calibrate vit --inputs first.npz --inputs second.npz
    """
    from ipubuild.driver.settings.choice import is_path
    from ipubuild.tools.reports.calibration import calibration_json, calibration_yaml

    name, settings = model_and_settings(model, params, assignments, shapes, state)
    ranges = _measure(name, settings, inputs, cache)
    scales = {gemm: it.scale_with(margin, gemm) for gemm, it in ranges.items()}
    if as_json:
        print(json.dumps(calibration_json(ranges, scales)))
    else:
        print(calibration_yaml(name, settings.model(name) if is_path(model) else None, ranges, scales))


def _measure(name: str, settings: "Settings", inputs: list[Path] | None, cache: Path | None) -> dict[str, "Range"]:
    """By GEMM, over all samples."""
    from ipubuild.driver.catalog import model_of
    from ipubuild.driver.settings.project import cache_folder
    from ipubuild.engine.encoding import refer
    from ipubuild.engine.run import Run
    from ipubuild.ir.package.contents import Weights
    from ipubuild.tools.calibration import Range, measure_ranges
    from ipubuild.verify.simulate.call_tensors import Uncompiled, call_tensors

    # In F16, so that no present scale clips the values that are measured.
    chosen = settings.model(name).model_copy(update={"precision": "f16", "precisions": {}})
    with Run(cache_folder(cache), f"calibrate {name}", settings.resolved()) as run:
        refs = model_of(run, name, chosen)
        weights = Weights(chosen.seed, {node: run.load(it) for node, it in refs.data})
        model = Uncompiled(run.load(refs.graph), run.load(refs.names), weights, run.load(refs.source))
        samples = (call_tensors(model, given_in(path), 1).supplied[0] for path in inputs or (None,))
        stored = refer(weights)
        found = [run.load(run.call(measure_ranges, refs.graph, stored, it, label=name)) for it in samples]
    by_node = {node: zip(*(it[node] for it in found), strict=True) for node in found[0]}
    return {model.names.nodes[node]: Range(*map(max, sides)) for node, sides in by_node.items()}
