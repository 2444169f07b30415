"""How hard the scheduler searches."""

from enum import StrEnum


class Effort(StrEnum):
    """A count of work and never a time limit, so that every machine finds the same schedule."""

    FAST = "fast"
    DEFAULT = "default"
    BEST = "best"
