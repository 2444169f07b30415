"""Keeping channels last. ONNX has them second, so each convolution and pool comes with a transpose at either end.

Here the operators between two of them are moved to the channels-last side, and the transposes then cancel.
"""

import math

from ipubuild.frontend.draft import Draft, Tensor, give_origin
from ipubuild.frontend.operations import broadcast, make, reshape, transpose
from ipubuild.frontend.passes.ordering import ordered
from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.frontend.spatial.windows import as_pixels, channels_first, channels_last
from ipubuild.ir.graph import Op
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.ir.views import Shape

_SOURCES = frozenset({"Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize"})


def with_channels_last(draft: Draft) -> Draft:
    if not (turned := {tensor for tensor in draft.tensors if _ends_a_source(tensor)}):
        return draft
    rebuild = Rebuild(draft)
    for tensor in rebuild.walk():
        operands = [rebuild.of(operand) for operand in tensor.operands]
        if tensor.refusal or not tensor.size or not operands:
            made = rebuild.copy(tensor)
        elif tensor.op == Op.RESHAPE:
            made = reshape(operands[0], tensor.shape)
        elif tensor.op == Op.TRANSPOSE:
            made = _transposed(operands[0], tensor.attributes.order, turned=tensor.operands[0] in turned)
        elif _follows(tensor, turned):
            made = _elementwise(tensor, operands) if tensor.op in OPERATORS else _view(tensor, operands)
            turned.add(tensor)
        else:
            made = rebuild.copy(tensor)
        if _ends_a_group_norm(tensor, turned):
            turned.add(tensor)
        give_origin([made], tensor.origin)
        rebuild.became[tensor] = made
    return ordered(rebuild.finish())


def _ends_a_source(tensor: Tensor) -> bool:
    """Whether it is what `channels_first` gave one of those ONNX nodes."""
    swap = tensor.operands[0] if tensor.op == Op.RESHAPE else tensor
    if not (tensor.origin and tensor.origin.kind in _SOURCES and swap.attributes.order == (0, 2, 1)):
        return False
    return swap.op == Op.TRANSPOSE and tensor.rank > 2 and tensor.shape[:2] == swap.shape[:2]


def _ends_a_group_norm(tensor: Tensor, turned: set[Tensor]) -> bool:
    """Its scale and bias go by channel, so they are best applied with the channels last again."""
    if (norm := _unshaped(tensor)).op != Op.LAYER_NORM:
        return False
    source = _unshaped(norm.operands[0])
    is_turned = source in turned or norm.operands[0] in turned
    return is_turned and tensor.rank > 2 and tensor.shape[:2] == source.shape[:2]


def _unshaped(x: Tensor) -> Tensor:
    return x.operands[0] if x.op == Op.RESHAPE else x


def _follows(tensor: Tensor, turned: set[Tensor]) -> bool:
    """Whether it treats all axes alike, and its main operand has its channels last."""
    if tensor.op in (Op.CONCAT, Op.SLICE, Op.TAKE):
        return not turned.isdisjoint(tensor.operands)
    elementwise = tensor.op in OPERATORS and OPERATORS[tensor.op].family is Family.ELEMENTWISE
    return elementwise and any(x in turned and x.shape == tensor.shape for x in tensor.operands)


def _transposed(x: Tensor, order: Shape, *, turned: bool) -> Tensor:
    place = 0, x.rank - 1, *range(1, x.rank - 1)
    return transpose(channels_last(x), [place[axis] for axis in order]) if turned else transpose(x, order)


def _elementwise(tensor: Tensor, operands: list[Tensor]) -> Tensor:
    batch, channels, *lengths = tensor.shape

    def pixels(x: Tensor) -> Tensor:
        if x.size == 1 and x.rank < tensor.rank:
            return reshape(x, ())
        x = reshape(x, (1,) * (tensor.rank - x.rank) + x.shape)
        return as_pixels(channels_last(broadcast(x, (*x.shape[:2], *lengths)) if max(x.shape[2:]) > 1 else x))

    shape = batch, math.prod(lengths), channels
    return channels_first(make(tensor.op, list(map(pixels, operands)), shape, tensor.dtype, tensor.attributes), lengths)


def _view(tensor: Tensor, operands: list[Tensor]) -> Tensor:
    order, old = [0, *range(2, tensor.rank), 1], tensor.attributes

    def moved(by_axis: Shape) -> Shape:
        return by_axis and tuple(by_axis[axis] for axis in order)

    attributes = old._replace(axis=order.index(old.axis), starts=moved(old.starts), steps=moved(old.steps))
    return channels_first(make(tensor.op, list(map(channels_last, operands)), moved(tensor.shape), None, attributes))
