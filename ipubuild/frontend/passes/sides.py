"""Which side computes a tensor: the chip, the host before the call, or the host after it, which is the tail."""

from ipubuild.frontend.draft import Draft, Tensor, in_order
from ipubuild.frontend.operations import BOOL
from ipubuild.frontend.passes.rebuild import roots_of
from ipubuild.ir.graph import VIEW_OPS, Op
from ipubuild.ir.host_functions import ARITHMETIC, HOST_FUNCTIONS, ROUNDING
from ipubuild.ir.operators import OPERATORS


def is_integer(tensor: Tensor) -> bool:
    return "int" in tensor.dtype


def is_for_chip(tensor: Tensor) -> bool:
    """Arithmetic on floats is, unless it only makes a mask. So are logic and rounding, if the host lacks the values."""
    if not tensor.node.on_host:
        return tensor.value is None
    exists = tensor.op in OPERATORS or (
        tensor.op in VIEW_OPS | {Op.CONCAT, Op.STATE, Op.STORE} and not tensor.attributes.steps
    )
    involved = [tensor, *tensor.operands]
    prefers_host = tensor.op in ROUNDING or any(x.dtype is BOOL or not x.size for x in involved)
    return exists and not (tensor.is_mask or any(map(is_integer, involved)) or (prefers_host and tensor.suits_host))


def tail_of(draft: Draft) -> set[Tensor]:
    """What the chip cannot compute, and all that follows it, where the host can do that with no further call."""
    tensors = list(in_order(roots_of(draft), lambda tensor: [] if tensor.suits_host else tensor.operands))
    late = set[Tensor]()
    for tensor in tensors:
        follows = not is_for_chip(tensor) or not late.isdisjoint(tensor.operands)
        if follows and tensor.node.on_host and not tensor.suits_host:
            late.add(tensor)
    needed_by_chip = set[Tensor]()
    for tensor in reversed(tensors):
        if tensor in needed_by_chip or tensor not in late or not _is_cheap(tensor):
            late.discard(tensor)
            needed_by_chip.update(tensor.operands)
    return late


def _is_cheap(tensor: Tensor) -> bool:
    """The tail may scale or shift floats, but not combine them, or it could spell out a product or a norm."""
    if tensor.op in ARITHMETIC and tensor.is_float:
        return len(tensor.operands) == 2 and any(operand.is_mask for operand in tensor.operands)
    return tensor.op in HOST_FUNCTIONS
