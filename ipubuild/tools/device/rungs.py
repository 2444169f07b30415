"""The ladder's models. Each is tiny, and needs little that the ones before it did not."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from ipubuild.frontend.builder import GraphBuilder
from ipubuild.frontend.scope import Value
from ipubuild.ir.data import Random
from ipubuild.ir.model import Model


@dataclass(frozen=True)
class Rung:
    result: Callable[[GraphBuilder], Value]
    tiles: int = 1
    decisions: dict[str, dict[str, str | int]] = field(default_factory=dict)
    """As in a plan file, by operator."""
    settings: dict[str, bool] = field(default_factory=dict)

    def model(self) -> Model:
        graph = GraphBuilder()
        graph.output("y", self.result(graph))
        return graph.finish()


def _weight(graph: GraphBuilder, name: str, *shape: int, precision: str = "f16") -> Value:
    return graph.weight(name, Random(0.2), precision, shape)


def _transfers(graph: GraphBuilder) -> Value:
    """No kernel and no exchange. Each tile takes several batches, with long and short packets."""
    graph.output("weight", _weight(graph, "w", 3, 2100))
    return graph.input("x", (3, 2300))


def _exchange(graph: GraphBuilder) -> Value:
    return graph.concat([graph.input("x", (3, 64)), graph.input("z", (3, 64))], axis=0)


def _copies(graph: GraphBuilder) -> Value:
    """Long and short runs of whole words, then strided runs of both widths."""
    for name, rows, width in (("long", 1, 512), ("short", 1, 2), ("wide", 24, 8), ("narrow", 24, 6)):
        graph.output(name, graph.concat([graph.input(f"{name}_{side}", (rows, width)) for side in "ab"]))
    return graph.input("x", (1, 4))


def _reordering(graph: GraphBuilder) -> Value:
    """Runs that are not whole words."""
    graph.output("joined", graph.concat([graph.input("a", (5, 3)), graph.input("b", (5, 7))]))
    return graph.softmax(graph.transpose(graph.gelu(graph.input("x", (12, 20)))))


def _elementwise(graph: GraphBuilder) -> Value:
    return graph.gelu(graph.multiply(graph.input("x", (6, 40)), graph.input("z", (6, 40))))


def _bias(graph: GraphBuilder) -> Value:
    return graph.gelu(graph.bias(graph.input("x", (48, 40)), _weight(graph, "b", 40)))


def _reduction(graph: GraphBuilder) -> Value:
    return graph.reduce("max", graph.input("x", (6, 40)))


def _norm(graph: GraphBuilder) -> Value:
    x = graph.input("x", (2, 64))
    return graph.layer_norm(x, _weight(graph, "scale", 64), _weight(graph, "bias", 64), name="norm")


def _gemm(graph: GraphBuilder, precision: str = "f16", rows: int = 12) -> Value:
    x = graph.input("x", (rows, 64), precision)
    return graph.gemm(x, _weight(graph, "w", 64, 32, precision=precision), "product")


def _padding(graph: GraphBuilder) -> Value:
    """The contraction is no whole number of panels, so the rest is filled with zeros."""
    return graph.gemm(graph.softmax(graph.input("x", (12, 20))), _weight(graph, "w", 20, 16))


def _attention(graph: GraphBuilder) -> Value:
    query = graph.input("query", (1, 8, 16))
    key, value = (graph.gelu(graph.input(name, (1, 32, 16))) for name in ("key", "value"))
    return graph.attention(query, key, value, "attention")


def _repeat(graph: GraphBuilder) -> Value:
    """Each iteration has its own weights, so sends and kernel arguments move."""
    stack = _weight(graph, "w", 3, 32, 32)
    (result,) = graph.repeat(3, lambda x: graph.gemm(x, graph.each(stack), "product"), graph.input("x", (12, 32)))
    return result


def _cached(graph: GraphBuilder) -> Value:
    return graph.add(graph.cached(graph.gelu(graph.input("first", (6, 40)))), graph.input("x", (6, 40)))


RUNGS = {
    "transfers": Rung(_transfers, 3),
    "exchange": Rung(_exchange, 3),
    "copies": Rung(_copies),
    "elementwise": Rung(_elementwise),
    "bias": Rung(_bias),
    "reduction": Rung(_reduction),
    "norm": Rung(_norm),
    "split-norm": Rung(_norm, 4, {"norm": {"parts": 2}}),
    "reordering": Rung(_reordering),
    "gemm-f16": Rung(_gemm, 1, {"product": {"memory": "interleaved"}}),
    "gemm-standard": Rung(_gemm, 1, {"product": {"memory": "standard"}}),
    "gemm-fp8": Rung(functools.partial(_gemm, precision="fp8")),
    "gemm-f32": Rung(functools.partial(_gemm, precision="f32")),
    "padding": Rung(_padding),
    "sum": Rung(_gemm, 4, {"product": {"orientation": "normal", "grid": "2x1x2"}}),
    "sum-f32": Rung(functools.partial(_gemm, precision="f32"), 2, {"product": {"grid": "1x1x2"}}),
    "attention": Rung(_attention, 1, {"attention": {"method": "blocked", "block": 16}}),
    "repeat": Rung(_repeat, 4, {"product": {"orientation": "normal", "grid": "2x2x1"}}),
    "cached": Rung(_cached),
    "gemm-streamed": Rung(
        functools.partial(_gemm, rows=24), 1, {"product": {"orientation": "normal"}}, {"target.streamed_gemm": True}
    ),
}
