"""How much of each exchange the work after it hides.

No barrier closes an exchange: a tile goes on as soon as its own row returns. Compute is charged by its slowest tile, so
a tile with less to do before the next barrier has slack, and its row may end that much later at no cost. The peer's
model leaves this out.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ipubuild.ir.program import Program, ProgramStep
from ipubuild.kernels import prices
from ipubuild.support.arrays import Ints
from ipubuild.target import control
from ipubuild.target.chip import Target


def tile_cycles(program_step: ProgramStep, target: Target) -> Ints:
    nothing = np.zeros(target.tile_count, np.int64)
    return sum((prices.tile_cycles(target, launch.calls) for launch in program_step.launches), nothing)


def slacks(program: Program, compute: Sequence[Ints], target: Target) -> list[Ints]:
    """By exchange and tile. `compute` has `tile_cycles` for each step."""
    steps, nothing = program.steps, np.zeros(program.tile_count, np.int64)
    if target.prices != "own":
        return [nothing for step in steps if step.sends]
    own = [cycles.max() - cycles for cycles in compute]
    for index in (index for index, step in enumerate(steps) if step.sends):
        own[index] += control.IDLE_SAVING * ~program.active_tiles(steps[index])

    found, slack, in_first_call = [], nothing, False
    for loop_context, group in itertools.groupby(reversed(range(len(steps))), lambda index: steps[index].loop_context):
        indices, repeats = list(group), loop_context.iterations
        if loop_context.first_call_only and not in_first_call:
            slack, in_first_call = nothing, True
        if exchanges := [index for index in indices if steps[index].sends]:
            # All but the last iteration of a Repeat are followed by its own start.
            start = sum(own[min(indices) : min(exchanges) + 1], nothing)
            slack, repeats = ((repeats - 1) * start + slack) // repeats, 1
        for index in indices:
            if steps[index].sends:
                found.append(slack)
                slack = nothing
            slack = slack + repeats * own[index]
    return found[::-1]


def exposed_events(row_events: Ints, slack: Ints) -> int:
    """What is left of the horizon."""
    return max(int((row_events - slack).max()), 0)
