"""The MLP of a SigLIP vision transformer: `y = GELU(x w_up) w_down`, with no biases."""

from ipubuild.engine.step import step
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.scope import Value
from ipubuild.frontend.zoo.dense import Layers
from ipubuild.ir.data import Random
from ipubuild.ir.model import ModelRefs

GAIN = 1.25
"""Of `w_down`. With it the test outputs have an RMS of 0.8, and each further block takes off a quarter."""


@step(layer="graph")
def mlp(numerics: Numerics, batch: int, tokens: int, width: int, hidden: int, blocks: int) -> ModelRefs:
    layers, shape = Layers(numerics), (batch, tokens, width)
    graph = layers.graph

    def block(x: Value) -> Value:
        activations = graph.gelu(layers.dense("up", x, hidden, width**-0.5), "gelu")
        return layers.dense("down", activations, width, GAIN * hidden**-0.5)

    if blocks == 1:
        y = block(layers.input_for("up", "x", shape, Random()))
    else:
        layers.iterations = blocks
        (y,) = graph.repeat(blocks, block, graph.input("x", shape, numerics.wide), name="blocks")
    graph.output("y", y)
    return graph.finish().refs()
