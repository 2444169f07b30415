"""What each operator asks of its operands, and what it gives. The builder and the package reader both ask here."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ipubuild.ir.graph import HOST_OPS, VIEW_OPS, Graph, HostType, Node, Op, TensorType
from ipubuild.ir.host_functions import HOST_FUNCTIONS, INDEXING, RESULT
from ipubuild.ir.index_runs import ZERO
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.ir.views import Move, Shape, View, ViewKind, show_shape
from ipubuild.target.precision import FP8_SCALES, Precision

MAX_ELEMENTS = 2**31 - 1
"""More than fit on the chip in any precision."""
MAX_RANK = 16
MAX_ITERATIONS = 4096


class RuleError(ValueError):
    """Says what is wrong and what to do, but not where."""


def result_type(op: str, operands: Sequence[TensorType]) -> TensorType:
    """For the operators whose operands decide it."""
    match op, operands:
        case Op.CACHED | Op.CARRY, (value,):
            return value
        case Op.EACH, (value,):
            return value._replace(shape=value.shape[1:])
        case Op.YIELD, (carry, value):
            _require(carry == value, "a carried value must keep its shape and precision from one iteration to the next")
            return carry
        case Op.STORE, (state, value):
            _require(state == value, "a state must keep its shape and precision from one call to the next")
            return state
    _require(op in OPERATORS, f"there is no such operator of {len(operands)} operands")
    operator = OPERATORS[op]
    masked = operator.family is Family.ATTENTION and len(operands) == operator.operand_count + 1
    _require(masked or len(operands) == operator.operand_count, f"it cannot take {len(operands)} operands")
    if operator.family is Family.MATMUL:
        return _gemm(*operands)
    if operator.family is Family.ATTENTION:
        return _attention(*operands)
    first, *others = operands
    _require(all(x.dtype is not Precision.FP8 for x in operands), "only a GEMM computes in fp8; cast to f16 first")
    _require(all(other.dtype is first.dtype for other in others), "the precisions differ; cast one operand")
    if operator.family is Family.ELEMENTWISE:
        return first._replace(shape=functools.reduce(broadcast_shape, (operand.shape for operand in operands)))
    _require(first.shape, "it works along the last axis, and a scalar has none")
    vectors = all(other.shape == first.shape[-1:] for other in others)
    _require(vectors, "the scale and any bias must be vectors as long as the last axis")
    return first._replace(shape=(*first.shape[:-1], 1)) if operator.reduces else first


def concat_type(operands: Sequence[TensorType], axis: int) -> TensorType:
    _require(operands and all(0 <= axis < len(operand.shape) for operand in operands), f"there is no axis {axis}")
    length = sum(operand.shape[axis] for operand in operands)
    joined = {x._replace(shape=(*x.shape[:axis], length, *x.shape[axis + 1 :])) for x in operands}
    _require(len({result.shape for result in joined}) == 1, f"the shapes may differ only in axis {axis}")
    _require(len(joined) == 1, "the precisions differ; cast one operand")
    return joined.pop()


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
    match move.kind:
        case ViewKind.RESHAPE:
            _require(
                math.prod(before) == math.prod(move.shape),
                f"{math.prod(before)} elements cannot take the shape {shape}",
            )
        case ViewKind.BROADCAST:
            _require(broadcast_shape(before, move.shape) == move.shape, f"it cannot be broadcast to {shape}")
        case ViewKind.TRANSPOSE:
            _require(
                sorted(move.arguments) == list(range(len(before))),
                f"the order {move.arguments} must name each axis once",
            )
            _require(move.shape == tuple(before[axis] for axis in move.arguments), f"the order does not give {shape}")
        case ViewKind.SLICE:
            _require(len(move.arguments) == len(move.shape) == len(before), "a slice keeps every axis")
            for start, kept, length in zip(move.arguments, move.shape, before, strict=True):
                _require(0 <= start < start + kept <= length, f"{start}:{start + kept} must be a part of 0:{length}")
        case ViewKind.PAD:
            require_move(move.shape, Move(ViewKind.SLICE, before, move.arguments))
        case ViewKind.TAKE:
            _require_take(before, move)


def _require_take(before: Shape, move: Move) -> None:
    _require(len(move.arguments) % 3 == 1 and 0 <= move.arguments[0] < len(before), "a take has an axis, then runs")
    axis, *runs = move.arguments
    for first, step, count in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        inside = all(0 <= index < before[axis] for index in (first, first + step * (count - 1)))
        _require(count > 0 and (inside or (first, step) == (ZERO, 0)), f"an index is not in 0:{before[axis]}")
    taken = (*before[:axis], sum(runs[2::3]), *before[axis + 1 :])
    _require(move.shape == taken, f"the indices do not give {show_shape(move.shape)}")


def require_view(view: View) -> None:
    shapes = [view.base, *(move.shape for move in view.moves)]
    for shape in shapes:
        require_type(TensorType(shape, Precision.F32))
    for before, move in zip(shapes, view.moves, strict=False):
        require_move(before, move)


def require_node(node: Node, operands: Sequence[TensorType]) -> None:
    """For a node of the chip's."""
    match node.op, operands:
        case Op.INPUT, [fed] if isinstance(fed.dtype, HostType):
            _require(fed.shape == node.type.shape, "an input has the shape of what the host feeds it")
        case Op.STATE, [first, *others] if isinstance(first.dtype, HostType):
            shapes = {(len(operands),) * bool(others) + operand.shape for operand in operands}
            _require(shapes == {node.type.shape}, "a state has the shape of the inputs that set it")
        case _ if any(isinstance(operand.dtype, HostType) for operand in operands):
            raise RuleError("the host's values reach the chip through inputs only")
        case Op.INPUT | Op.WEIGHT, []:
            pass
        case Op.SCALAR, []:
            _require(math.prod(node.type.shape) == 1, "a scalar has one element")
        case Op.STACK, [value]:
            _require(value == node.type._replace(shape=node.type.shape[1:]), "a stack has one axis more than its parts")
        case Op.CAST, [value]:
            _require(value.shape == node.type.shape, "a cast keeps its shape")
            _require(value.dtype is not node.type.dtype, "to change only the scale, cast through f16")
        case Op.CONCAT, _:
            _require(concat_type(operands, node.attributes.axis) == node.type, f"it does not give {node.type}")
        case op, [value] if op in VIEW_OPS and not node.attributes.steps:
            require_move(value.shape, node.move)
            _require(value._replace(shape=node.type.shape) == node.type, "a view keeps its precision")
        case _:
            _require(result_type(node.op, operands) == node.type, f"it does not give {node.type}")
    epsilon = node.attributes.epsilon
    _require(0 <= epsilon < math.inf, f"epsilon is {epsilon}; give a number from 0 up")
    _require(node.attributes.head_width >= 0, "a head's width cannot be negative")
    require_type(node.type)


