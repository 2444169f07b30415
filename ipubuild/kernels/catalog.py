"""Which module holds the code of each kernel in `ir/kernels.py`.

Such a module has the step `assemble(variant)`, and `descriptor(variant, *arguments)`, which takes an array for each
argument and gives the kernel's own words, with a row for each call. A kernel that has a table also has
`tables(calls)`, which gives the words of each call's table.
"""

from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from ipubuild.engine.step import Step
from ipubuild.ir.calls import Calls
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.elementwise import code as elementwise
from ipubuild.kernels.matmul import drained, streamed, sums
from ipubuild.kernels.moving import copy, fill, pack, rearrange, strided_copy, supervisor_copy
from ipubuild.kernels.rowwise import attention_softmax, merge, norms, reductions, whole_rows
from ipubuild.support.arrays import Ints

MODULES: dict[str, ModuleType] = {
    # Matrix products and their sums.
    "gemm_interleaved": drained,
    "gemm_standard": drained,
    "gemm_streamed": streamed,
    "sum": sums,
    "sum_interleaved": sums,
    # Moving data.
    "copy": copy,
    "copy_supervisor": supervisor_copy,
    "copy_strided32": strided_copy,
    "copy_strided64": strided_copy,
    "zero_fill": fill,
    "pack_block_major": pack,
    "rearrange": rearrange,
    "insert": rearrange,
    # Rowwise.
    "rowwise": whole_rows,
    "row_reduce": reductions,
    "row_moments": norms,
    "row_apply": norms,
    "softmax": attention_softmax,
    "attention_merge": merge,
    # Elementwise.
    "elementwise": elementwise,
    "elementwise_rows": elementwise,
}


def assembler_of(variant: Variant) -> Step[[Variant], Code]:
    step: Step[[Variant], Code] = MODULES[variant.name].assemble
    return step


def tables(calls: Calls) -> list[NDArray[np.uint32]]:
    """One for each call, or none at all. No word of a table depends on an address."""
    if calls.table is None:
        return []
    return [words.astype(np.uint32) for words in MODULES[calls.variant.name].tables(calls)]


def descriptors(calls: Calls, table_addresses: Ints | int = 0) -> NDArray[np.uint32]:
    """Each call's whole descriptor. The calls' operands must be addresses."""
    own_words = MODULES[calls.variant.name].descriptor(calls.variant, *calls.arguments.T.astype(np.int64))
    table_word = np.full((len(calls.tile), int(calls.table is not None)), np.reshape(table_addresses, (-1, 1)))
    return np.hstack([calls.operands, table_word, own_words]).astype(np.uint32)
