"""What a graph means, in plain F32 numpy. It shares no code with the compiler or the simulator."""

import math
from collections.abc import Callable

import numpy as np

from ipubuild.ir.graph import Graph, Node, Op
from ipubuild.support.arrays import Array
from ipubuild.target.precision import MASKED

Source = Callable[[int, int | None], Array]
"""Gives an input or a weight by its node: all of it, or one iteration's part."""
Observer = Callable[[int, int, Array], Array]
"""Sees each node's value in each iteration, and returns the value that later nodes should use."""


class Reference:
    """Call it as the device is called: cached values keep what the first call gave them."""

    def __init__(self, graph: Graph, observe: Observer = lambda _node, _iteration, value: value) -> None:
        self._graph, self._observe = graph, observe
        self._cached: dict[int, Array] = {}

    def __call__(self, source: Source) -> list[Array]:
        graph, values = self._graph, dict[int, Array]()

        def value(index: int) -> Array:
            # Tensors are made when they are needed and not kept: all of a large model's would not fit.
            return values[index] if index in values else np.asarray(source(index, None), np.float32)

        needed = graph.needed_for(graph.outputs)
        for first in needed:
            loop = graph.loop_of(first)
            if first in values or graph.nodes[first].op in (Op.INPUT, Op.WEIGHT):
                continue
            body = [index for index in needed if loop.first <= index < loop.end] if loop else [first]
            for iteration in range(loop.iterations if loop else 1):
                yielded = {
                    graph.nodes[it].operands[0]: values[it]
                    for it in body
                    if iteration and graph.nodes[it].op is Op.YIELD
                }
                for index in body:
                    node = graph.nodes[index]
                    if index in yielded:
                        values[index] = yielded[index]
                    elif node.op is Op.EACH:
                        values[index] = np.asarray(source(node.operands[0], iteration), np.float32)
                    elif node.op is Op.CACHED:
                        values[index] = self._cached.setdefault(index, value(node.operands[0]))
                    elif node.operands:
                        with np.errstate(all="ignore"):
                            result = np.asarray(_apply(node, *map(value, node.operands)), np.float32)
                        values[index] = self._observe(index, iteration, result)
        return [value(output) for output in graph.outputs]


def _apply(node: Node, x: Array, *rest: Array) -> Array:
    match node.op:
        case Op.GEMM:
            return x @ rest[0]
        case Op.ATTENTION:
            return _attention(x, *rest)
        case Op.LAYER_NORM:
            centred = x - x.mean(axis=-1, keepdims=True)
            return np.asarray(
                centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + node.epsilon) * rest[0] + rest[1]
            )
        case Op.ADD:
            return x + rest[0]
        case Op.SOFTMAX:
            return _softmax(x)
        case Op.SUBTRACT:
            return x - rest[0]
        case Op.MULTIPLY:
            return x * rest[0]
        case Op.DIVIDE:
            return np.asarray(x / rest[0])
        case Op.RELU:
            return np.asarray(np.maximum(x, 0))
        case Op.TANH:
            return np.asarray(np.tanh(x))
        case Op.ERF:
            return np.asarray(np.vectorize(math.erf, otypes=[np.float32])(x))
        case Op.SQRT:
            return np.asarray(np.sqrt(x))
        case Op.GELU:
            return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))
        case Op.CAST | Op.CARRY:
            return x
        case Op.YIELD:
            return rest[0]
        case Op.RESHAPE:
            return x.reshape(node.type.shape)
        case Op.TRANSPOSE:
            return x.transpose(node.arguments)
        case Op.SLICE:
            return x[tuple(slice(a, a + n) for a, n in zip(node.arguments, node.type.shape, strict=True))]
        case Op.BROADCAST:
            return np.broadcast_to(x, node.type.shape)
        case Op.PAD:
            return np.pad(x, [(a, n - a - m) for a, n, m in zip(node.arguments, node.type.shape, x.shape, strict=True)])
    raise ValueError(f"the reference has no meaning for {node.op}")


def _attention(query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
    result = np.empty((*query.shape[:-1], value.shape[-1]), np.float32)
    for head in np.ndindex(query.shape[:-2]):
        scores = query[head] @ key[head].T
        if mask is not None:
            bias = np.broadcast_to(mask, (*query.shape[:-2], *scores.shape))[head]
            scores = bias + scores * (bias > MASKED)
        result[head] = _softmax(scores / math.sqrt(query.shape[-1])) @ value[head]
    return result


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
