"""SigLIP's self-attention: Q, K and V projections with no biases, and no output projection."""

from ipubuild.engine.step import step
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.zoo.dense import Layers
from ipubuild.ir.data import Random
from ipubuild.ir.model import ModelRefs, Tolerance

GAIN = 1.4
"""Of the projections. Weaker ones would average so many values that the test outputs were near zero."""


@step(layer="graph")
def attention(numerics: Numerics, batch: int, tokens: int, width: int, heads: int, fused_qkv: bool) -> ModelRefs:
    layers, shape, deviation = Layers(numerics), (batch, tokens, width), GAIN * width**-0.5
    graph, names = layers.graph, ["qkv"] if fused_qkv else ["q", "k", "v"]
    formats = set(map(numerics.of, names))
    x = layers.input_for(names[0], "x", shape, Random()) if len(formats) == 1 else graph.input("x", shape)
    projections = [layers.dense(name, x, 3 * width // len(names), deviation) for name in names]
    query, key, value = graph.split(projections[0], 3) if fused_qkv else projections
    graph.output("y", layers.attend("attention", query, key, value, heads))
    narrow = any(precision == "fp8" for precision, _ in formats)
    return graph.finish(None if narrow else Tolerance(0.03, 0.03)).refs()
