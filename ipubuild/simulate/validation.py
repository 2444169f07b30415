"""Comparing a device's outputs with the reference, element by element."""

from typing import Any, NamedTuple

import numpy as np

from ipubuild.arrays import Array
from ipubuild.engine.step import step
from ipubuild.graph.nodes import Graph, Names, Op
from ipubuild.graph.reference import Reference
from ipubuild.package.contents import Weights
from ipubuild.simulate.tensors import Tensors


class Tolerance(NamedTuple):
    """An element may be off by `absolute + relative x abs(reference)`."""

    absolute: float
    relative: float


@step(layer="validate")
def compare(
    graph: Graph,
    names: Names,
    weights: Weights,
    supplied: dict[int, Array],
    calls: tuple[tuple[Array, ...], ...],
    tolerance: Tolerance,
) -> tuple[dict[str, Any], ...]:
    """One verdict for each output of each call."""

    def values(op: Op, source: Any) -> dict[int, Array]:
        return {index: source(index, node.type.shape) for index, node in enumerate(graph.nodes) if node.op is op}

    reference, constants = Reference(graph), values(Op.WEIGHT, Tensors(weights, supplied).weight)
    verdicts = []
    for call, outputs in enumerate(calls):
        expected = reference(constants | values(Op.INPUT, Tensors(weights, supplied, call).input))
        for name, got, wanted in zip(names.outputs, outputs, expected, strict=True):
            verdicts.append({"call": call, "output": name, **judge(got, wanted, tolerance)})
    return tuple(verdicts)


def judge(got: Array, wanted: Array, tolerance: Tolerance) -> dict[str, Any]:
    """NaN fails every comparison without showing in any maximum, so it is counted on its own."""
    finite = np.isfinite(got) & np.isfinite(wanted)
    got, wanted = np.where(finite, got, 0).astype(np.float64), np.where(finite, wanted, 0).astype(np.float64)
    error = np.abs(got - wanted)
    wrong = error > tolerance.absolute + tolerance.relative * np.abs(wanted)
    failed = wrong | ~finite
    return {
        "passed": not failed.any(),
        "elements": int(got.size),
        "not_finite": int((~finite).sum()),
        "out_of_tolerance": int(wrong.sum()),
        "first_failure": [int(it) for it in np.unravel_index(failed.argmax(), got.shape)] if failed.any() else None,
        "max_error": _rounded(error.max()),
        "reference_rms": _rounded(np.sqrt(np.mean(wanted**2))),
    }


def _rounded(value: float) -> float:
    """Two digits, which the reference's order of additions on one machine or another is unlikely to reach."""
    return float(f"{value:.2g}")
