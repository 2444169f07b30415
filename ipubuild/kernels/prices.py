"""What kernel calls cost on a target, in modelled cycles. All else asks here, and not a price list."""

from typing import Any

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import Variant
from ipubuild.kernels import own, peer
from ipubuild.support.arrays import Ints, totals
from ipubuild.target.chip import Target

_LISTS = {"own": own, "peer": peer}


def cycles(target: Target, variant: Variant, *arguments: Any) -> Ints:
    """Each argument is a number, or an array with one for each call."""
    return np.asarray(_LISTS[target.prices].cycles(variant, *arguments))


def has_kernel(target: Target, variant: Variant) -> bool:
    """Whether one kernel does all of a variant that joins several operators, takes rows, or is a faster form."""
    return bool(_LISTS[target.prices].has_kernel(variant))


def call_cycles(target: Target, calls: Calls) -> Ints:
    return np.asarray(_LISTS[target.prices].call_cycles(calls))


def tile_cycles(target: Target, calls: Calls) -> Ints:
    return totals(calls.tile, call_cycles(target, calls), target.tile_count)
