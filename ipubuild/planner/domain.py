"""What planning is given: the search domain, and decisions that are already made."""

from dataclasses import dataclass, field
from typing import Any

from ipubuild.support.errors import InputError
from ipubuild.target.chip import Target


class IllegalPlanError(InputError):
    """A decision that the user fixed breaks a constraint. Steps know no names, so the caller adds the node's."""

    def __init__(self, reason: str, node: int | None = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True)
class SearchDomain:
    """What every generator may choose from."""

    target: Target
    weight_copies: int | None = None
    """The most copies of a weight that may stay on the chip. None means as many as fit."""
    pairing: bool = True
    attention: str = "auto"
    """Or the one method to use."""

    @property
    def tile_count(self) -> int:
        return self.target.tile_count

    def allows_copies(self, copies: Any) -> Any:
        return copies <= (self.weight_copies or self.tile_count)


Pins = dict[str, Any]
"""Fields of one operator's plan that the search may not change."""


@dataclass(frozen=True)
class Restrictions:
    """Decisions taken away from the search, by diagnostics, a plan file or a baked subgraph."""

    pins: dict[int, Pins] = field(default_factory=dict)
    """By node."""
    strategies: dict[tuple[int, int], str] = field(default_factory=dict)
    """By node and operand. The search keeps as many as the plans that it is free to choose allow."""
    materialize: bool = False
    strict: bool = False
    """Whether a strategy that cannot be kept is an error, when nothing else is left to choose."""
