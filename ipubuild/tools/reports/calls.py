"""Every kernel call, copy and fill of a package, as CSV."""

import csv
import functools
import io

from ipubuild.ir.kernels import Variant
from ipubuild.ir.package.contents import CodeStep
from ipubuild.ir.score import CallCycles

COLUMNS = ("phase", "iterations", "tile", "kernel", "precision", "shape", "cycles")


def calls_csv(steps: tuple[CodeStep, ...], call_cycles: CallCycles) -> bytes:
    """Compute phase `n` comes before exchange `n`. Phases that only the first call runs have 0 iterations."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for phase, code_step in enumerate(steps):
        for batch, batch_cycles in zip(code_step.batches, call_cycles[phase], strict=True):
            calls = batch.calls
            name, precision = calls.variant.label, _precision(calls.variant)
            rows = zip(calls.tile.tolist(), calls.arguments.tolist(), batch_cycles.tolist(), strict=True)
            writer.writerows(
                (
                    phase,
                    code_step.loop_context.per_call,
                    tile,
                    name,
                    precision,
                    shape_text(calls.variant, *arguments),
                    cycles,
                )
                for tile, arguments, cycles in rows
            )
    return text.getvalue().encode()


@functools.lru_cache(maxsize=4096)
def shape_text(variant: Variant, *arguments: int) -> str:
    shape = " ".join(f"{name}={value}" for name, value in zip(variant.kernel.shape_names, arguments, strict=False))
    if variant.name == "attention_merge":
        *_, first, last = arguments
        return f"{shape} block={('middle', 'last', 'first', 'only')[2 * first + last]}"
    return shape


def _precision(variant: Variant) -> str:
    """A GEMM is known by its operands alone."""
    precisions = (variant.precision,) if variant.name.startswith("gemm") else (variant.precision, variant.result)
    return " to ".join(precision.upper() for precision in dict.fromkeys(precisions))
