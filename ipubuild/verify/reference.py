"""What the chip's part of a graph means, in plain F32 numpy. It shares no code with the planner or the simulator."""

from collections.abc import Callable

import numpy as np

from ipubuild.ir.graph import HOST_OPS, Graph, Node, Op
from ipubuild.ir.index_runs import take
from ipubuild.ir.operators import evaluate
from ipubuild.support.arrays import Array

Source = Callable[[int, int | None], Array]
"""Gives an input or a weight by its node: all of it, or one iteration's part."""
Observer = Callable[[int, int, Array], Array]
"""Sees each node's value in each iteration, and returns the value that later nodes should use."""


class Reference:
    """Call it as the device is called: cached values keep what the first call gave them, and state lasts."""

    def __init__(self, graph: Graph, observe: Observer = lambda _node, _iteration, value: value) -> None:
        self._graph, self._observe = graph, observe
        self._cached: dict[int, Array] = {}
        self._state: dict[tuple[int, int | None], Array] = {}
        """By node and iteration, once it has been stored to."""

    def explore(self, source: Source) -> None:
        """Show the observer one call. With state, a second follows, since the first may have read only zeros."""
        for _ in range(2 if self._graph.stores else 1):
            self(source)

    def __call__(self, source: Source) -> list[Array]:
        """Every node runs, whether or not an output needs it."""
        graph, values = self._graph, dict[int, Array]()
        state = self._state.copy()

        def given(index: int, iteration: int | None) -> Array:
            if (index, iteration) in state:
                return self._observe(index, iteration or 0, state[index, iteration])
            return np.asarray(source(index, iteration), np.float32)

        def value(index: int) -> Array:
            # Inputs and weights are made when they are needed and not kept: all of a large model's would not fit.
            return values[index] if index in values else given(index, None)

        def run(index: int, iteration: int) -> None:
            node = graph.nodes[index]
            if node.op == Op.EACH:
                values[index] = given(node.operands[0], iteration)
            elif node.op == Op.STORE:
                target, successor = node.operands
                part = graph.nodes[target]
                self._state[(part.operands[0], iteration) if part.op == Op.EACH else (target, None)] = value(successor)
            elif node.op == Op.STACK:
                if not iteration:
                    values[index] = np.empty(node.type.shape, np.float32)
                values[index][iteration] = value(node.operands[0])
            elif node.op == Op.CACHED:
                values[index] = self._cached.setdefault(index, value(node.operands[0]))
            elif not node.on_host and node.op not in HOST_OPS:
                with np.errstate(all="ignore"):
                    result = np.asarray(_apply(node, list(map(value, node.operands))), np.float32)
                values[index] = self._observe(index, iteration, result)

        done = 0
        for loop in graph.loops:
            for index in range(done, loop.end):
                run(index, 0)
            carries = {graph.nodes[index].operands[0]: index for index in graph.yields(loop)}
            for iteration in range(1, loop.iterations):
                values.update({carry: values[result] for carry, result in carries.items()})
                for index in range(loop.first, loop.end):
                    if index not in carries:
                        run(index, iteration)
            done = loop.end
        for index in range(done, len(graph.nodes)):
            run(index, 0)
        return [value(output) for output in graph.outputs]


def _apply(node: Node, operands: list[Array]) -> Array:
    shape, attributes = node.type.shape, node.attributes
    match node.op, operands:
        case Op.SCALAR, []:
            return np.full(shape, attributes.value)
        case (Op.CARRY, [x]) | (Op.YIELD, [_, x]):
            return x
        case Op.RESHAPE, [x]:
            return x.reshape(shape)
        case Op.TRANSPOSE, [x]:
            return x.transpose(attributes.order)
        case Op.SLICE, [x]:
            return x[tuple(map(slice, attributes.starts, np.add(attributes.starts, shape)))]
        case Op.BROADCAST, [x]:
            return np.broadcast_to(x, shape)
        case Op.PAD, [x]:
            after = np.subtract(shape, x.shape) - attributes.starts
            return np.pad(x, list(zip(attributes.starts, after, strict=True)))
        case Op.TAKE, [x]:
            return take(x, attributes.axis, attributes.order)
        case Op.CONCAT, _:
            return np.concatenate(operands, attributes.axis)
    return np.asarray(evaluate(node.op, operands, attributes))
