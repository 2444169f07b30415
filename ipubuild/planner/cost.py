"""The one vocabulary of costs. Conversions, an operator's candidates and whole programs are all compared in it."""

import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

RESIDENT_WEIGHT = 3
"""A resident byte burdens every operator, and so counts this many times more."""
BYTE_PRICES = (0.0, 0.03, 0.15, 1.0, 1000.0)
"""The cycles that a byte is worth. The search takes the lowest price at which its plans fit."""
CONVERSION_BYTE_PRICE = 0.25
"""The same for a conversion's strategy, which is chosen once for all programs."""


class Cost(NamedTuple):
    """Less is better in every field. Bytes are those of the fullest tile. Fields may be arrays of alternatives."""

    cycles: Any
    standard_bytes: Any = 0
    """What the peak adds to `interleaved_bytes`. It may lie in either kind of memory."""
    interleaved_bytes: Any = 0
    row_bytes: Any = 0
    """Of exchange code."""
    resident_bytes: Any = 0
    """The part of the peak that stays between calls, and so weighs on every other operator too."""

    @property
    def peak_bytes(self) -> Any:
        return self.standard_bytes + self.interleaved_bytes

    @property
    def total_bytes(self) -> Any:
        return self.peak_bytes + self.row_bytes

    def weighed(self, byte_price: float) -> Any:
        """Cycles and bytes as one number."""
        return self.cycles + byte_price * (self.total_bytes + RESIDENT_WEIGHT * self.resident_bytes)

    def dominates(self, other: "Cost") -> bool:
        return all(map(operator.le, self, other))


def pareto(items: Iterable[T], cost: Callable[[T], Cost], group: Callable[[T], Hashable]) -> list[T]:
    """The items that no other of their group dominates, fastest first. Of equals, the first stays."""
    kept: list[T] = []
    fronts: dict[Hashable, list[Cost]] = {}
    for item in sorted(items, key=cost):
        front = fronts.setdefault(group(item), [])
        if not any(other.dominates(cost(item)) for other in front):
            front.append(cost(item))
            kept.append(item)
    return kept
