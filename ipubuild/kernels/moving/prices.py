"""The part of `kernels/prices.py` that conversions need. An edit to another family's prices does not reach them."""

from typing import Any

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.kernels import Variant
from ipubuild.kernels import peer
from ipubuild.kernels.moving import cost
from ipubuild.support.arrays import Ints, totals
from ipubuild.target.chip import Target

_LISTS = {"own": cost, "peer": peer}


def cycles(target: Target, variant: Variant, *arguments: Any) -> Ints:
    return np.asarray(_LISTS[target.prices].cycles(variant, *arguments))


def tile_cycles(target: Target, calls: Calls) -> Ints:
    return totals(calls.tile, _LISTS[target.prices].call_cycles(calls), target.tile_count)
