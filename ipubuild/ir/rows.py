"""The machine code of one exchange phase."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipubuild.support.arrays import Ints


@dataclass(frozen=True)
class Rows:
    """One row for each tile. A row may be stored at any multiple of 8 bytes, and its incoming base is 0."""

    first: Ints
    """Where each tile's row starts in `words`, then where the last one ends."""
    words: NDArray[np.uint32]
    horizon: int
    """The events that the longest row takes."""
