"""What planning is given: the search domain, and decisions that are already made."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ipubuild.ir.graph import Op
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
    input_copies: int | None = None
    """The most copies of an input that the host may write in a call. None means any number."""
    fewer_tiles: int = 0
    """Unless 0, an operator is to use only this many of the first tiles."""
    brief: bool = False
    """Whether an operator matters so little that only its few likeliest plans are priced."""

    @property
    def tile_count(self) -> int:
        return self.target.tile_count

    @property
    def usable_tiles(self) -> int:
        return self.fewer_tiles or self.tile_count

    def narrower(self, used_tiles: int) -> list["SearchDomain"]:
        """With ever fewer tiles than `used_tiles`. A larger chip has all the counts that a smaller one has."""
        counts = (1 << bits for bits in reversed(range((used_tiles - 1).bit_length())))
        return [dataclasses.replace(self, fewer_tiles=count) for count in counts]

    def allows_copies(self, origin: str, copies: Any) -> Any:
        """Whether the host may write a weight, or an input, so many times."""
        return copies <= ((self.weight_copies if origin == Op.WEIGHT else self.input_copies) or self.tile_count)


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
