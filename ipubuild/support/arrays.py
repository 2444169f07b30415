"""Types and helpers for tables that are kept as one numpy array per field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def ragged(counts: Ints) -> tuple[Ints, Ints]:
    """Enumerate `counts[i]` items for each `i`: every item's `i`, and its position among that `i`'s items."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def boundaries(counts: Ints) -> Ints:
    """Where each of several back-to-back groups starts, then where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def totals(index: Ints, amounts: Ints | int, size: int) -> Ints:
    """The sum of `amounts` for each value of `index` below `size`."""
    weights = np.broadcast_to(amounts, index.shape)
    return np.bincount(index, weights, minlength=size).astype(np.int64)


def ceil_div(value: Any, divisor: Any) -> Any:
    """Division that rounds up, for integers and arrays of them."""
    return -(-value // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    return ceil_div(value, multiple) * multiple
