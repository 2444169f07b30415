"""Types and helpers for tables that are kept as one numpy array per field."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def ragged(counts: Ints) -> tuple[Ints, Ints]:
    """Enumerate `counts[i]` items for each `i`: every item's `i`, and its position among that `i`'s items."""
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) - boundaries(counts)[owner]


def boundaries(counts: Ints) -> Ints:
    """Where each of several back-to-back groups starts, then where the last one ends."""
    edges = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=edges[1:])
    return edges


def totals(index: Ints, amounts: Ints | int, size: int) -> Ints:
    """The sum of `amounts` for each value of `index` below `size`."""
    weights = np.full(index.shape, amounts, np.float64)
    return np.bincount(index, weights, minlength=size).astype(np.int64)


def writable(array: Any) -> Array:
    """A copy if the array is read-only, as stored ones are. numba would compile a function again for those."""
    return cast(Array, array if array.flags.writeable else array.copy())


def ceil_div(value: Any, divisor: Any) -> Any:
    """Division that rounds up, for integers and arrays of them."""
    return -(-value // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    return ceil_div(value, multiple) * multiple
