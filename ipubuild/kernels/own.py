"""Our own price list. Each family's `cost.py` derives its formulas from the loops of its code.

The planner imports this, so nothing here may import the assembler or a kernel's code.
"""

from types import ModuleType
from typing import Any

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import KernelFamily, Variant
from ipubuild.kernels.elementwise import cost as elementwise
from ipubuild.kernels.matmul import cost as matmul
from ipubuild.kernels.moving import cost as moving
from ipubuild.kernels.rowwise import cost as rowwise

_COSTS: dict[KernelFamily, ModuleType] = {
    KernelFamily.MATMUL: matmul,
    KernelFamily.REDUCTION: matmul,
    KernelFamily.MOVING: moving,
    KernelFamily.ROWWISE: rowwise,
    KernelFamily.ELEMENTWISE: elementwise,
}


def cycles(variant: Variant, *arguments: Any) -> Any:
    """From the `setzi $m0` to the return. Each argument is a number, or an array with one for each call."""
    return _COSTS[variant.kernel.family].cycles(variant, *arguments)


def call_cycles(calls: Calls) -> Any:
    """Like `cycles`, but also for the kernels whose time depends on their table."""
    if calls.variant.kernel.family is KernelFamily.MOVING:
        return moving.call_cycles(calls)
    return cycles(calls.variant, *calls.arguments.T.astype(np.int64))


def floor(variant: Variant, *arguments: Any) -> Any:
    """The cycles of the inner loops alone, if six workers shared them evenly and nothing else took time."""
    return _COSTS[variant.kernel.family].floor(variant, *arguments)


def has_kernel(variant: Variant) -> bool:
    return bool(_COSTS[variant.kernel.family].has_kernel(variant))
