"""A validation log's verdict in words."""

from typing import Any

from ipubuild.driver.validation_log import BACKEND, EMULATOR
from ipubuild.ir.model import Tolerance, error_limit
from ipubuild.support.table import table
from ipubuild.support.text import printable, printable_lines

_COUNTS = "elements", "not_finite", "out_of_tolerance"
_COLUMNS = "output", "call", *_COUNTS, "max_error", "reference_rms", "cosine", "error_norm", "worst_row"


def verdict_text(log: dict[str, Any]) -> str:
    rows = [[_cell(verdict[name]) for name in _COLUMNS] for verdict in log["outputs"]]
    parts = [table([name.replace("_", " ") for name in _COLUMNS], rows)] if rows else []
    if tied := dict.fromkeys(verdict["output"] for verdict in log["outputs"] if verdict.get("near_ties")):
        parts.append(printable(f"{', '.join(tied)}: this differs only where the chip's rounding decided a near tie"))
    if log["clipped"]:
        parts.append(table(("operator", "values that FP8 clipped"), log["clipped"].items()))
    if log["overflows"]:
        parts.append(table(("operator", "values that overflowed"), log["overflows"].items()))
    if log["checkpoints"]:
        parts.append(printable(_checkpoints_text(log["checkpoints"])))
    if log.get("runner") and log["measured_cycles"] is not None:
        parts.append("Cycles: {measured_cycles:,} by the runner's samples, {modelled_cycles:,} modelled".format(**log))
    if log.get("emulated_cycles"):
        parts.append("Cycles: {emulated_cycles:,} emulated, {modelled_cycles:,} modelled".format(**log))
    # A runner's failure quotes its last lines.
    return "\n\n".join([*parts, (printable_lines if log["broken_rule"] else printable)(_verdict(log))])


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


def tolerance_text(tolerance: Tolerance) -> str:
    """What a pass means."""
    absolute, relative, cosine = tolerance
    text = "every element is finite"
    if (absolute, relative) != (None, None):
        text += f" and within {absolute or 0:g} + {relative or 0:g} x abs(reference)"
    return text if cosine is None else f"{text}, and each item of the batch has {_item_demands(cosine)}"


def _verdict(log: dict[str, Any]) -> str:
    tolerance, cosine = Tolerance(**log["tolerance"]), log["tolerance"]["cosine"]
    failure = next((output for output in log["outputs"] if not output["passed"]), None)
    ran = {BACKEND: "simulated", EMULATOR: "emulated"}.get(log["backend"], f"outputs from {log['backend']}")
    if runner := log.get("runner"):
        ran = f"run by `{runner}`" + " with stand-in AMP flags" * log["stand_in_amp_flags"]
    ran += " against onnxruntime" * (log["reference"]["kind"] == "onnxruntime")
    if log["passed"]:
        return f"PASS: {ran}, {tolerance_text(tolerance)}"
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
