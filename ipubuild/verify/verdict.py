"""Comparing a device's outputs with the reference, element by element."""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.graph import Graph, Names
from ipubuild.ir.model import Tolerance
from ipubuild.ir.package.contents import Weights
from ipubuild.support.arrays import Array
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.tensors import Tensors

Outputs = tuple[tuple[Array, ...], ...]
"""By call."""


@step(layer="validate")
def expect(graph: Graph, weights: Weights, supplied: tuple[dict[int, Array], ...]) -> Outputs:
    """What some calls in a row should give. No compiler change makes this run again."""
    reference = Reference(graph)
    calls = (reference(Tensors(weights, it, call).source(graph)) for call, it in enumerate(supplied))
    return tuple(tuple(map(np.array, outputs)) for outputs in calls)


def compare(names: Names, got: Outputs, wanted: Outputs, tolerance: Tolerance) -> list[dict[str, Any]]:
    """One verdict for each output of each call."""
    return [
        {"call": call, "output": name, **judge(result, reference, tolerance)}
        for call, pairs in enumerate(zip(got, wanted, strict=True))
        for name, result, reference in zip(names.outputs, *pairs, strict=True)
    ]


def judge(got: Array, wanted: Array, tolerance: Tolerance) -> dict[str, Any]:
    """NaN would hide in any maximum, so it is counted on its own, and then no other figure is given."""
    finite = np.isfinite(got) & np.isfinite(wanted)
    got, wanted = np.where(finite, got, 0).astype(np.float64), np.where(finite, wanted, 0).astype(np.float64)
    error, wrong = np.abs(got - wanted), np.zeros(got.shape, bool)
    if tolerance.absolute is not None or tolerance.relative is not None:
        wrong = error > (tolerance.absolute or 0) + (tolerance.relative or 0) * np.abs(wanted)
    failed, cosine = wrong | ~finite, _least_cosine(got, wanted)
    # Few digits, which the order of the reference's additions on another machine is unlikely to reach.
    figures = {
        "max_error": float(f"{error.max():.2g}"),
        "reference_rms": float(f"{np.sqrt(np.mean(wanted**2)):.2g}"),
        "cosine": round(cosine, 4),
    }
    return {
        "passed": not failed.any() and (tolerance.cosine is None or cosine > tolerance.cosine),
        "elements": int(got.size),
        "not_finite": int((~finite).sum()),
        "out_of_tolerance": int(wrong.sum()),
        "first_failure": [int(it) for it in np.unravel_index(failed.argmax(), got.shape)] if failed.any() else None,
        **(figures if finite.all() else dict.fromkeys(figures)),
    }


def _least_cosine(got: Array, wanted: Array) -> float:
    """Over the first axis, which is the batch."""
    got, wanted = (np.atleast_2d(it).reshape(len(np.atleast_2d(it)), -1) for it in (got, wanted))
    lengths = np.linalg.norm(got, axis=1) * np.linalg.norm(wanted, axis=1)
    equal = (got == wanted).all(axis=1)
    return float(np.where(lengths > 0, (got * wanted).sum(axis=1) / np.where(lengths > 0, lengths, 1), equal).min())
