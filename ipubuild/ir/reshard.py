"""A reshard: the part of a conversion that one exchange can do."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.ir.views import View
from ipubuild.target.precision import Precision

WORD_BYTES = 4
"""Neither the fabric nor a copy moves less."""


class Pick(enum.StrEnum):
    """Which partial sums of its group an owner takes."""

    OWN = "own"
    ASCENDING = "ascending"
    """The others, lowest first."""
    ROTATED = "rotated"
    """The others, from the one after its own, so that owners do not all ask the same tile at once."""


class Landing(enum.StrEnum):
    """How elements arrive. Unless they land in place, a kernel then reorders them."""

    IN_PLACE = "in place"
    STAGED = "staged"
    """As whole words in the source's order."""
    ROW_MAJOR = "row-major"
    """For the packing kernel, which is much faster than general rearrangement."""


class Partials(NamedTuple):
    """Numbers `first` to `first + amount` of those picked. They land back to back."""

    pick: Pick
    first: int = 0
    amount: int = 1


@dataclass(frozen=True)
class Reshard:
    source: ResolvedLayout
    view: View
    target: ResolvedLayout
    precision: Precision
    paired: bool = False
    """Use 64-bit transfers wherever the fabric allows them."""
    landing: Landing = Landing.IN_PLACE
    partials: Partials | None = None
    """Set if the tiles of a source group hold different partial sums, not copies."""
    zero_padded: bool = True
    """Whether the source's padding is zero, and so may be taken along."""
    clears: bool = True
    """Whether it zeroes all of the target that the view does not give. The parts of a concatenation do not."""

    @property
    def staged(self) -> bool:
        return self.landing is not Landing.IN_PLACE
