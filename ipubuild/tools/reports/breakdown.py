"""Where a call's modelled cycles go, by kind of work."""

import enum

import numpy as np

from ipubuild.ir.kernels import KernelFamily, Variant
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import totals


class Item(enum.StrEnum):
    GEMMS = "GEMM kernels"
    EXCHANGES = "exchanges and control code"
    SOFTMAX = "softmax, and attention's merge"
    SUMS = "sums of partials"
    NORMS = "norms, reductions and adds"
    ELEMENTWISE = "other elementwise work, and casts"
    MOVING = "copies, packing and fills"


_BY_FAMILY = {
    KernelFamily.MATMUL: Item.GEMMS,
    KernelFamily.REDUCTION: Item.SUMS,
    KernelFamily.ROWWISE: Item.NORMS,
    KernelFamily.ELEMENTWISE: Item.ELEMENTWISE,
    KernelFamily.MOVING: Item.MOVING,
}


def breakdown(contents: Contents) -> dict[str, int]:
    """A compute phase counts by what its slowest tile does. The items add up to the call's cycles."""
    cycles = dict.fromkeys(Item, 0)
    for code_step, call_cycles in zip(contents.calls, contents.call_cycles, strict=True):
        batches = zip(code_step.batches, call_cycles, strict=True)
        by_tile = [totals(batch.calls.tile, own, contents.host.tile_count) for batch, own in batches]
        slowest = np.argmax(sum(by_tile))
        for batch, own in zip(code_step.batches, by_tile, strict=True):
            cycles[_item_of(batch.calls.variant)] += code_step.loop_context.per_call * int(own[slowest])
    cycles[Item.EXCHANGES] = contents.cycles.call.total - sum(cycles.values())
    return {str(item): count for item, count in cycles.items()}


def _item_of(variant: Variant) -> Item:
    if variant.name in ("softmax", "attention_merge") or variant.operator == "softmax":
        return Item.SOFTMAX
    only_adds = set(variant.expression.functions) == {"add"} and variant.result is variant.precision
    return Item.NORMS if only_adds else _BY_FAMILY[variant.kernel.family]
