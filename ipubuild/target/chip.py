"""The chip that a build is for, as the one value that steps are given."""

from dataclasses import dataclass
from typing import Literal

PriceList = Literal["own", "peer"]


@dataclass(frozen=True)
class Target:
    tile_count: int
    prices: PriceList = "own"
    """Whose kernels the cycles are modelled on: ours, or those that the peer measured."""
    streamed_gemm: bool = False
    """Whether kernels may count on the accumulators surviving a launch, which is only inferred."""
