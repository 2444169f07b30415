"""Which module holds the code of each kernel in `ir/kernels.py`.

Such a module has the step `assemble(variant)`, and `descriptor(variant, *arguments)`, which takes an array for each
argument and gives the kernel's own words, with a row for each call. A kernel that has a table also has
`table(calls)`, which gives the words of the table that those calls share.
"""

from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from ipubuild.engine.step import Step
from ipubuild.ir.calls import Calls
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.rowwise import attention_softmax, merge, norms, reductions, whole_rows

MODULES: dict[str, ModuleType] = {
    # Matrix products and their sums.
    # Moving data.
    # Rowwise.
    "rowwise": whole_rows,
    "row_reduce": reductions,
    "row_moments": norms,
    "row_apply": norms,
    "softmax": attention_softmax,
    "attention_merge": merge,
    # Elementwise.
}


def assembler_of(variant: Variant) -> Step[[Variant], Code]:
    step: Step[[Variant], Code] = MODULES[variant.name].assemble
    return step


def table(calls: Calls) -> NDArray[np.uint32] | None:
    return None if calls.table is None else np.asarray(MODULES[calls.variant.name].table(calls)).astype(np.uint32)


def descriptors(calls: Calls, table_address: int = 0) -> NDArray[np.uint32]:
    """Each call's whole descriptor. The calls' operands must be addresses."""
    own_words = MODULES[calls.variant.name].descriptor(calls.variant, *calls.arguments.T.astype(np.int64))
    table_word = np.full((len(calls.tile), int(calls.table is not None)), table_address)
    return np.hstack([calls.operands, table_word, own_words]).astype(np.uint32)
