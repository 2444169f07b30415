"""Comparing a device's outputs with the reference, element by element."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.graph import Graph
from ipubuild.ir.model import Tolerance, error_limit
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
    calls = (reference(Tensors(weights, bound, call).source(graph)) for call, bound in enumerate(supplied))
    return tuple(tuple(map(np.array, outputs)) for outputs in calls)


def compare(names: Collection[str], got: Outputs, wanted: Outputs, tolerance: Tolerance) -> list[dict[str, Any]]:
    """One verdict for each output of each call."""
    return [
        {"call": call, "output": name, **judge(result, reference, tolerance)}
        for call, pairs in enumerate(zip(got, wanted, strict=True))
        for name, result, reference in zip(names, *pairs, strict=True)
    ]


def judge(got: Array, wanted: Array, tolerance: Tolerance) -> dict[str, Any]:
    """NaN would hide in any maximum, so it is counted on its own, and then no other figure is given."""
    if not got.size:
        return judge(np.zeros(1), np.zeros(1), tolerance) | {"elements": 0}
    if wanted.dtype.kind in "iu":  # An index that is nearly right is wrong.
        tolerance = Tolerance(absolute=0)
    finite = np.isfinite(got) & np.isfinite(wanted)
    got, wanted = np.where(finite, got, 0).astype(np.float64), np.where(finite, wanted, 0).astype(np.float64)
    error, wrong = np.abs(got - wanted), np.zeros(got.shape, bool)
    if tolerance.absolute is not None or tolerance.relative is not None:
        wrong = error > (tolerance.absolute or 0) + (tolerance.relative or 0) * np.abs(wanted)
    failed, items = wrong | ~finite, (len(got) if got.ndim > 1 else 1, -1)
    cosines = _cosines(got.reshape(items), wanted.reshape(items))
    error_norms = _error_norms(error.reshape(items), wanted.reshape(items))
    failed_items = np.zeros(len(cosines), bool)
    if tolerance.cosine is not None:
        failed_items = ~((cosines > tolerance.cosine) & (error_norms <= error_limit(tolerance.cosine)))
    figures = {
        "max_error": _figure(error.max()),
        "reference_rms": _figure(np.sqrt(np.mean(wanted**2))),
        "cosine": round(float(cosines.min()), 4),
        "error_norm": _figure(error_norms.max()),
        "worst_row": _worst_row(np.atleast_1d(error), np.atleast_1d(wanted)),
        "first_failed_item": int(failed_items.argmax()) if failed_items.any() else None,
    }
    return {
        "passed": not failed.any() and not failed_items.any(),
        "elements": int(got.size),
        "not_finite": int((~finite).sum()),
        "out_of_tolerance": int(wrong.sum()),
        "first_failure": _place_of_largest(failed) if failed.any() else None,
        **(figures if finite.all() else dict.fromkeys(figures)),
    }


def _cosines(got: Array, wanted: Array) -> Array:
    """Along the last axis."""
    lengths = np.linalg.norm(got, axis=-1) * np.linalg.norm(wanted, axis=-1)
    equal = (got == wanted).all(axis=-1)
    products = (got * wanted).sum(axis=-1)
    return np.asarray(np.where(lengths > 0, products / np.where(lengths > 0, lengths, 1), equal))


def _error_norms(error: Array, wanted: Array) -> Array:
    """Along the last axis, as a share of the reference's norm. Any error of a reference of zeros is infinite."""
    with np.errstate(all="ignore"):
        return np.where(error.any(axis=-1), np.linalg.norm(error, axis=-1) / np.linalg.norm(wanted, axis=-1), 0)


def _worst_row(error: Array, wanted: Array) -> dict[str, Any]:
    error_norms = _error_norms(error, wanted)
    return {"index": _place_of_largest(error_norms), "error_norm": _figure(error_norms.max())}


def _place_of_largest(values: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(values.argmax(), values.shape)]


def _figure(value: float) -> float | None:
    """Few digits, which the order of the reference's additions on another machine is unlikely to reach."""
    return float(f"{value:.2g}") if math.isfinite(value) else None  # JSON has no infinity.
