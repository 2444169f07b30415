"""The indices of a take, as runs. Windows, flips and pads of any length then need only a few numbers."""

from collections.abc import Iterable

import numpy as np

from ipubuild.support.arrays import Array, Ints, ragged

ZERO = -1
"""The index that takes a zero in place of an element."""

Runs = tuple[int, ...]
"""A first index, a step and a count for each run."""


def runs_of(indices: Iterable[int]) -> Runs:
    runs: list[list[int]] = []
    for index in map(int, indices):
        if runs and (runs[-1][0] == ZERO) == (index == ZERO):
            first, step, count = runs[-1]
            if count == 1 or index == first + step * count:
                runs[-1] = [first, (index - first) // count, count + 1]
                continue
        runs.append([index, 0, 1])
    return tuple(number for run in runs for number in run)


def indices_of(runs: Runs) -> Ints:
    first, step, count = np.array(runs, np.int64).reshape(-1, 3).T
    run, position = ragged(count)
    return np.asarray(first[run] + step[run] * position)


def has_zeros(runs: Runs) -> bool:
    return ZERO in runs[::3]


def has_repeats(runs: Runs) -> bool:
    indices = indices_of(runs)
    return bool(np.bincount(indices[indices != ZERO]).max(initial=0) > 1)


def take(x: Array, axis: int, runs: Runs) -> Array:
    """What a take means."""
    indices = indices_of(runs)
    result = x.take(indices, axis)
    np.moveaxis(result, axis, 0)[indices == ZERO] = 0
    return result
