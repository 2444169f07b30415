"""The edits that `bench build` times. Each kind has several, since one may leave a small model's package the same."""

import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ipubuild.driver.settings.schema import ModelSettings
from ipubuild.engine.code.sources import PACKAGE
from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import KernelFamily
from ipubuild.ir.package.contents import Contents
from ipubuild.support.errors import CheckError

_END = r"\Z"
_LATER_STARTS = """

_unedited = schedule.function


@step(layer="schedule")
def schedule(problem, effort):
    found = _unedited(problem, effort)
    return replace(found, start_event=found.start_event + {events}, horizon=found.horizon + {events})
"""
_HIGHER_PRICE = """

def cycles(target, variant, *arguments, unedited=cycles):
    return unedited(target, variant, *arguments) + 6 * (variant.name == {kernel!r})


def call_cycles(target, calls, unedited=call_cycles):
    return unedited(target, calls) + 6 * (calls.variant.name == {kernel!r})
"""


class Edit(NamedTuple):
    """A change to one of the compiler's files, or to a parameter."""

    file: str = ""
    pattern: str = _END
    replacement: str = ""
    assignment: str = ""

    @property
    def options(self) -> tuple[str, ...]:
        return ("--set", self.assignment) if self.assignment else ()

    def apply(self, checkout: Path) -> None:
        if self.file:
            path = checkout / PACKAGE / self.file
            text, count = re.subn(self.pattern, self.replacement, path.read_text(), count=1)
            if not count:
                raise CheckError(f"{self.file} has nothing like `{self.pattern}` to edit; mend tools/bench/edits.py")
            path.write_text(text)


def scheduler_edits(events: int) -> list[Edit]:
    file = "backend/schedule/scheduler.py"
    return [
        Edit(file, r"(?m)^SLACK_EVENTS = .*", rf"\g<0> + {events}"),
        Edit(file, _END, _LATER_STARTS.format(events=events)),
    ]


def dispatch_edits() -> list[Edit]:
    """The time makes the code new, so that numba must compile it."""
    weight = r"policy\.far_load \*"
    return [
        Edit("backend/schedule/dispatch.py", weight, rf"({factor} + 0 * {time.time_ns()}) * \g<0>")
        for factor in (4, -100)
    ]


def forced_plans(package: Contents) -> Iterator[Edit]:
    """Other grids for the GEMM with the largest result."""
    nodes = package.graph.nodes
    gemms = [note for note in package.notes.operators if nodes[note.node].op == Op.GEMM and note.decisions]
    for note in sorted(gemms, key=lambda note: -math.prod(nodes[note.node].type.shape))[:1]:
        decisions = dict(note.decisions)
        m, n, k = map(int, str(decisions["grid"]).split("x"))
        swapped = "swapped " * (decisions["orientation"] == "swapped")
        for grid in ((m * 3 // 2, n * 2 // 3, k), (m, n // 2, k), (m // 2, n, k), (m, n, k // 2), (1, 1, 1)):
            if all(grid):
                plan = swapped + "x".join(map(str, grid))
                yield Edit(assignment=f"diagnostics.gemm.{package.names.nodes[note.node]}={plan}")


def layer_counts(name: str, model: ModelSettings) -> list[Edit]:
    """One layer fewer, or one more if there is only one."""
    counts = {key: getattr(model, key) for key in ("layers", "blocks") if hasattr(model, key)}
    return [Edit(assignment=f"models.{name}.{key}={count - 1 or 2}") for key, count in counts.items()]


def price_edits(package: Contents) -> list[Edit]:
    """For each kernel that the package calls and that is no GEMM; copies last."""
    variants = [batch.calls.variant for code_step in package.calls for batch in code_step.batches]
    variants.sort(key=lambda variant: variant.kernel.family is KernelFamily.MOVING)
    kernels = dict.fromkeys(variant.name for variant in variants if variant.kernel.family is not KernelFamily.MATMUL)
    return [Edit("kernels/prices.py", _END, _HIGHER_PRICE.format(kernel=kernel)) for kernel in kernels]
