"""What the search priced, the losers included. Steps keep it as their note, and `ipubuild show` reads it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipubuild.planner.cost import Cost
from ipubuild.planner.lower.pricing import Price
from ipubuild.planner.ops.families import Plan
from ipubuild.support.arrays import Ints


class Trial(NamedTuple):
    """One choice of a plan for each operator of a graph."""

    cost: Cost
    compute_cycles: int
    excess_bytes: int
    """What the fullest tile lacks; 0 if it fits."""


class Trials(NamedTuple):
    nodes: tuple[int, ...]
    plans: tuple[Plan, ...]
    chosen: Ints
    """By trial and node: an index into `plans`."""
    trials: tuple[Trial, ...]

    @classmethod
    def of(cls, nodes: Iterable[int], prices: dict[tuple[Plan, ...], Price], spare_bytes: int = 0) -> "Trials":
        numbers: dict[Plan, int] = {}
        chosen = np.array([[numbers.setdefault(plan, len(numbers)) for plan in choice] for choice in prices], np.int32)
        trials = (
            Trial(price.cost, price.compute_cycles, max(price.excess_bytes + spare_bytes, 0))
            for price in prices.values()
        )
        return cls(tuple(nodes), tuple(numbers), chosen, tuple(trials))
