"""What `ipubuild log --diff` shows: how two runs differ in parameters, code and outputs."""

from pathlib import PurePath
from typing import Any

from ipubuild.engine.code.fingerprint import Fingerprint
from ipubuild.engine.history.changes import Change, changes
from ipubuild.engine.history.runs import History, PastRun


def difference(history: History, old: PastRun, new: PastRun) -> dict[str, Any]:
    """Code and outputs are compared over the layers that both runs reached."""
    before, after = _results(old), _results(new)
    common = [layer for layer in after if layer in before]
    differing = [layer for layer in common if before[layer] != after[layer]]
    code = changes(_code(history, old, common), _code(history, new, common))
    return {
        "runs": [old.id, new.id],
        "parameters": [change._asdict() for change in changes(old.parameters or {}, new.parameters or {})],
        "code": [change._asdict() for change in code],
        "first_differing_layer": differing[0] if differing else None,
        "differing_layers": differing,
        "layers_of_one_run": [layer for layer in before | after if layer not in common],
        "artifacts": [change.name for change in changes(_artifacts(old), _artifacts(new)) if change.old and change.new],
    }


def difference_text(found: dict[str, Any]) -> str:
    lines = ["From {} to {}".format(*found["runs"])]
    for topic in ("parameters", "code"):
        lines.append(f"{topic.capitalize()}:{'' if found[topic] else ' the same'}")
        lines += [f"  {Change(**change)}" for change in found[topic]]
    first, *later = found["differing_layers"] or [None]
    lines.append(f"First layer whose output differs: {first or 'none'}")
    rest = {
        "Later layers that differ": later,
        "Layers that only one run has": found["layers_of_one_run"],
        "Artifacts that differ": found["artifacts"],
    }
    return "\n".join(lines + [f"{title}: {', '.join(names)}" for title, names in rest.items() if names])


def _results(run: PastRun) -> dict[str, set[str]]:
    """By layer, in the order in which the run reached them."""
    results: dict[str, set[str]] = {}
    for event in run.steps:
        results.setdefault(event["layer"], set()).add(event["result"])
    return results


def _code(history: History, run: PastRun, layers: list[str]) -> Fingerprint:
    records = filter(None, (history.record(event["record"]) for event in run.steps if event["layer"] in layers))
    return {
        name: digest
        for record in {record.code: record for record in records}.values()
        for name, digest in history.code(record).items()
    }


def _artifacts(run: PastRun) -> dict[str, str]:
    return {PurePath(event["path"]).name: event["object"] for event in run.of_kind("artifact")}
