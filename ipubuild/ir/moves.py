"""The byte moves that a phase's rows perform."""

from dataclasses import dataclass

from ipubuild.support.arrays import Ints


@dataclass(frozen=True)
class Moves:
    """One int32 entry for each receiver, at the first iteration's addresses.

    They are sorted by dependency depth, then by target tile and address. So they do not depend on timing,
    and applying them one after another is right.
    """

    source_tile: Ints
    source_address: Ints
    target_tile: Ints
    target_address: Ints
    size_bytes: Ints
