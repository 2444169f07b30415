"""An operator's compute cycles, divided among its kernels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.tools.profile.phases import ProfiledPhase
from ipubuild.tools.reports.calls import shape_text

_AXIS_NAMES = {
    "R": "rows",
    "K": "contraction",
    "C": "columns",
    "W": "width",
    "V": "value_width",
    "P": "parts",
    "n": "elements",
    "k": "keys",
    "p": "padded_keys",
}
"""The letters of the kernels' contracts, in words."""


class KernelUse(NamedTuple):
    """What the slowest tile of each phase does with a kernel, in one call of the package."""

    name: str
    calls: int
    cycles: int
    block: str
    """The shape of the longest of those calls, with the name of each axis."""


class _Call(NamedTuple):
    cycles: int
    runs: int
    shape: str


def kernel_uses(phases: Sequence[ProfiledPhase]) -> dict[int, list[KernelUse]]:
    """By node, the costliest first. A kernel that no slowest tile runs is listed with no calls."""
    found: dict[int, dict[str, list[_Call]]] = {}
    for phase in phases:
        slowest, runs = phase.slowest_tile, phase.loop_context.per_call
        for span in phase.spans:
            found.setdefault(span.node, {}).setdefault(span.kernel, []).extend(
                _Call(int(cycles[index]), runs, shape_text(calls.variant, *calls.arguments[index].tolist()))
                for calls, cycles in span.batches
                for index in np.flatnonzero(calls.tile == slowest)
            )
    return {
        node: sorted((_use(name, calls) for name, calls in kernels.items()), key=lambda use: -use.cycles)
        for node, kernels in found.items()
    }


def _use(name: str, calls: Sequence[_Call]) -> KernelUse:
    shape = max(calls, key=lambda call: call.cycles).shape if calls else ""
    block = re.sub(r"\w+(?==)", lambda letter: _AXIS_NAMES.get(letter[0], letter[0]), shape)
    return KernelUse(name, sum(call.runs for call in calls), sum(call.runs * call.cycles for call in calls), block)
