"""What each operator asks of its operands, and what it gives. The builder and the package reader both ask here."""

import math
from collections.abc import Sequence

import numpy as np

from ipubuild.ir.graph import BINARY_OPS, HOST_OPS, UNARY_OPS, VIEW_OPS, Graph, Node, Op, TensorType
from ipubuild.ir.views import Motion, Move, Shape, View, show_shape
from ipubuild.target.precision import FP8_SCALES, Precision

MAX_ELEMENTS = 2**31 - 1
"""More than fit on the chip in any precision."""
MAX_RANK = 16
MAX_ITERATIONS = 4096


class RuleError(ValueError):
    """Says what is wrong and what to do, but not where."""


def result_type(op: Op, operands: Sequence[TensorType]) -> TensorType:
    """For the operators whose operands decide it."""
    match op, operands:
        case Op.GEMM, (left, right):
            return _gemm(left, right)
        case Op.ATTENTION, (query, key, value):
            return _attention(query, key, value)
        case Op.ATTENTION, (query, key, value, mask):
            result, scores = _attention(query, key, value), (*query.shape[:-1], *key.shape[-2:-1])
            fits = mask.precision is Precision.F16 and broadcast_shape(mask.shape, scores) == scores
            _require(fits, f"the mask must be f16, and broadcast to the scores' shape {show_shape(scores)}")
            return result
        case Op.SOFTMAX, (value,):
            _require(value.shape and value.precision is Precision.F16, "it works along an axis, in f16; cast first")
            return value
        case Op.LAYER_NORM, (value, scale, bias):
            _same_wide_precision(operands)
            _require(
                value.shape and scale.shape == bias.shape == value.shape[-1:],
                "the scale and the bias must be vectors as long as the last axis",
            )
            _require(value.shape[-1] % 2 == 0, "the kernel needs an even width; pad or slice the last axis")
            return value
        case _, (left, right) if op in BINARY_OPS:
            _same_wide_precision(operands)
            return left._replace(shape=broadcast_shape(left.shape, right.shape))
        case _, (value,) if op in UNARY_OPS:
            _same_wide_precision(operands)
            return value
        case Op.CACHED | Op.CARRY, (value,):
            return value
        case Op.EACH, (value,):
            return value._replace(shape=value.shape[1:])
        case Op.YIELD, (carry, value):
            _require(carry == value, "a carried value must keep its shape and precision from one iteration to the next")
            return carry
    raise RuleError(f"it cannot take {len(operands)} operands")


def require_type(tensor: TensorType) -> None:
    _require(all(length > 0 for length in tensor.shape), f"every axis of the shape {tensor.shape} must be at least 1")
    _require(
        math.prod(tensor.shape) <= MAX_ELEMENTS and len(tensor.shape) <= MAX_RANK,
        f"{tensor} does not fit on any number of tiles; keep it within {MAX_ELEMENTS:,} elements and {MAX_RANK} axes",
    )
    scales = FP8_SCALES if tensor.precision is Precision.FP8 else range(1)
    _require(
        tensor.scale in scales,
        f"the scale is {tensor.scale}; only fp8 has one, from {FP8_SCALES[0]} to {FP8_SCALES[-1]}",
    )


def require_move(before: Shape, move: Move) -> None:
    shape = show_shape(move.shape)
    match move.motion:
        case Motion.RESHAPE:
            _require(
                math.prod(before) == math.prod(move.shape),
                f"{math.prod(before)} elements cannot take the shape {shape}",
            )
        case Motion.BROADCAST:
            _require(broadcast_shape(before, move.shape) == move.shape, f"it cannot be broadcast to {shape}")
        case Motion.TRANSPOSE:
            _require(
                sorted(move.arguments) == list(range(len(before))),
                f"the order {move.arguments} must name each axis once",
            )
            _require(move.shape == tuple(before[axis] for axis in move.arguments), f"the order does not give {shape}")
        case Motion.SLICE:
            _require(len(move.arguments) == len(move.shape) == len(before), "a slice keeps every axis")
            for start, kept, length in zip(move.arguments, move.shape, before, strict=True):
                _require(0 <= start < start + kept <= length, f"{start}:{start + kept} must be a part of 0:{length}")
        case Motion.PAD:
            require_move(move.shape, Move(Motion.SLICE, before, move.arguments))


