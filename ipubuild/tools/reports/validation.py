"""The validation log, and its verdict in words."""

from dataclasses import dataclass, field
from typing import Any

from ipubuild.engine.encoding import refer
from ipubuild.ir.model import Tolerance
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.arrays import Array
from ipubuild.support.table import table
from ipubuild.support.text import printable

FORMAT_VERSION = 1
BACKEND = "simulator"


@dataclass
class Findings:
    backend: str = BACKEND
    measured_cycles: int | None = None
    broken_rule: str | None = None
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    clipped: dict[int, int] = field(default_factory=dict)
    checkpoints: dict[str, Any] | None = None


def validation_log(
    contents: Contents, digest: str, supplied: dict[str, Array], tolerance: Tolerance, findings: Findings
) -> dict[str, Any]:
    names, trace = contents.names.nodes, findings.checkpoints
    if trace and (wrong := trace["first_wrong"]):
        trace = trace | {"first_wrong": {"operator": names[wrong.pop("node")], **wrong}}
    sound = not findings.broken_rule and not (trace and trace["first_wrong"])
    return {
        "format": FORMAT_VERSION,
        "package": digest,
        "backend": findings.backend,
        "reference": {"kind": "onnxruntime", "model": contents.front.source} if contents.front else {"kind": "f32"},
        "inputs": {
            "seed": contents.weights.seed,
            "supplied": {name: refer(it).digest for name, it in supplied.items()},
        },
        "tolerance": tolerance._asdict(),
        "modelled_cycles": metrics_of(contents)["cycles"]["total"],
        "measured_cycles": findings.measured_cycles,
        "broken_rule": findings.broken_rule,
        "clipped": {names[node]: count for node, count in sorted(findings.clipped.items())},
        "checkpoints": trace,
        "outputs": findings.verdicts,
        "passed": sound and all(it["passed"] for it in findings.verdicts),
    }


def verdict_text(log: dict[str, Any]) -> str:
    columns = "output", "call", "elements", "not_finite", "out_of_tolerance", "max_error", "reference_rms", "cosine"
    rows = [
        [
            f"{it[name]:g}" if isinstance(it[name], float) else "n/a" if it[name] is None else it[name]
            for name in columns
        ]
        for it in log["outputs"]
    ]
    parts = [table([name.replace("_", " ") for name in columns], rows)] if rows else []
    if log["clipped"]:
        parts.append(table(("operator", "values that FP8 clipped"), log["clipped"].items()))
    if log["checkpoints"]:
        parts.append(printable(_checkpoints_text(log["checkpoints"])))
    return "\n\n".join([*parts, printable(_verdict(log))])


def _checkpoints_text(trace: dict[str, Any]) -> str:
    if not trace["first_wrong"]:
        return f"Checkpoints: all {trace['compared']} results follow from their operands"
    return (
        "Checkpoints: {operator} is the first to go wrong, in iteration {iteration} on tile {tile}: element {element} "
        "is {got} and should be {wanted} ({wrong_elements:,} elements are wrong)".format(**trace["first_wrong"])
    )


def _verdict(log: dict[str, Any]) -> str:
    absolute, relative, cosine = (log["tolerance"][name] for name in Tolerance._fields)
    demands = ["finite"] + [f"within {absolute or 0:g} + {relative or 0:g} x abs(reference)"] * (
        (absolute, relative) != (None, None)
    )
    element = " and ".join(demands)
    failure = next((it for it in log["outputs"] if not it["passed"]), None)
    ran = "simulated" if log["backend"] == BACKEND else f"outputs from {log['backend']}"
    ran += " against onnxruntime" * (log["reference"]["kind"] == "onnxruntime")
    if log["passed"]:
        return f"PASS: {ran}, every element is {element}" + (
            "" if cosine is None else f", and the cosine is above {cosine:g}"
        )
    if failure is None:
        return f"FAIL: {log['broken_rule'] or 'simulated, an operator went wrong'}"
    if failure["first_failure"] is None:
        return f"FAIL: {ran}, the cosine of {failure['output']} in call {failure['call']} is not above {cosine:g}"
    counts = "{not_finite:,} elements are not finite and {out_of_tolerance:,} are out of tolerance".format(**failure)
    first = "{output}{first_failure}".format(**failure)
    return f"FAIL: {ran}, in call {failure['call']}, {counts}; the first is {first}"
