"""Calibrating a model: running its F32 reference on the samples, and joining what they show."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ipubuild.driver.catalog import model_of
from ipubuild.driver.files import given_in
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.settings.project import cache_folder
from ipubuild.driver.settings.schema import ModelSettings
from ipubuild.engine.encoding import refer
from ipubuild.engine.run import Run
from ipubuild.engine.step import Step
from ipubuild.ir.package.contents import Weights
from ipubuild.tools.calibration import Range, measure_ranges
from ipubuild.tools.rounding import find_wide_tensors
from ipubuild.verify.simulate.call_tensors import Uncompiled, call_tensors


class Calibration(NamedTuple):
    wide: dict[str, str]
    """The tensors that need F32, each with the reason."""
    kept: dict[str, str]
    """The user's own precisions for other tensors, which the printed parameters keep."""
    ranges: dict[str, Range]
    scales: dict[str, int]


def calibrated(
    name: str, settings: Settings, inputs: Sequence[Path], margin: int, cache: Path | None, *, with_scales: bool
) -> Calibration:
    """Only an imported model can have single tensors in F32."""
    given, wide, ranges = settings.model(name), dict[str, str](), dict[str, Range]()
    with Run(cache_folder(cache), f"calibrate {name}", settings.resolved()) as run:
        if given.kind == "onnx":
            wide = {tensor: "as given" for tensor, precision in given.precisions.items() if precision == "f32"}
            for reasons in _measured(run, name, _in("f32", given, wide), inputs, find_wide_tensors, margin):
                wide |= {tensor: reason for tensor, reason in reasons.items() if tensor not in wide}
        if with_scales:  # Measured in F16, so that no present scale clips the values.
            found = _measured(run, name, _in("f16", given, wide), inputs, measure_ranges)
            ranges = {gemm: Range(*map(max, zip(*(own[gemm] for own in found), strict=True))) for gemm in found[0]}
    kept = {tensor: str(precision) for tensor, precision in given.precisions.items() if tensor not in wide}
    scales = {gemm: extent.scale_with(margin, gemm) for gemm, extent in ranges.items()}
    return Calibration(wide, kept, ranges, scales)


def _in(precision: str, model: ModelSettings, wide: dict[str, str]) -> ModelSettings:
    return model.model_copy(update={"precision": precision, "precisions": dict.fromkeys(wide, "f32")})


def _measured(
    run: Run, name: str, chosen: ModelSettings, inputs: Sequence[Path], measure: Step[..., dict[int, Any]], *more: int
) -> list[dict[str, Any]]:
    """What a step finds in each sample, by the nodes' names."""
    refs = model_of(run, name, chosen)
    weights = Weights(chosen.seed, {node: run.load(data) for node, data in refs.data})
    model, stored = (
        Uncompiled(run.load(refs.graph), run.load(refs.names), weights, run.load(refs.source)),
        refer(weights),
    )
    samples = (call_tensors(model, given_in(path), 1).supplied[0] for path in inputs or (None,))
    found = [run.load(run.call(measure, refs.graph, stored, sample, *more, label=name)) for sample in samples]
    return [{model.names.nodes[node]: value for node, value in by_node.items()} for by_node in found]
