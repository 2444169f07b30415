"""Our own price list. Each family's `cost.py` derives its formulas from the loops of its code.

The planner imports this, so nothing here may import the assembler or a kernel's code.
"""

from types import ModuleType
from typing import Any

from ipubuild.ir.kernels import KernelFamily, Variant
from ipubuild.kernels import peer
from ipubuild.kernels.rowwise import cost as rowwise

_COSTS: dict[KernelFamily, ModuleType] = {
    KernelFamily.MATMUL: peer,
    KernelFamily.REDUCTION: peer,
    KernelFamily.MOVING: peer,
    KernelFamily.ROWWISE: rowwise,
    KernelFamily.ELEMENTWISE: peer,
}


def cycles(variant: Variant, *arguments: Any) -> Any:
    """From the `setzi $m0` to the return. Each argument is a number, or an array with one for each call."""
    return _COSTS[variant.kernel.family].cycles(variant, *arguments)


def floor(variant: Variant, *arguments: Any) -> Any:
    """The cycles of the inner loops alone, if six workers shared them evenly and nothing else took time."""
    return _COSTS[variant.kernel.family].floor(variant, *arguments)


def has_kernel(variant: Variant) -> bool:
    return bool(_COSTS[variant.kernel.family].has_kernel(variant))
