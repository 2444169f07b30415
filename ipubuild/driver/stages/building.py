"""The DVC stages that build. Each builds from the start, through the step cache, and stops after its last layer.

A stage that stops early writes a summary of the parameters and of every step's result so far. The next stage depends
on that file, and must arrive at the same summary when it passes that layer. DVC watches a file or a parameter only
for the stages that name it, so this is what proves that all stages of a chain read the same ones.
"""

import json
from collections import defaultdict
from pathlib import Path

from ipubuild.driver import checking, machine_code, packaging, pipeline, planning
from ipubuild.driver.artifacts import json_bytes, write_artifact, write_package
from ipubuild.driver.layers import Layer
from ipubuild.driver.outcome import Outcome
from ipubuild.driver.progress import figures_text, progress, step_table
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.settings.request import Request
from ipubuild.engine.encoding import digest
from ipubuild.engine.run import Run
from ipubuild.engine.step import Step
from ipubuild.kernels import catalog
from ipubuild.support.errors import InputError

_LAYERS = list(Layer)
_LAST_LAYER = {"plan": Layer.PLAN, "place": Layer.PHASES, "package": _LAYERS[-1]}
_PREVIOUS_STAGE = {"place": "plan", "package": "place"}
_LATER_SECTIONS = ("schedule", "validate")
"""The parameters on which dvc.yaml does not make the `plan` stage depend."""


def build_stage(stage: str, name: str, settings: Settings) -> None:
    folder, unchecked = project.artifacts_folder(name), [_PREVIOUS_STAGE[stage]] if stage in _PREVIOUS_STAGE else []
    with (
        Run(project.cache_folder(None), f"build {name}", settings.resolved(), project.default_jobs()) as run,
        progress(run, _LAYERS) as done,
    ):

        def watch(outcome: Outcome) -> None:
            done(outcome.layer)
            if unchecked and outcome.layer == _LAST_LAYER[unchecked[0]]:
                earlier = unchecked.pop()
                _require_summary(folder / f"{earlier}.json", _summary(run, name, settings), f"{earlier}@{name}")

        package = pipeline.build(run, Request.of(name, settings), until=_LAST_LAYER[stage], watch=watch).package
        if package:
            path = write_package(run, package, folder, name)
        else:
            write_artifact(run, folder / f"{stage}.json", json_bytes(_summary(run, name, settings)))
    print(step_table(run, _LAYERS))
    if package:
        print(f"\n{figures_text(package.metrics)}\nWrote {path}")


def unused_modules(stage: str) -> set[str]:
    """The modules of steps that the wiring imports, and that a stage stops before.

    A build can go back to an earlier layer at any time, so a stage depends on the code of all layers up to its last.
    """
    later_layers = _LAYERS[_LAYERS.index(_LAST_LAYER[stage]) + 1 :]
    modules = pipeline, planning, machine_code, packaging, checking
    steps = [value for module in modules for value in vars(module).values() if isinstance(value, Step)]
    used_files = {file for step in steps if step.layer not in later_layers for file in step.fingerprint}
    homes = {step.function.__module__ for step in steps}
    if Layer.KERNELS in later_layers:
        homes.add(catalog.__name__)
    if Layer.SCHEDULE in later_layers:
        homes.add("ipubuild.driver.illegal")
    return {module for module in homes if module.replace(".", "/") + ".py" not in used_files}


def _summary(run: Run, name: str, settings: Settings) -> dict[str, str]:
    """One digest of the parameters, and one of each layer's results."""
    parameters = {key: section for key, section in settings.resolved().items() if key not in _LATER_SECTIONS}
    parameters["models"] = parameters["models"][name]
    results: dict[str, set[str]] = defaultdict(set)
    for step in run.steps():
        results[step["layer"]].add(step["result"])
    layers = {layer: digest(json_bytes(sorted(found))) for layer, found in results.items()}
    return {"parameters": digest(json_bytes(parameters)), **layers}


def _require_summary(path: Path, summary: dict[str, str], writer: str) -> None:
    remedy = f"run `dvc repro --force {writer}`, then `dvc repro`"
    try:
        recorded = dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise InputError(f"{path} is missing or damaged; {remedy}") from None
    for part, found in summary.items():
        if recorded.get(part) != found:
            causes = {"parameters": "other parameters", "graph": "another model"}
            cause = causes.get(part, f"other results of the {part} layer")
            raise InputError(f"{path} was made from {cause} than this stage reads; {remedy}")
