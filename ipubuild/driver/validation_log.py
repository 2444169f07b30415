"""The validation log, and the warning that stands for it when a package is only run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ipubuild.engine.encoding import refer
from ipubuild.ir.graph import Names
from ipubuild.ir.model import Tolerance
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.arrays import Array
from ipubuild.support.text import printable

FORMAT_VERSION = 1
BACKEND = "simulator"
EMULATOR = "emulator"


@dataclass
class Findings:
    backend: str = BACKEND
    measured_cycles: int | None = None
    runner: str | None = None
    """The command that ran the package, with `--on device`."""
    stand_in_amp_flags: bool = False
    emulated_cycles: int | None = None
    emulated_phases: list[dict[str, Any]] = field(default_factory=list)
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
    runner = {"runner": findings.runner, "stand_in_amp_flags": findings.stand_in_amp_flags} if findings.runner else {}
    emulated = {"emulated_cycles": findings.emulated_cycles, "emulated_phases": findings.emulated_phases}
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
        **runner,
        **(emulated if findings.backend == EMULATOR else {}),
        "broken_rule": findings.broken_rule,
        "clipped": {names[node]: count for node, count in sorted(findings.clipped.items())},
        "overflows": {names[node]: count for node, count in sorted(findings.overflows.items())},
        "checkpoints": trace,
        "outputs": findings.verdicts,
        "passed": sound and all(verdict["passed"] for verdict in findings.verdicts),
    }


def overflow_warning(overflows: Mapping[int, int], names: Names) -> str:
    """`overflows` is by node, in the order in which they happened."""
    first, *others = overflows
    elsewhere = f", and {sum(overflows[node] for node in others):,} in later operators" if others else ""
    return printable(
        f"{overflows[first]:,} values overflowed first in {names.nodes[first]}{elsewhere}, so the outputs may be "
        "wrong; validate with these inputs, and try a wider precision"
    )
