"""How a tile's six workers divide a call of a rowwise kernel. This fixes the order of its sums, and so their rounding.

Workers take whole rows, six at a time. The rows that are left over would keep some workers idle, so if they are
long enough, all six share each of them. Shared rows come first. Sizes are numbers, or arrays of them.
"""

from typing import Any, NamedTuple

import numpy as np

from ipubuild.support.arrays import ceil_div
from ipubuild.target.precision import Precision

WORKERS = 6
WORD_BYTES = 8
PANEL = Precision.F16.panel


class Shares(NamedTuple):
    shared_rows: Any
    steps: Any
    """Of a row: the words that hold no padding, or the panels that hold a score."""

    @property
    def bounds(self) -> list[Any]:
        """The step at which each worker starts in a shared row. The last worker also takes the row's padding."""
        return [worker * self.steps // WORKERS for worker in range(WORKERS)]


def lanes(precision: Precision) -> int:
    """The elements in a word."""
    return WORD_BYTES // precision.size_bytes


def of_rows(precision: Precision, rows: Any, width: Any) -> Shares:
    """For row-major rows."""
    return _shares(rows, width // lanes(precision), sharing_cost=12)


def of_scores(rows: Any, keys: Any) -> Shares:
    """For attention's scores, in AMP left order."""
    return _shares(rows, ceil_div(keys, PANEL), sharing_cost=2)


def _shares(rows: Any, steps: Any, sharing_cost: int) -> Shares:
    """A shared row has a fixed cost of about `sharing_cost` steps, and a whole row of about half that."""
    left_over = rows % WORKERS
    is_faster = left_over * (ceil_div(steps, WORKERS) + sharing_cost) < steps + sharing_cost // 2
    return Shares(np.where(is_faster & (steps >= WORKERS), left_over, 0), steps)
