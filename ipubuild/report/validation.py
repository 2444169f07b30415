"""The validation log, and its verdict in words."""

from typing import Any

from ipubuild.arrays import Array
from ipubuild.engine.encoding import refer
from ipubuild.package.contents import Contents
from ipubuild.package.metrics import metrics_of
from ipubuild.report.table import table

FORMAT_VERSION = 1
BACKEND = "simulator"


def validation_log(
    contents: Contents,
    digest: str,
    supplied: dict[int, Array],
    tolerance: tuple[float, float],
    verdicts: tuple[dict[str, Any], ...],
    broken_rule: str | None,
) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "package": digest,
        "backend": BACKEND,
        "inputs": {
            "seed": contents.weights.seed,
            "supplied": {contents.names.nodes[node]: refer(values).digest for node, values in supplied.items()},
        },
        "tolerance": dict(zip(("absolute", "relative"), tolerance, strict=True)),
        "modelled_cycles": metrics_of(contents)["cycles"]["total"],
        "broken_rule": broken_rule,
        "outputs": list(verdicts),
        "passed": not broken_rule and all(it["passed"] for it in verdicts),
    }


def verdict_text(log: dict[str, Any]) -> str:
    lines = []
    if log["outputs"]:
        header = "output", "call", "elements", "not finite", "out of tolerance", "max error", "reference rms"
        rows = [
            (
                it["output"],
                it["call"],
                it["elements"],
                it["not_finite"],
                it["out_of_tolerance"],
                f"{it['max_error']:g}",
                f"{it['reference_rms']:g}",
            )
            for it in log["outputs"]
        ]
        lines += [table(header, rows), ""]
    tolerance = "{absolute:g} + {relative:g} x abs(reference)".format(**log["tolerance"])
    failure = next((it for it in log["outputs"] if not it["passed"]), None)
    if log["broken_rule"]:
        lines.append(f"FAIL: {log['broken_rule']}")
    elif failure:
        element = "{output}{first_failure} of call {call}".format(**failure)
        lines.append(f"FAIL: simulated, {element} is the first element that is not within {tolerance}")
    else:
        lines.append(f"PASS: simulated, every element is finite and within {tolerance}")
    return "\n".join(lines)
