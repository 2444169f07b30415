"""What a graph means, in plain F32 numpy. It shares no code with the compiler or the simulator."""

import math
from collections.abc import Mapping

import numpy as np

from ipubuild.arrays import Array
from ipubuild.graph.nodes import Graph, Node, Op


class Reference:
    """Call it as the device is called: cached values keep what the first call gave them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._cached: dict[int, Array] = {}

    def __call__(self, tensors: Mapping[int, Array]) -> list[Array]:
        """The outputs, given each input and weight by node."""
        values: list[Array] = []
        for index, node in enumerate(self._graph.nodes):
            operands = [values[operand] for operand in node.operands]
            if node.op in (Op.INPUT, Op.WEIGHT):
                values.append(np.asarray(tensors[index], np.float32))
            elif node.op is Op.CACHED:
                values.append(self._cached.setdefault(index, operands[0].copy()))
            else:
                with np.errstate(all="ignore"):
                    values.append(np.asarray(_apply(node, *operands), np.float32))
        return [values[output] for output in self._graph.outputs]


def _apply(node: Node, x: Array, *rest: Array) -> Array:
    match node.op:
        case Op.GEMM:
            return x @ rest[0]
        case Op.ADD:
            return x + rest[0]
        case Op.MULTIPLY:
            return x * rest[0]
        case Op.GELU:
            return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))
        case Op.CAST:
            return x
        case Op.RESHAPE:
            return x.reshape(node.type.shape)
        case Op.TRANSPOSE:
            return x.transpose(node.arguments)
        case Op.SLICE:
            return x[tuple(slice(a, a + n) for a, n in zip(node.arguments, node.type.shape, strict=True))]
        case Op.BROADCAST:
            return np.broadcast_to(x, node.type.shape)
    raise ValueError(f"the reference has no meaning for {node.op}")
