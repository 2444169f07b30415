"""Ordering a draft so that equal layers come in equal runs, which can then be rolled into a loop."""

from collections import defaultdict
from collections.abc import Iterator

from ipubuild.frontend.draft import Draft, Tensor, in_order
from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.ir.graph import VIEW_OPS, Op


def ordered(draft: Draft) -> Draft:
    """The inputs, what the layers share, and then only what the outputs and the state need."""
    rebuild, inputs = Rebuild(draft), [tensor for tensor in draft.tensors if tensor.op == Op.INPUT]
    shared = _shared_by_layers(list(in_order(draft.outputs.values(), _operands)))
    depths: dict[Tensor, int] = {}
    for tensor in draft.tensors:  # What is shared counts as an input, or it would set the first layer apart.
        depths[tensor] = 1 + (0 if tensor in shared else max(map(depths.__getitem__, tensor.operands), default=0))
    order = list(in_order([*inputs, *shared, *draft.outputs.values()], _operands, depths.__getitem__))
    for tensor in _with_stores(order, [tensor for tensor in draft.tensors if tensor.op == Op.STORE]):
        rebuild.copy(tensor)
    return rebuild.finish()


def _operands(tensor: Tensor) -> list[Tensor]:
    return tensor.operands


def _shared_by_layers(tensors: list[Tensor]) -> dict[Tensor, None]:
    """Computed values, such as the sines of positions, that are read at many levels of the model.

    A tensor's level counts the products on the way to it. What one layer hands to the next is read at two.
    """
    levels: dict[Tensor, int] = {}
    for tensor in tensors:
        before = max(map(levels.__getitem__, tensor.operands), default=0)
        levels[tensor] = before + (tensor.op in (Op.GEMM, Op.ATTENTION))
    read_at: dict[Tensor, set[int]] = defaultdict(set)
    for tensor in reversed(tensors):
        for operand in tensor.operands:
            read_at[operand] |= read_at[tensor] if tensor.op in VIEW_OPS else {levels[tensor]}
    computed = (tensor for tensor in tensors if tensor.operands and tensor.op != Op.STATE)
    return dict.fromkeys(tensor for tensor in computed if len(read_at[tensor]) > (2 if levels[tensor] else 1))


def _with_stores(order: list[Tensor], stores: list[Tensor]) -> Iterator[Tensor]:
    """Each store comes as soon as its value is there, and so lies in the layer that makes the value."""
    places = {tensor: place for place, tensor in enumerate(order)}
    for store in stores:
        behind = in_order([store], lambda tensor: [] if tensor in places else tensor.operands)
        places[store] = max(places.get(tensor, 0) for tensor in behind)
    return in_order(sorted(places, key=places.__getitem__), _operands)
