"""Initializers that a file also lists as inputs. Such an input is optional, and the initializer is its default.

Such an input stays a constant if an operator needs one, or if F16 cannot hold it. Some exporters list every weight, so
if all are listed and they have more than 65,536 elements, only those that `--shape` names become inputs.
"""

from collections.abc import Collection, Mapping

import numpy as np
import onnx

from ipubuild.frontend.draft import Draft, in_order
from ipubuild.ir.graph import HostType, Op
from ipubuild.support.arrays import Array

_FIRST_IR_VERSION = 4
"""Before it, a file had to list every initializer as an input."""
_MOST_LISTED_ELEMENTS = 2**16
"""Some exporters list all the weights. Beyond this many, that is taken to be why they are listed."""


def optional_inputs(model: onnx.ModelProto, initializers: Mapping[str, Array], asked: Collection[str]) -> set[str]:
    """Those that the user has given a shape are among them in any case."""
    listed = {value.name for value in model.graph.input} & initializers.keys()
    many = sum(initializers[name].size for name in listed) > _MOST_LISTED_ELEMENTS
    if model.ir_version < _FIRST_IR_VERSION:
        return set()
    if many and len(listed) == len(initializers):
        return listed.intersection(asked)
    return {name for name in listed if name in asked or _can_be_fed(initializers[name])}


def _can_be_fed(values: Array) -> bool:
    """A limit such as -inf, or an epsilon, works only as a constant."""
    if values.dtype.name not in list(HostType) or not values.size:
        return False
    largest, f16 = float(np.abs(values.astype(float)).max()), np.finfo(np.float16)
    return values.dtype.kind != "f" or largest == 0 or float(f16.tiny) <= largest <= float(f16.max)


def needed_as_constants(draft: Draft) -> set[str]:
    """The optional inputs, such as a Reshape's shape, that alone make up an operand of a node that was refused."""
    found = set[str]()
    for operand in (operand for tensor in draft.tensors if tensor.refusal for operand in tensor.operands):
        inputs = [x for x in in_order([operand], lambda x: x.operands) if x.op == Op.INPUT]
        if all(x.data is not None for x in inputs):
            found.update(x.name for x in inputs)
    return found
