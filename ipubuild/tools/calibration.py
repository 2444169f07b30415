"""Choosing each GEMM's FP8 scale from the values that sample inputs give it."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.graph import VIEW_OPS, Graph, Op
from ipubuild.ir.package.contents import Weights
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import FP8_LARGEST, FP8_SCALES, Precision
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.tensors import Tensors


class Range(NamedTuple):
    """The largest magnitudes of a GEMM's operands, over all iterations."""

    left: float
    right: float

    def scale_with(self, margin: int, gemm: str) -> int:
        """The smallest at which neither is clipped, plus `margin`. Both operands share it."""
        if not all(largest <= FP8_LARGEST * 2.0 ** FP8_SCALES[-1] for largest in self):
            raise InputError(f"{gemm}: its operands reach {max(self):g}, which no FP8 scale covers; check the samples")
        scale = max(math.ceil(math.log2(max(*self, 2.0**-100) / FP8_LARGEST)), FP8_SCALES[0]) + margin
        if scale not in FP8_SCALES:
            raise InputError(f"--margin {margin}: {gemm} would pass the largest scale, {FP8_SCALES[-1]}; give less")
        return scale


@step(layer="validate")
def measure_ranges(graph: Graph, weights: Weights, sample: dict[int, Array]) -> dict[int, Range]:
    """Run the F32 reference on one sample. Tensors that it lacks take their test values."""
    largest: dict[int, float] = defaultdict(float)
    tensors = Tensors(weights, sample).source(graph)

    def observe(node: int, iteration: int | None, value: Array) -> Array:
        largest[node] = float(np.maximum(largest[node], np.abs(value).max()))
        loop = graph.loop_of(node)
        if loop and graph.nodes[node].op == Op.YIELD and iteration != loop.iterations - 1:
            observe(graph.nodes[node].operands[0], None, value)  # Its carry has this value in the next iteration.
        return value

    def measured(node: int) -> float:
        while graph.nodes[node].op in VIEW_OPS | {Op.EACH, Op.CACHED} and node not in largest:
            node = graph.nodes[node].operands[0]
        return largest[node]

    Reference(graph, observe).explore(lambda node, iteration: observe(node, iteration, tensors(node, iteration)))
    gemms = [index for index in graph.needed_for(graph.results) if graph.nodes[index].op == Op.GEMM]
    narrow = [index for index in gemms if graph.nodes[index].type.dtype is not Precision.F32]
    return {index: Range(*map(measured, graph.nodes[index].operands)) for index in narrow}
