"""Which neighbours one kernel could take in. Whether it does is a decision of its plan."""

import math
from collections import defaultdict
from typing import NamedTuple

from ipubuild.ir.graph import Graph, Node, Op
from ipubuild.ir.views import Shape
from ipubuild.target.precision import Precision


class Fusion(NamedTuple):
    add: int | None
    """A bias before a GELU, or a sum before a LayerNorm, that nothing else reads."""
    cast: int | None
    """A cast to FP8 that is the only reader of the result."""


def fusions(graph: Graph) -> dict[int, Fusion]:
    needed = graph.needed_for(graph.outputs)
    readers: dict[int, list[int]] = defaultdict(list)
    for index in needed:
        for operand in graph.nodes[index].operands:
            readers[operand].append(index)

    def only_reader(index: int) -> int | None:
        alone = len(readers[index]) == 1 and index not in graph.outputs
        return readers[index][0] if alone and graph.loop_of(index) == graph.loop_of(readers[index][0]) else None

    found = {}
    for index in needed:
        node = graph.nodes[index]
        if node.op in (Op.GELU, Op.LAYER_NORM):
            add, cast = node.operands[0], only_reader(index)
            takes_add = only_reader(add) == index and _suits(node, graph.nodes[add], graph)
            narrows = (
                cast is not None
                and graph.nodes[cast].op is Op.CAST
                and graph.nodes[cast].type.precision is Precision.FP8
            )
            whole_words = node.op is Op.GELU or node.type.shape[-1] % 4 == 0
            found[index] = Fusion(
                add if takes_add else None,
                cast if narrows and whole_words and node.type.precision is Precision.F16 else None,
            )
    return found


def is_row_of(shape: Shape, matrix: Shape) -> bool:
    """Whether a tensor is one row, which broadcasts over the several rows of another."""
    return math.prod(matrix[:-1]) > 1 and math.prod(shape) == matrix[-1] == math.prod(shape[-1:])


def _suits(node: Node, add: Node, graph: Graph) -> bool:
    shapes = [graph.nodes[operand].type.shape for operand in add.operands]
    if add.op is not Op.ADD or node.type.shape not in shapes:
        return False
    if node.op is Op.LAYER_NORM:
        return shapes[0] == shapes[1]
    return any(is_row_of(shape, node.type.shape) for shape in shapes)
