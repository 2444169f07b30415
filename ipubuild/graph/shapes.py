"""Whether a graph that did not come from the builder, such as a stored one, has consistent shapes."""

import math

import numpy as np

from ipubuild.graph.nodes import HOST_OPS, VIEW_OPS, Graph, Node, Op
from ipubuild.graph.views import Motion, Move, Shape, View

MAX_ELEMENTS = 2**31 - 1
"""More than fit on the chip in any precision."""
MAX_RANK = 16


def is_well_formed(graph: Graph) -> bool:
    for index, node in enumerate(graph.nodes):
        if not _is_shape(node.type.shape) or not all(0 <= operand < index for operand in node.operands):
            return False
        if not _follows(node, [graph.nodes[operand].type.shape for operand in node.operands]):
            return False
    return all(0 <= output < len(graph.nodes) for output in graph.outputs)


def moves_fit(view: View) -> bool:
    shapes = [view.base, *(move.shape for move in view.moves)]
    return all(map(_is_shape, shapes)) and all(map(_move_fits, shapes, view.moves))


def _is_shape(shape: Shape) -> bool:
    return len(shape) <= MAX_RANK and all(length > 0 for length in shape) and math.prod(shape) <= MAX_ELEMENTS


def _follows(node: Node, operands: list[Shape]) -> bool:
    shape = node.type.shape
    match operands:
        case []:
            return node.op in HOST_OPS
        case [operand] if node.op in VIEW_OPS:
            return _move_fits(operand, node.move)
        case [operand]:
            return node.op in (Op.GELU, Op.CAST, Op.CACHED) and operand == shape
        case [(*left, rows, depth), (*right, right_depth, columns)] if node.op is Op.GEMM:
            return (
                depth == right_depth and shape[-2:] == (rows, columns) and _broadcast(shape[:-2], (*left,), (*right,))
            )
        case [left, right]:
            return node.op in (Op.ADD, Op.MULTIPLY) and _broadcast(shape, left, right)
    return False


def _move_fits(before: Shape, move: Move) -> bool:
    match move.motion:
        case Motion.RESHAPE:
            return math.prod(before) == math.prod(move.shape)
        case Motion.BROADCAST:
            return _broadcast(move.shape, move.shape, before)
        case Motion.TRANSPOSE:
            permutes = sorted(move.arguments) == list(range(len(before)))
            return permutes and move.shape == tuple(before[axis] for axis in move.arguments)
        case Motion.SLICE:
            axes = zip(move.arguments, move.shape, before, strict=False)
            same_rank = len(move.arguments) == len(move.shape) == len(before)
            return same_rank and all(0 <= start <= length - kept for start, kept, length in axes)


def _broadcast(result: Shape, first: Shape, second: Shape) -> bool:
    try:
        return np.broadcast_shapes(first, second) == result
    except ValueError:
        return False
