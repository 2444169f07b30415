"""Building what was measured, for its modelled cycles."""

import sys
from pathlib import Path

from ipubuild.driver import pipeline
from ipubuild.driver.catalog import model_of
from ipubuild.driver.settings.params import Override, load_settings, parse_overrides
from ipubuild.driver.settings.request import Request
from ipubuild.driver.site import Site
from ipubuild.engine.store.objects import Store
from ipubuild.ir.graph import Op
from ipubuild.support.errors import InputError
from ipubuild.support.text import printable
from ipubuild.support.wording import suggestion
from ipubuild.tools.hardware.forcing import forced_settings
from ipubuild.tools.hardware.measurement import Measurement, kept
from ipubuild.tools.reports.hardware import Modelled


def measurements_of(folder: Path, model: str | None) -> dict[str, Measurement]:
    """By file: those of one model, or of all."""
    if not (everything := kept(folder)):
        raise InputError(f"{folder}: there is no measurement; add some with `ipubuild hardware import FILE`")
    chosen = {file: measurement for file, measurement in everything.items() if model in (None, measurement.model)}
    if not chosen:
        models = sorted({measurement.model for measurement in everything.values()})
        raise InputError(f"{folder}: there is no measurement of {model}; {suggestion(model, models)}")
    return chosen


def model_all(
    site: Site, measurements: dict[str, Measurement], overrides: list[Override]
) -> list[tuple[str, Measurement, Modelled]]:
    results = []
    for number, (file, measurement) in enumerate(measurements.items(), 1):
        built = _build(site, measurement, overrides)
        results.append((file, measurement, built))
        if built.modelled_cycles:
            line = f"{number}/{len(measurements)} {file}: {built.modelled_cycles:,} modelled cycles"
            print(printable(line), file=sys.stderr)
    return results


def tuning(assignments: list[str]) -> list[Override]:
    """How to build may be changed, but not what was measured."""
    overrides = parse_overrides(assignments)
    load_settings(None, overrides)
    for (section, *_), _, place in overrides:
        if section not in ("search", "schedule"):
            raise InputError(f"{place}: a measurement fixes its model and plan; set only `search` and `schedule` keys")
    return overrides


def _build(site: Site, measurement: Measurement, overrides: list[Override]) -> Modelled:
    Store(site.cache)  # An unusable cache is no fault of any one measurement.
    try:
        settings = forced_settings(measurement).overridden(overrides)
        with site.run(f"hardware report {measurement.model}", settings.resolved()) as run:
            model = model_of(run, measurement.model, settings.model(measurement.model))
            package = pipeline.build(run, Request.of(measurement.model, settings), model).package
            graph, names = run.load(model.graph), run.load(model.names)
    except InputError as error:
        return Modelled(reason=str(error))
    assert package
    gridded = (
        names.nodes[index]
        for index in graph.needed_for(graph.outputs)
        if graph.nodes[index].op in (Op.GEMM, Op.ATTENTION)
    )
    searched = tuple(name for name in gridded if name not in settings.params.diagnostics.gemm)
    return Modelled(package.metrics["cycles"]["total"], package.digest, searched)
