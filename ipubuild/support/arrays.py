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


def stable_order(keys: Array) -> Ints:
    """A stable `argsort` of integers. It sorts each key with its index, which numpy does several times faster."""
    if not len(keys):
        return np.zeros(0, np.int64)
    least, index_bits = keys.min(), len(keys).bit_length()
    dropped_bits = max((int(keys.max()) - int(least)).bit_length() + index_bits - 64, 0)
    packed = keys.astype(np.uint64)
    packed -= least.astype(np.uint64)
    packed >>= dropped_bits
    packed <<= index_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= (1 << index_bits) - 1
    order = packed.view(np.int64)
    return order[np.argsort(keys[order], kind="stable")] if dropped_bits else order


def writable(array: Any) -> Array:
    """A copy if the array is read-only, as stored ones are. numba would compile a function again for those."""
    return cast(Array, array if array.flags.writeable else array.copy())


def ceil_div(value: Any, divisor: Any) -> Any:
    """Division that rounds up, for integers and arrays of them."""
    return -(-value // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    return ceil_div(value, multiple) * multiple
