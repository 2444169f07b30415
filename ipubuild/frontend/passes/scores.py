"""Attention whose scores may be too large for F16, and the same attention in operators that have F32 kernels.

A softmax needs the differences between its scores. F16 resolves those to 1/64 at a score of 30, but only to 8 at
10,000. The size of the scores is estimated from the weights, starting at the nearest norms.

If no norm or embedding lies between the inputs and the queries, the size is unknown, and the scores are F32 if there
are at most 1,048,576. An attention with F32 scores is compiled operator by operator.
"""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor, in_order
from ipubuild.frontend.operations import BOOL, add, elementwise, make, matmul, multiply, swap_last_two
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.ir.graph import VIEW_OPS, Op
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.target.precision import MASKED

_LARGE = 30
"""An RMS of the scores from which F16 is too coarse."""
_MOST_UNKNOWN_SCORES = 2**20
"""Scores in F32 are all stored at once. More than this stay in F16, unless they are known to be large."""
_HIDING = 1e4
"""Constants from this size on are taken for masks, and left out of the estimates."""
_DEEPENING = 1e30
"""The factor for a mask's hiding values, which must absorb any score."""
_SAME_SIZE = VIEW_OPS | {Op.CONCAT, Op.COPY, "look_up"}
_AT_MOST_ONE = {"sin", "cos", "sigmoid", "erf", Op.SOFTMAX}


def large_scores(draft: Draft) -> dict[Tensor, list[Tensor]]:
    """Each such attention or softmax, with the operators from its product of queries and keys up to it.

    Those of one shape are judged together, so that equal layers stay equal.
    """
    groups: dict[object, dict[Tensor, list[Tensor]]] = defaultdict(dict)
    for tensor in draft.tensors:
        if chain := [tensor] if tensor.op == Op.ATTENTION else _chain(tensor):
            groups[tensor.op, *(operand.shape for operand in tensor.operands[:2])][tensor] = chain
    sizes, found = _Sizes(), dict[Tensor, list[Tensor]]()
    for group in groups.values():
        known = [size for size in map(sizes.of_scores, group) if size < math.inf]
        if max(known) > _LARGE if known else _score_count(next(iter(group))) <= _MOST_UNKNOWN_SCORES:
            found |= group
    return found


def with_wide_scores(draft: Draft, named: Collection[Tensor], narrow: Collection[Tensor]) -> Draft:
    """Attention is taken apart if its scores are large or it or an operand is `named`, unless it is among `narrow`."""
    large = large_scores(draft)
    chains = {tensor for chain in large.values() for tensor in chain}

    def rule(tensor: Tensor) -> Tensor | None:
        if tensor.op == "mask" and tensor in chains:
            return _masked(*tensor.operands)
        if tensor.op != Op.ATTENTION or tensor in narrow:
            return None
        sources = in_order([tensor], lambda x: x.operands if x is tensor or x.op in _SAME_SIZE else [])
        return _taken_apart(tensor) if tensor in large or any(x in named for x in sources) else None

    return rewritten(draft, rule)


def _taken_apart(attention: Tensor) -> Tensor:
    query, key, value, *masks = attention.operands
    scores = matmul(query, swap_last_two(key))
    scores = multiply(_masked(scores, *masks) if masks else scores, _head_width(attention) ** -0.5)
    return matmul(make(Op.SOFTMAX, [scores], scores.shape), value)


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    hides = elementwise("less_equal", mask, MASKED, dtype=BOOL)
    return add(scores, elementwise("where", hides, multiply(mask, _DEEPENING), mask))


def _head_width(attention: Tensor) -> int:
    return attention.attributes.head_width or attention.operands[0].shape[-1]


def _score_count(tensor: Tensor) -> int:
    return math.prod(tensor.shape[:-1]) * tensor.operands[1].shape[-2] if tensor.op == Op.ATTENTION else tensor.size


def _is_link(tensor: Tensor) -> bool:
    return tensor.op in VIEW_OPS or (tensor.op in OPERATORS and OPERATORS[tensor.op].family is Family.ELEMENTWISE)


def _chain(softmax: Tensor) -> list[Tensor]:
    """The way to a softmax from products of two computed matrices. It is empty if there are none."""
    if softmax.op != Op.SOFTMAX:
        return []
    chain: list[Tensor] = []
    for tensor in in_order([softmax], lambda x: x.operands if x is softmax or _is_link(x) else []):
        is_product = tensor.op == Op.GEMM and all(operand.value is None for operand in tensor.operands)
        if is_product or any(operand in chain for operand in tensor.operands):
            chain.append(tensor)
    return chain


class _Sizes:
    """Estimates of each tensor's RMS, as if operands were independent. It is infinite if it follows an input's."""

    def __init__(self) -> None:
        self._known: dict[Tensor, float] = {}

    def of_scores(self, tensor: Tensor) -> float:
        if tensor.op == Op.SOFTMAX:
            return self._of(tensor.operands[0])
        query, key, *_ = tensor.operands
        if query.value is not None:  # Such as a learnt probe. Only the keys can then be large.
            query, key = key, query
        return _dot(self._of(query), self._of(key), query.shape[-1]) / math.sqrt(_head_width(tensor))

    def _of(self, root: Tensor) -> float:
        for tensor in in_order([root], lambda x: [] if x in self._known else _sources(x)):
            if tensor not in self._known:
                self._known[tensor] = _size(tensor, [self._known[source] for source in _sources(tensor)])
        return self._known[root]


def _sources(tensor: Tensor) -> list[Tensor]:
    """The operands that its size depends on."""
    if tensor.op in OPERATORS and OPERATORS[tensor.op].normalizes:
        return tensor.operands[1:]
    if tensor.op in _AT_MOST_ONE or tensor.is_mask or not (tensor.op in OPERATORS or tensor.op in _SAME_SIZE):
        return []
    return tensor.operands[2:3] if tensor.op == Op.ATTENTION else tensor.operands


def _dot(left: float, right: float, length: int) -> float:
    """Keys that are given, as a cache's are, count as ordinary where the queries are known."""
    return left * (right if right < math.inf else 1) * math.sqrt(length) if right else 0


def _size(tensor: Tensor, sources: list[float]) -> float:
    if tensor.value is not None:
        values = np.asarray(tensor.value, np.float32)
        return math.sqrt(np.square(values[np.abs(values) < _HIDING]).sum(dtype=float) / max(values.size, 1))
    if not sources:
        return math.inf if tensor.op == Op.INPUT and tensor.is_float else 1
    match tensor.op:
        case Op.GEMM if tensor.operands[0].value is None:
            return _dot(sources[0], sources[1], tensor.operands[0].shape[-1])
        case Op.GEMM:
            return _dot(sources[1], sources[0], tensor.operands[0].shape[-1])
        case Op.MULTIPLY:
            return math.prod(sources) if all(sources) else 0
        case "divide" if tensor.operands[1].value is None:
            return 1  # Most likely a norm.
        case "divide":
            return sources[0] / (sources[1] or 1)
        case "tanh":  # Scores that are capped with it are mostly far below their cap.
            return min(*sources, 1)
        case "add" | "subtract":
            return math.hypot(*sources)
    return max(sources)
