"""What the simulated host does for each of its functions. Packages name these, so their meanings must never change."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipubuild.ir.graph import Node
from ipubuild.support.arrays import Array
from ipubuild.target.precision import ABSORBING, F16_LARGEST, MASKED


class IndexRangeError(ValueError):
    """Says which index is out of range."""


def evaluate(node: Node, operands: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        if node.op in _ELEMENTWISE:
            return np.asarray(_ELEMENTWISE[node.op](*operands))
        return np.asarray(_SHAPED[node.op](node, *operands))


def _divide(left: Array, right: Array) -> Any:
    """Integers round towards zero."""
    return left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right


def _slice(node: Node, x: Array) -> Array:
    steps = node.attributes.steps or (1,) * x.ndim
    for axis, (start, step, length) in enumerate(zip(node.attributes.starts, steps, node.type.shape, strict=True)):
        x = x.take(start + step * np.arange(length), axis)
    return x


def taken(x: Array, axis: int, runs: Sequence[int]) -> Array:
    """The index -1 finds the zeros that are appended here."""
    triples = zip(runs[::3], runs[1::3], runs[2::3], strict=True)
    indices = np.concatenate([first + step * np.arange(count) for first, step, count in triples])
    return np.concatenate([x, np.zeros_like(x.take([0], axis))], axis).take(indices, axis)


def _checked(indices: Array, low: Any, stop: Any) -> Array:
    if (outside := (indices < low) | (indices >= stop)).any():
        at = np.unravel_index(outside.argmax(), outside.shape)
        low, stop = (np.broadcast_to(bound, outside.shape)[at] for bound in (low, stop))
        raise IndexRangeError(
            f"{list(map(int, at))} is {indices[at]}, which is out of range; keep it from {low} to {stop - 1}"
        )
    return indices.astype(np.int64)


def _gather(node: Node, x: Array, indices: Array) -> Array:
    length = x.shape[node.attributes.axis]
    return np.take(x, _checked(indices, -length, length), node.attributes.axis)


def _gather_elements(node: Node, x: Array, indices: Array) -> Array:
    places, length = list(np.indices(node.type.shape, sparse=True)), x.shape[node.attributes.axis]
    places[node.attributes.axis] = _checked(indices, -length, length)
    return x[tuple(places)]


def _gather_nd(node: Node, x: Array, indices: Array) -> Any:
    """The two operands share the axes before the node's."""
    shared = node.attributes.axis
    lengths = np.array(x.shape[shared:][: indices.shape[-1]])
    places = np.moveaxis(_checked(indices, -lengths, lengths), -1, 0)
    return x[(*np.indices(indices.shape[:-1], sparse=True)[:shared], *places)]


def _ranked(node: Node, x: Array) -> Array:
    axis, from_end = node.attributes.axis, bool(node.attributes.steps)
    keys = np.flip(x, axis) if from_end else x
    if node.op == "arg_max":
        keys = -keys if keys.dtype.kind == "f" else ~keys
    if node.type.shape[axis] == 1:
        places = keys.argmin(axis, keepdims=True)
    else:
        places = keys.argsort(axis, kind="stable").take(range(node.type.shape[axis]), axis)
    return np.asarray(x.shape[axis] - 1 - places if from_end else places)


def _attention_mask(node: Node, bias: Array) -> Array:
    """What attention takes, for `bias` to be added to its scaled scores: each row less its largest value."""
    top = bias.max(axis=-1, keepdims=True)
    rest = np.where(bias == top, 0, bias - top) * np.float32(math.sqrt(node.attributes.head_width))
    return np.where(rest <= MASKED, -F16_LARGEST, np.where(top <= ABSORBING, MASKED, rest)).astype(np.float32)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "abs": np.abs,
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "sign": np.sign,
    "result": lambda x: x,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "is_nan": np.isnan,
    "where": np.where,
}

_SHAPED: dict[str, Callable[..., Any]] = {
    "reshape": lambda node, x: x.reshape(node.type.shape),
    "transpose": lambda node, x: x.transpose(node.attributes.order),
    "broadcast": lambda node, x: np.broadcast_to(x, node.type.shape),
    "slice": _slice,
    "take": lambda node, x: taken(x, node.attributes.axis, node.attributes.order),
    "concat": lambda node, *parts: np.concatenate(parts, node.attributes.axis),
    "look_up": _gather,
    "gather": _gather,
    "gather_elements": _gather_elements,
    "gather_nd": _gather_nd,
    "sum": lambda _, x: x.sum(axis=-1, keepdims=True),
    "max": lambda _, x: x.max(axis=-1, keepdims=True),
    "min": lambda _, x: x.min(axis=-1, keepdims=True),
    "arg_max": _ranked,
    "arg_min": _ranked,
    "running_sum": lambda node, x: x.cumsum(node.attributes.axis),
    "attention_mask": _attention_mask,
    "visible_rows": lambda _, bias: (bias > -np.inf).any(axis=-1, keepdims=True),
    "shift_rows": lambda _, x: np.maximum(x - x.max(axis=-1, keepdims=True), MASKED),
}