def require_view(view: View) -> None:
    shapes = [view.base, *(move.shape for move in view.moves)]
    for shape in shapes:
        require_type(TensorType(shape, Precision.F32))
    for before, move in zip(shapes, view.moves, strict=False):
        require_move(before, move)


def require_node(node: Node, operands: Sequence[TensorType]) -> None:
    if node.op in VIEW_OPS and len(operands) == 1:
        require_move(operands[0].shape, node.move)
        _require(operands[0][1:] == node.type[1:], "a view keeps its precision")
    elif node.op is Op.CAST and len(operands) == 1:
        _require(operands[0].shape == node.type.shape, "a cast keeps its shape")
        _require(operands[0].precision is not node.type.precision, "to change only the scale, cast through f16")
    elif operands or node.op not in HOST_OPS:
        _require(result_type(node.op, operands) == node.type, f"it does not give {node.type}")
    _require(0 <= node.epsilon < math.inf, f"epsilon is {node.epsilon}; give a number from 0 up")
    require_type(node.type)


def require_graph(graph: Graph) -> None:
    """For a graph that did not come from the builder, such as a stored one."""
    _require(all(0 <= output < len(graph.nodes) for output in graph.outputs), "an output is no node")
    for index, node in enumerate(graph.nodes):
        _require(all(0 <= operand < index for operand in node.operands), f"node {index} has an operand out of order")
        require_node(node, [graph.nodes[operand].type for operand in node.operands])
        loop = graph.loop_of(index)
        _require(loop or node.op not in (Op.CARRY, Op.EACH, Op.YIELD), f"node {index} is outside every loop")
        if loop and node.op is Op.EACH:
            whole = graph.nodes[node.operands[0]]
            _require(
                whole.op in HOST_OPS and whole.type.shape[:1] == (loop.iterations,), f"node {index} cannot be stepped"
            )
    for before, loop in zip((0, *(it.end for it in graph.loops)), graph.loops, strict=False):
        _require(before <= loop.first < loop.end <= len(graph.nodes), "its loops overlap")
        _require(1 <= loop.iterations <= MAX_ITERATIONS, f"a loop has {loop.iterations} iterations")


def broadcast_shape(first: Shape, second: Shape) -> Shape:
    try:
        return tuple(np.broadcast_shapes(first, second))
    except ValueError:
        raise RuleError(
            f"{show_shape(first)} and {show_shape(second)} do not broadcast; each axis must be equal or 1"
        ) from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise RuleError(fault)


def _same_wide_precision(operands: Sequence[TensorType]) -> None:
    _require(
        all(it.precision is not Precision.FP8 for it in operands), "only a GEMM computes in fp8; cast to f16 first"
    )
    _require(len({it.precision for it in operands}) == 1, "the precisions differ; cast one operand")


def _gemm(left: TensorType, right: TensorType) -> TensorType:
    matrices = min(len(left.shape), len(right.shape)) >= 2
    _require(
        matrices and left.shape[-1] == right.shape[-2],
        "the operands must be [..., M, K] and [..., K, N] with the same K",
    )
    _require(left.precision is right.precision, "the precisions differ; cast one operand")
    shape = (*broadcast_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return TensorType(shape, Precision.F16 if left.precision is Precision.FP8 else left.precision)


def _attention(query: TensorType, key: TensorType, value: TensorType) -> TensorType:
    agree = len(query.shape) == len(key.shape) >= 2 and query.shape[:-2] == key.shape[:-2]
    agree = agree and query.shape[-1] == key.shape[-1] and key.shape[:-1] == value.shape[:-1]
    _require(agree, "the operands must be [..., Q, D], [..., K, D] and [..., K, V] with the same leading axes")
    _require({query.precision, key.precision, value.precision} == {Precision.F16}, "it works in f16; cast the operands")
    return TensorType((*query.shape[:-1], value.shape[-1]), Precision.F16)
