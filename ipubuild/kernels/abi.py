"""The calling convention: what the control program and every kernel expect of each other.

A kernel's code starts with its supervisor entry. The control program does `setzi $m0, descriptor` and
`call $m10, entry`. The kernel returns with `br $m10` once all its workers have exited. It may change `$m0` to `$m9`
and any register of a worker, and must keep `$m11`. Any other kernel may have run before it, so it sets every control
register that it depends on. The exception is `$FP_ICTL`, which is always 0: no traps, and rounding to nearest.

The descriptor is a read-only table of words that the compiler makes for each call:

1. Each operand's address, in the order of the kernel's contract in `ir/kernels.py`. In a loop the control program
   adds strides to these words, so no other word may depend on an address.
2. The table's address, if the kernel has a table.
3. The kernel's own words, which its `descriptor` function works out from the sizes.

Descriptors, tables, scratch and stacks lie in elements that hold no code. Operands may share an element with them.
A kernel writes nothing outside its results, the scratch and the stacks.
"""

from typing import Any

import numpy as np

from ipubuild.support.arrays import Ints

WORKERS = 6

DESCRIPTOR_ALIGNMENT = 8
"""A table is aligned in the same way."""

SCRATCH = "scratch"
"""The symbol of some standard memory that any kernel may use during a call."""
SCRATCH_BYTES = 1024
SCRATCH_ALIGNMENT = 32

SUPERVISOR_STACK_BYTES = 128
"""They lie below `$m11`."""
WORKER_STACK_BYTES = 256
"""They start at `$mworker_base`, which is a multiple of 8."""

OVERREAD_BYTES = 64
"""How far past the end of an operand a kernel may read. What it finds there must reach no result."""


def words_by_call(*words: Any) -> Ints:
    """A kernel's own words, with a row for each call. Each word is a number, or an array with one for each call."""
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, words)), axis=-1).astype(np.int64)
