"""Every kernel call, copy and fill of a package, as CSV."""

import csv
import io

from ipubuild.package.contents import CodeStep
from ipubuild.target.kernels import Variant

COLUMNS = ("phase", "iterations", "tile", "kernel", "precision", "shape", "cycles")


def calls_csv(steps: tuple[CodeStep, ...]) -> bytes:
    """Compute phase `n` comes before exchange `n`. Phases that only the first call runs have 0 iterations."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for phase, code_step in enumerate(steps):
        for calls in (batch.calls for batch in code_step.batches):
            name, precision = calls.variant.name, _precision(calls.variant)
            shape = " ".join(f"{letter}={{}}" for letter in calls.variant.kernel.shape_names)
            rows = zip(calls.tile.tolist(), calls.arguments.tolist(), calls.cycles.tolist(), strict=True)
            writer.writerows(
                (phase, code_step.cadence.per_call, tile, name, precision, shape.format(*arguments), cycles)
                for tile, arguments, cycles in rows
            )
    return text.getvalue().encode()


def _precision(variant: Variant) -> str:
    return " to ".join(it.upper() for it in dict.fromkeys((variant.precision, variant.result)))