def _require_host_node(node: Node, operands: Sequence[Node]) -> None:
    """The simulator checks the rest, when it has computed the node."""
    is_source = node.op in (Op.INPUT, Op.CONSTANT)
    _require(not operands if is_source else operands and node.op in HOST_FUNCTIONS, f"the host has no such {node.op}")
    _require(node.op == RESULT or all(x.on_host for x in operands), "the host reads only the chip's results")
    _require(node.op not in INDEXING or len(operands) == 2, f"a {node.op} needs two operands")
    shape = node.type.shape
    _require(min(shape, default=0) >= 0 and math.prod(shape) <= MAX_ELEMENTS, f"{node.type} is out of range")


def require_graph(graph: Graph) -> None:
    """For a graph that did not come from the builder, such as a stored one."""
    on_chip = {index for index, node in enumerate(graph.nodes) if not node.on_host}
    _require(on_chip.issuperset(graph.outputs), "an output is no node of the chip's")
    for index, node in enumerate(graph.nodes):
        _require(all(0 <= operand < index for operand in node.operands), f"node {index} has an operand out of order")
        _require(node.op != RESULT or set(node.operands) <= set(graph.outputs), f"node {index} reads no output")
        operands, loop = [graph.nodes[operand] for operand in node.operands], graph.loop_of(index)
        if node.on_host:
            _require_host_node(node, operands)
        else:
            require_node(node, [operand.type for operand in operands])
        _require(loop or node.op not in (Op.CARRY, Op.EACH, Op.YIELD), f"node {index} is outside every loop")
        if node.op == Op.STACK:
            _require(loop and node.type.shape[:1] == (loop.iterations,), f"node {index} stacks no loop's iterations")
        if node.op == Op.STORE:
            state = graph.nodes[operands[0].operands[0]] if operands[0].op == Op.EACH else operands[0]
            _require(state.op == Op.STATE, f"node {index} stores to no state")
        if loop and node.op == Op.EACH:
            (whole,) = operands
            _require(
                whole.op in HOST_OPS and whole.type.shape[:1] == (loop.iterations,), f"node {index} cannot be stepped"
            )
    fed = {operand for node in graph.nodes if not node.on_host for operand in node.operands}
    _require(fed.isdisjoint(graph.tail()), "the chip reads what the host computes after the call")
    for before, loop in zip((0, *(loop.end for loop in graph.loops)), graph.loops, strict=False):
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


def _gemm(left: TensorType, right: TensorType) -> TensorType:
    matrices = min(len(left.shape), len(right.shape)) >= 2
    _require(
        matrices and left.shape[-1] == right.shape[-2],
        "the operands must be [..., M, K] and [..., K, N] with the same K",
    )
    _require(left.precision is right.precision, "the precisions differ; cast one operand")
    shape = (*broadcast_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return TensorType(shape, Precision.F16 if left.precision is Precision.FP8 else left.precision)


def _attention(query: TensorType, key: TensorType, value: TensorType, mask: TensorType | None = None) -> TensorType:
    agree = len(query.shape) == len(key.shape) >= 2 and query.shape[:-2] == key.shape[:-2]
    agree = agree and query.shape[-1] == key.shape[-1] and key.shape[:-1] == value.shape[:-1]
    _require(agree, "the operands must be [..., Q, D], [..., K, D] and [..., K, V] with the same leading axes")
    _require({query.precision, key.precision, value.precision} == {Precision.F16}, "it works in f16; cast the operands")
    if mask:
        scores = (*query.shape[:-1], key.shape[-2])
        fits = mask.precision is Precision.F16 and broadcast_shape(mask.shape, scores) == scores
        _require(fits, f"the mask must be f16, and broadcast to the scores' shape {show_shape(scores)}")
    return TensorType((*query.shape[:-1], value.shape[-1]), Precision.F16)
