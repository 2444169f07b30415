"""The SigLIP vision transformer: patch embedding, encoder layers in one Repeat, and attention pooling."""

import math
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.frontend.scope import Value
from ipubuild.frontend.zoo.dense import Layers, Trained
from ipubuild.ir.data import Random
from ipubuild.ir.model import Model, ModelRefs, Tolerance

PATCH_VALUES = 14 * 14 * 3
EPSILON = 1e-6

_BIASES = Random(deviation=1e-6)
_ONES = Random(deviation=0.0, mean=1.0)


class Sizes(NamedTuple):
    tokens: int
    width: int
    heads: int
    hidden: int
    layers: int
    patch_values: int = PATCH_VALUES
    epsilon: float = EPSILON


class _Transformer(Layers):
    def __init__(self, numerics: Numerics, sizes: Sizes, trained: Trained | None) -> None:
        super().__init__(numerics, trained)
        self.width, self.heads, self.hidden, self.epsilon = sizes.width, sizes.heads, sizes.hidden, sizes.epsilon

    def linear(self, name: str, x: Value, width: int, fused: int = 1) -> Value:
        """A dense layer with a bias; or `fused` of them side by side."""
        product = self.dense(name, x, fused * width, math.sqrt(2 / (x.shape[-1] + width)))
        return self.graph.bias(product, self.weight(f"b_{name}", (fused * width,), _BIASES), f"{name}_bias")

    def norm(self, name: str, x: Value) -> Value:
        scale, bias = self.weight(f"g_{name}", (self.width,), _ONES), self.weight(f"b_{name}", (self.width,), _BIASES)
        return self.graph.layer_norm(x, scale, bias, self.epsilon, name)

    def mlp(self, prefix: str, x: Value) -> Value:
        """With its norm before and its residual after."""
        hidden = self.linear(f"{prefix}up", self.norm(f"{prefix}mlp_norm", x), self.hidden)
        y = self.linear(f"{prefix}down", self.graph.gelu(hidden, f"{prefix}gelu"), self.width)
        return self.graph.add(y, x, f"{prefix}mlp_residual")

    def layer(self, x: Value, fused_qkv: bool) -> Value:
        normed = self.norm("attention_norm", x)
        if fused_qkv:
            query, key, value = self.graph.split(self.linear("qkv", normed, self.width, fused=3), 3)
        else:
            query, key, value = (self.linear(name, normed, self.width) for name in "qkv")
        y = self.linear("out", self.attend("attention", query, key, value, self.heads), self.width)
        return self.mlp("", self.graph.add(y, x, "attention_residual"))

    def pool(self, x: Value) -> Value:
        """One learned query attends to all tokens."""
        probe = self.weight("probe", (1, 1, self.width), Random(self.width**-0.5))
        query = self.graph.broadcast(self.linear("pool_q", probe, self.width), (x.shape[0], 1, self.width))
        key, value = self.graph.split(self.linear("pool_kv", x, self.width, fused=2), 2)
        return self.mlp(
            "pool_", self.linear("pool_out", self.attend("pool", query, key, value, self.heads), self.width)
        )


@step(layer="graph")
def vit(
    numerics: Numerics, batch: int, tokens: int, width: int, heads: int, hidden: int, layers: int, fused_qkv: bool
) -> ModelRefs:
    return transformer(numerics, batch, Sizes(tokens, width, heads, hidden, layers), fused_qkv).refs()


def transformer(numerics: Numerics, batch: int, sizes: Sizes, fused_qkv: bool, trained: Trained | None = None) -> Model:
    model = _Transformer(numerics, sizes, trained)
    graph, tokens, width, layers = model.graph, sizes.tokens, sizes.width, sizes.layers
    x = model.linear("embed", model.input_for("embed", "x", (batch, tokens, sizes.patch_values), Random(0.5)), width)
    x = graph.add(x, model.weight("positions", (tokens, width), Random(width**-0.5)), "positioned")
    model.iterations = layers
    (x,) = graph.repeat(layers, lambda tokens: model.layer(tokens, fused_qkv), x, name="layers")
    model.iterations = None
    graph.output("y", model.pool(model.norm("final_norm", x)))
    return graph.finish(Tolerance(cosine=0.99))
