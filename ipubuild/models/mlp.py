"""The MLP of a SigLIP vision transformer: `y = GELU(x w_up) w_down`, with no biases."""

from ipubuild.engine.step import step
from ipubuild.graph.builder import GraphBuilder
from ipubuild.graph.data import Random
from ipubuild.graph.model import ModelRefs


@step(layer="graph")
def mlp(batch: int, tokens: int, width: int, hidden: int, precision: str) -> ModelRefs:
    """The random weights keep every activation, and so the output, of order 1."""
    graph = GraphBuilder()
    x = graph.input("x", (batch, tokens, width), precision)
    w_up = graph.weight("w_up", Random(deviation=width**-0.5), precision, (width, hidden))
    w_down = graph.weight("w_down", Random(deviation=(2 / hidden) ** 0.5), precision, (hidden, width))
    activations = graph.gelu(graph.gemm(x, w_up, name="up"), name="gelu")
    graph.output("y", graph.gemm(activations, w_down, name="down"))
    return graph.finish().refs()
