"""The validation log, and its verdict in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ipubuild.engine.encoding import refer
from ipubuild.ir.graph import Names
from ipubuild.ir.model import Tolerance, error_limit
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.arrays import Array
from ipubuild.support.table import table
from ipubuild.support.text import printable

FORMAT_VERSION = 1
BACKEND = "simulator"

_COUNTS = "elements", "not_finite", "out_of_tolerance"
_COLUMNS = "output", "call", *_COUNTS, "max_error", "reference_rms", "cosine", "error_norm", "worst_row"


@dataclass
class Findings:
    backend: str = BACKEND
    measured_cycles: int | None = None
    broken_rule: str | None = None
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    clipped: dict[int, int] = field(default_factory=dict)
    overflows: dict[int, int] = field(default_factory=dict)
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
        "reference": {"kind": "onnxruntime", "model": contents.source.digest} if contents.source else {"kind": "f32"},
        "inputs": {
            "seed": contents.weights.seed,
            "supplied": {name: refer(array).digest for name, array in supplied.items()},
        },
        "tolerance": tolerance._asdict(),
        "modelled_cycles": metrics_of(contents)["cycles"]["total"],
        "measured_cycles": findings.measured_cycles,
        "broken_rule": findings.broken_rule,
        "clipped": {names[node]: count for node, count in sorted(findings.clipped.items())},
        "overflows": {names[node]: count for node, count in sorted(findings.overflows.items())},
        "checkpoints": trace,
        "outputs": findings.verdicts,
        "passed": sound and all(verdict["passed"] for verdict in findings.verdicts),
    }


def verdict_text(log: dict[str, Any]) -> str:
    rows = [[_cell(verdict[name]) for name in _COLUMNS] for verdict in log["outputs"]]
    parts = [table([name.replace("_", " ") for name in _COLUMNS], rows)] if rows else []
    if log["clipped"]:
        parts.append(table(("operator", "values that FP8 clipped"), log["clipped"].items()))
    if log["overflows"]:
        parts.append(table(("operator", "values that overflowed"), log["overflows"].items()))
    if log["checkpoints"]:
        parts.append(printable(_checkpoints_text(log["checkpoints"])))
    return "\n\n".join([*parts, printable(_verdict(log))])


def overflow_warning(overflows: Mapping[int, int], names: Names) -> str:
    """`overflows` is by node, in the order in which they happened."""
    first, *others = overflows
    elsewhere = f", and {sum(overflows[node] for node in others):,} in later operators" if others else ""
    return printable(
        f"{overflows[first]:,} values overflowed first in {names.nodes[first]}{elsewhere}, so the outputs may be "
        "wrong; validate with these inputs, and try a wider precision"
    )


def _cell(value: Any) -> Any:
    match value:
        case None:
            return "n/a"
        case float():
            return f"{value:g}"
        case {"index": index, "error_norm": error_norm}:
            return f"{_cell(error_norm)} at {index}"
    return value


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
    failure = next((output for output in log["outputs"] if not output["passed"]), None)
    ran = "simulated" if log["backend"] == BACKEND else f"outputs from {log['backend']}"
    ran += " against onnxruntime" * (log["reference"]["kind"] == "onnxruntime")
    if log["passed"]:
        return f"PASS: {ran}, every element is {element}" + (
            "" if cosine is None else f", and each item of the batch has {_item_demands(cosine)}"
        )
    if failure is None:
        return f"FAIL: {log['broken_rule'] or 'simulated, an operator went wrong'}"
    if failure["first_failure"] is None:
        item = "in call {call}, item {first_failed_item} of {output}".format(**failure)
        return f"FAIL: {ran}, {item} does not have {_item_demands(cosine)}"
    counts = "{not_finite:,} elements are not finite and {out_of_tolerance:,} are out of tolerance".format(**failure)
    first = "{output}{first_failure}".format(**failure)
    return f"FAIL: {ran}, in call {failure['call']}, {counts}; the first is {first}"


def _item_demands(cosine: float) -> str:
    return f"a cosine above {cosine:g} with an error norm within {error_limit(cosine):.2g} of the reference's norm"
