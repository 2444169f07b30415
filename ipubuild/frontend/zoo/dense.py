"""What the built-in models share: dense layers whose precision and FP8 scale can each be set by name."""

from collections.abc import Callable

from ipubuild.frontend.builder import GraphBuilder
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.scope import Value
from ipubuild.ir.data import Random, stored_as
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.target.precision import Precision

Trained = Callable[[str, Shape, int | None], Array]
"""Gives a weight's values by its name and shape; stacked, if it is also given a number of layers."""


class Layers:
    """Adds layers to a graph. Inside `iterations`, every weight has one part for each iteration."""

    def __init__(self, numerics: Numerics, trained: Trained | None = None) -> None:
        self.graph, self.numerics, self._trained = GraphBuilder(), numerics, trained
        self.iterations: int | None = None
        self._casts: dict[tuple[Value, str, int | None], Value] = {}

    def weight(self, name: str, shape: Shape, values: Random, precision: str = "", scale: int | None = None) -> Value:
        stacked = shape if self.iterations is None else (self.iterations, *shape)
        precision = precision or self.numerics.wide
        data: Random | Array = values
        if self._trained:
            data = stored_as(self._trained(name, shape, self.iterations), Precision(precision), name)
        tensor = self.graph.weight(name, data, precision, stacked, scale=scale)
        return tensor if self.iterations is None else self.graph.each(tensor, f"{name}_now")

    def input_for(self, gemm: str, name: str, shape: Shape, values: Random) -> Value:
        """An input that the host converts to what a GEMM takes."""
        precision, scale = self.numerics.of(gemm)
        return self.graph.input(name, shape, precision, values, scale=scale)

    def dense(self, name: str, x: Value, width: int, deviation: float) -> Value:
        """`x w_name`, with any casts that its precision needs."""
        precision, scale = self.numerics.of(name)
        if (x, precision, scale) not in self._casts:
            self._casts[x, precision, scale] = self.graph.cast(x, precision, f"{name}_in", scale=scale)
        weight = self.weight(f"w_{name}", (x.shape[-1], width), Random(deviation), precision, scale)
        product = self.graph.gemm(self._casts[x, precision, scale], weight, name)
        return self.graph.cast(product, self.numerics.wide, f"{name}_out")

    def attend(self, name: str, query: Value, key: Value, value: Value, heads: int) -> Value:
        """Multi-head attention over [batch, tokens, width] operands."""
        graph = self.graph
        split = [
            graph.transpose(graph.reshape(x, (*x.shape[:2], heads, -1)), (0, 2, 1, 3)) for x in (query, key, value)
        ]
        return graph.reshape(
            graph.transpose(graph.attention(split[0], split[1], split[2], name), (0, 2, 1, 3)), query.shape
        )
