"""Files that onnxruntime's optimizers saved."""

import onnx
import onnxruntime
import pytest

from tests.frontend.graphs import GELUS, NORMS, Onnx
from tests.frontend.test_recognition import imported, ops

MICROSOFT = {"domain": "com.microsoft"}


def optimize():
    """Replaces model.onnx by what onnxruntime makes of it, and gives its operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "model.onnx"
    onnxruntime.InferenceSession(onnx.load("model.onnx").SerializeToString(), options)
    return {node.op_type for node in onnx.load("model.onnx").graph.node}


def _rms_norm(g, x):
    return g.Mul(g.Div(x, g.Sqrt(g.Add(g.mean(g.Pow(x, 2.0)), 1e-6))), g.weight(8))


def _patches(g, x):
    return g.Clip(g.Conv(g.Reshape(x, [1, 2, 4, 8]), g.weight(3, 2, 2, 2), strides=[2, 2]), 0.0, 1.0)


SPELLED = {
    "SimplifiedLayerNormalization": _rms_norm,
    "SkipLayerNormalization": lambda g, x: NORMS["apart"](g, g.Add(x, g.Tanh(x)), g.weight(8), g.weight(8)),
    "BiasGelu": lambda g, x: GELUS["erf"](g, g.Add(x, g.weight(8))),
    "FastGelu": lambda g, x: g.Neg(GELUS["power"](g, g.Neg(x))),
    "QuickGelu": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.5))),
    "FusedMatMul": lambda g, x: g.Div(g.MatMul(x, g.Transpose(g.Tanh(x), perm=[0, 2, 1])), 3.0),
    "FusedGemm": lambda g, x: g.LeakyRelu(g.Gemm(g.Reshape(x, [8, 8]), g.weight(8, 8), g.weight(8)), alpha=0.3),
    "FusedConv": _patches,
}


@pytest.mark.parametrize("fused", SPELLED)
def test_a_file_that_onnxruntime_optimized(fused):
    g = Onnx(opset=17)
    g.save(y=SPELLED[fused](g, g.input("x", [2, 4, 8])))
    assert fused in optimize()
    imported()


def test_skip_norms_take_a_bias_and_give_their_sum():
    g = Onnx()
    x, skip = g.input("x", [2, 4, 8]), g.input("skip", [1, 4, 8])
    g.SkipLayerNormalization(x, skip, g.weight(8), "", g.weight(8), epsilon=0.1, **MICROSOFT)
    g.nodes[-1].output[:] = "a", "", "", "b"
    g.SkipSimplifiedLayerNormalization("a", "b", g.weight(8), g.weight(8), **MICROSOFT)
    g.nodes[-1].output[:] = "c", "", "", "d"
    y, inverse = g.SimplifiedLayerNormalization("c", g.weight(8), outputs=2)
    g.save(y=g.FastGelu(y, g.weight(8), **MICROSOFT), inverse=inverse, total="d")
    assert [ops(imported())[op] for op in ("layer_norm", "gelu")] == [1, 1]


@pytest.mark.parametrize(
    ("left", "right", "flags"),
    [((2, 4, 3), (5, 4), "transA transB"), ((3, 2, 6, 4), (5, 2, 6, 4), "transBatchA transBatchB transB")],
)
def test_a_fused_product_transposes_its_operands(left, right, flags):
    g = Onnx()
    operands = g.input("a", left), g.input("b", right)
    g.save(y=g.FusedMatMul(*operands, alpha=0.5, **dict.fromkeys(flags.split(), 1), **MICROSOFT))
    imported()


@pytest.mark.parametrize(("by_length", "causal"), [(True, 0), (False, 1)])
def test_the_embedding_and_the_attention_of_an_optimized_bert(by_length, causal):
    g = Onnx()
    ids, mask = (g.input(name, [3, 6], "int32") for name in ("ids", "mask"))
    tables = g.weight(9, 8), g.weight(7, 8), ""
    x, lengths = g.EmbedLayerNormalization(ids, "", *tables, g.weight(8), g.weight(8), mask, outputs=2, **MICROSOFT)
    hidden = lengths if by_length else mask
    g.save(y=g.Attention(x, g.weight(8, 24), g.weight(24), hidden, num_heads=2, unidirectional=causal, **MICROSOFT))
    assert ops(imported())["attention"] == 1


def test_onnxruntimes_rotary_embedding_counts_on_from_one_position():
    g = Onnx()
    g.save(y=g.RotaryEmbedding(g.input("x", [2, 3, 16]), [2], g.weight(9, 4), g.weight(9, 4), **MICROSOFT))
    imported()
