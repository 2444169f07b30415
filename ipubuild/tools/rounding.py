"""Finding the tensors that need F32, by rounding each operator's operands and result on sample inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.arithmetic import COMPARISONS
from ipubuild.ir.graph import VIEW_OPS, Graph, Node, Op
from ipubuild.ir.operators import OPERATORS, Family, evaluate
from ipubuild.ir.package.contents import Weights
from ipubuild.support.arrays import Array
from ipubuild.target.precision import F16_LARGEST
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.tensors import Tensors

TOLERANCE = 0.01
"""The error that one operator may have in F16, as a share of its result's norm."""


@step(layer="validate")
def find_wide_tensors(graph: Graph, weights: Weights, sample: dict[int, Array], margin: int) -> dict[int, str]:
    """The nodes that need F32, each with the reason. `margin` is the doublings of range to leave spare."""
    trial, tensors = _Trial(graph, F16_LARGEST / 2**margin), Tensors(weights, sample).source(graph)

    def source(node: int, iteration: int | None) -> Array:
        return trial.observe(node, iteration, np.asarray(tensors(node, iteration), np.float32))

    with np.errstate(all="ignore"):
        Reference(graph, trial.observe).explore(source)
    return trial.found


class _Trial:
    def __init__(self, graph: Graph, limit: float) -> None:
        self._nodes, self._limit = graph.nodes, limit
        self._values: dict[int, Array] = {}
        self._yields: dict[int, list[int]] = defaultdict(list)
        for loop in graph.loops:
            for carry, value in (graph.nodes[index].operands for index in graph.yields(loop)):
                self._yields[carry].append(value)
        self.found: dict[int, str] = {}

    def observe(self, index: int, _: int | None, value: Array) -> Array:
        node = self._nodes[index]
        if node.op in OPERATORS and node.op not in (Op.CAST, Op.COPY, *COMPARISONS):
            self._try(index, [self._value(operand) for operand in node.operands], value)
        is_given = node.op in (Op.INPUT, Op.STATE) and all(self._nodes[x].op == Op.INPUT for x in node.operands)
        if is_given and (largest := float(np.abs(_finite(value)).max())) > self._limit:
            self.found.setdefault(index, f"reaches {largest:.3g}")  # F16 refuses it, even if no result shows it.
        self._values[index] = value
        if node.op == Op.YIELD:
            self._values[node.operands[0]] = value
        return value

    def _value(self, index: int) -> Array:
        node = self._nodes[index]
        return self._values[node.operands[0] if node.op == Op.EACH else index]

    def _try(self, index: int, operands: list[Array], result: Array) -> None:
        node, largest = self._nodes[index], float(np.abs(_finite(result)).max())
        if largest > self._limit:
            self.found.setdefault(index, f"reaches {largest:.3g}")
        elif _differs(_rounded(result), result):
            self.found.setdefault(index, f"stays within {largest:.3g}")
        if node.op == Op.ATTENTION and _differs(_with_rounded_scores(node, *operands), result):
            self.found.setdefault(index, "its scores are too large")
        exact = [self._nodes[operand].op == Op.SCALAR for operand in node.operands]
        rounded = [x if is_exact else _rounded(x) for x, is_exact in zip(operands, exact, strict=True)]
        if not _differs(evaluate(node.op, rounded, node.attributes), result):
            return
        for position, operand in enumerate(node.operands):
            one_rounded = [*operands[:position], rounded[position], *operands[position + 1 :]]
            if _differs(evaluate(node.op, one_rounded, node.attributes), result, TOLERANCE / len(operands)):
                for source in list(self._sources(operand, set())) or [index]:
                    self.found.setdefault(source, "rounding it changes what is made of it")

    def _sources(self, index: int, seen: set[int]) -> Iterator[int]:
        """The operators and inputs whose rounding shows in a tensor as much as its own does."""
        node, earlier = self._nodes[index], list[int]()
        if index in seen or node.op in (Op.WEIGHT, Op.SCALAR):
            return
        seen.add(index)
        if node.op in VIEW_OPS | {Op.CONCAT, Op.CAST, Op.COPY, Op.EACH, Op.CARRY, Op.YIELD}:
            earlier = [*node.operands, *self._yields[index]]
        else:
            yield index
            if node.op in OPERATORS and OPERATORS[node.op].family is Family.ELEMENTWISE:
                least = _rms(self._value(index)) / 4 if node.op in ("add", "subtract") else 0
                earlier = [operand for operand in node.operands if _rms(self._value(operand)) >= least]
        for operand in earlier:
            if operand in self._values:  # In the first iteration, nothing has been yielded yet.
                yield from self._sources(operand, seen)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _rms(values: Array) -> float:
    return math.sqrt(np.square(_finite(values), dtype=float).mean())


def _rounded(values: Array) -> Array:
    return np.clip(values, -F16_LARGEST, F16_LARGEST).astype(np.float16).astype(np.float32)


def _differs(found: Array, wanted: Array, tolerance: float = TOLERANCE) -> bool:
    error = np.where(np.isfinite(wanted), found - wanted, 0)
    return not math.sqrt(np.square(error, dtype=float).mean()) <= tolerance * _rms(wanted)


def _with_rounded_scores(node: Node, query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
    scores = _rounded(query @ key.swapaxes(-1, -2))
    if mask is not None:
        scores = _rounded(OPERATORS["mask"].meaning(scores, mask))
    weights = OPERATORS[Op.SOFTMAX].meaning(scores / math.sqrt(node.attributes.head_width or query.shape[-1]))
    return np.asarray(weights @ value)
