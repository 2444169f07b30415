"""From `LAYER[/LABEL]` to a report: which steps are meant, and which view shows each."""

import dataclasses
import difflib
import importlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipubuild.driver.layers import VALIDATION_LAYERS, Layer
from ipubuild.engine.encoding import digest
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.report import Facts, Report, Table

_HOMES = {
    "graphs": (Layer.GRAPH,),
    "plans": (Layer.PLAN,),
    "programs": (Layer.EXPAND, Layer.TRANSFERS, Layer.LINK, Layer.SCORE),
    "machine_code": (Layer.KERNELS, Layer.PLACE, Layer.CODEGEN),
    "exchanges": (Layer.PHASES, Layer.SCHEDULE, Layer.ENCODE),
}
"""Modules of this folder. Each has `VIEWS`, by the name of a step's function, or else by `any LAYER`."""
_SHORT_DIGEST = 8
_SHORT_TEXT = 200


def layers_report(build: PastBuild) -> Report:
    if not build.steps:
        raise InputError(f"run {build.run.id} ({build.run.command}) has no results; choose another from `ipubuild log`")
    rows = []
    for layer in dict.fromkeys([*Layer, *(done.layer for done in build.steps)]):
        if steps := _steps_of(build, layer):
            together = digest("".join(done.result.digest for done in steps).encode())
            rows.append({"layer": str(layer), "steps": len(steps), "digest": together[:_SHORT_DIGEST]})
    return [Table.of("Layers", rows)]


def layer_report(build: PastBuild, address: str) -> Report:
    layer, _, label = address.partition("/")
    steps = _steps_of(build, layer)
    unfinished = [
        {"label": event["label"], "outcome": event.get("error", "in flight")}
        for event in (*build.run.of_kind("failed"), *build.run.in_flight)
        if event["layer"] == layer and "within" not in event
    ]
    if not (steps or unfinished):
        raise _no_layer(build, layer)
    if not label:
        return [*_lines(build, steps), *_overview(build, layer, steps), Table.of("Steps with no result", unfinished)]
    operators: dict[str, int] = _module("reasons").operator_labels(build) if layer == Layer.PLAN else {}
    label = find_label(build, layer, label, [*(done.label for done in steps), *operators, *_labels(unfinished)])
    if label in operators:
        return list(_module("reasons").why_this_plan(build, operators[label]))
    report = [Table.of("Steps with no result", [step for step in unfinished if step["label"] == label])]
    for done in (done for done in steps if done.label == label):
        report += [*_lines(build, [done]), *_view(build, done).tables(build, done)]
    return report


def find_label(build: PastBuild, layer: str, label: str, known: list[str]) -> str:
    """A label may leave out the model's name."""
    for spelling in (label, f"{build.model}/{label}"):
        if spelling in known:
            return spelling
    whole = label if label.partition("/")[0] == build.model else f"{build.model}/{label}"
    near = ", ".join(difflib.get_close_matches(whole, dict.fromkeys(known), n=5, cutoff=0)) or "none"
    raise InputError(
        f"run {build.run.id} has no {layer} step {label!r}; the nearest are {near}, and "
        f"`ipubuild show {build.run.id} {layer}` lists all"
    )


def _labels(rows: list[Facts]) -> list[str]:
    return [row["label"] for row in rows]


def _steps_of(build: PastBuild, layer: str) -> list[Done]:
    """In an order that does not depend on which thread finished first."""

    def natural(done: Done) -> list[Any]:
        return [int(part) if number % 2 else part for number, part in enumerate(re.split("([0-9]+)", done.label))]

    distinct = {(done.label, done.result): done for done in build.steps if done.layer == layer}
    return sorted(distinct.values(), key=lambda done: (natural(done), done.result.digest))


def _no_layer(build: PastBuild, layer: str) -> InputError:
    if layer not in (*Layer, *VALIDATION_LAYERS):
        return InputError(f"there is no layer {layer!r}; {suggestion(layer, Layer)}")
    having = (past.id for past in build.history.before(build.run) if any(step["layer"] == layer for step in past.steps))
    other = next(having, None)
    remedy = f"the latest before it that has is {other}" if other else "choose another from `ipubuild log`"
    return InputError(f"run {build.run.id} ({build.run.command}) has no {layer} step; {remedy}")


def _lines(build: PastBuild, steps: list[Done]) -> Report:
    """A table for each of the layer's functions. The digest shows a change that no other column does."""
    rows: dict[str, list[Facts]] = {}
    for done in steps:
        facts = {"label": done.label, **_view(build, done).summary(build, done)}
        title = f"{done.layer}: {build.function(done)}"
        rows.setdefault(title, []).append(facts | {"digest": done.result.digest[:_SHORT_DIGEST]})
    return [Table.of(title, own) for title, own in rows.items()]


def _overview(build: PastBuild, layer: str, steps: list[Done]) -> Report:
    if layer == Layer.PLAN:
        return list(_module("reasons").chosen_plans(build))
    return list(_module("exchanges").furthest_above_bound(build, steps)) if layer == Layer.SCHEDULE else []


def _module(name: str) -> Any:
    """Each is imported only when it is needed, which keeps the command quick."""
    return importlib.import_module(f"{__package__}.{name}")


def _view(build: PastBuild, done: Done) -> View:
    homes = (_module(name).VIEWS for name, layers in _HOMES.items() if done.layer in layers)
    views: dict[str, View] = next(homes, {})
    return views.get(build.function(done)) or views.get(f"any {done.layer}") or View(lambda *_: {}, _any_result)


def _any_result(build: PastBuild, done: Done) -> Report:
    """For a step that has no view of its own."""
    fields = [{"field": path, "value": text} for path, text in _fields("result", build.load(done.result))]
    return [Table.of("Fields", fields)._replace(long=True)]


def _fields(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple | list):
        value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _fields(f"{path}.{name}", part)
    elif isinstance(value, np.ndarray):
        yield path, f"{value.dtype}{list(value.shape)} {value.ravel()[:8].tolist()}" + " ..." * (value.size > 8)
    else:
        yield path, str(value)[:_SHORT_TEXT]
