"""Imported models are right at the defaults where plain F16 would not be. Each kind is tried in several spellings.

The cases run in the F32 reference with every tensor rounded to its precision, which needs no build. A slow test also
builds each, and runs it on the simulator and the emulator.
"""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ipubuild
from ipubuild.driver.catalog import model_of
from ipubuild.driver.settings.choice import choose_model
from ipubuild.engine.run import Run
from ipubuild.ir.package.contents import Weights
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.call_tensors import NamedArrays, Uncompiled, call_tensors
from ipubuild.verify.simulate.tensors import Tensors
from tests.frontend.graphs import LOWEST, NORMS, Onnx, encoder, padded_inputs

FLOAT = onnx.TensorProto.FLOAT
PACKAGE = "artifacts/model/model.ipupkg"


class Case(Onnx):
    """Keeps the values of its inputs."""

    def __init__(self):
        super().__init__(opset=23)
        self.values = {}

    def given(self, values, dtype="float32"):
        name = f"x{len(self.values)}"
        self.values[name] = np.asarray(values, dtype)
        return self.input(name, self.values[name].shape, dtype)

    def computed(self, values):
        """The result of a product, and so in F16, which holds it exactly."""
        values = np.asarray(values, np.float16)
        return self.MatMul(self.given(values), np.eye(values.shape[-1], dtype=np.float32))

    def normal(self, *shape, deviation=1.0, mean=0.0):
        return self.weight(*shape, deviation=deviation, mean=mean)

    def outliers(self, *shape):
        values = self.normal(*shape, deviation=5)
        values[..., 3] = 24000
        return self.computed(values)

    def small(self, *shape):
        return self.computed(self.normal(*shape, deviation=2e-4))


def rms_root(g, x, epsilon=1e-12):
    return g.Sqrt(g.Add(g.mean(g.Pow(x, 2.0)), epsilon))


def channels_first(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [0]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), [0]), 1e-12)))


RMS_NORMS = {
    "node": lambda g, x: g.RMSNormalization(x, g.normal(24), epsilon=1e-12),
    "divided": lambda g, x: g.Mul(g.Div(x, rms_root(g, x)), g.normal(24)),
    "reciprocal": lambda g, x: g.Mul(g.normal(24), g.Mul(x, g.Reciprocal(rms_root(g, x)))),
    "power": lambda g, x: g.Mul(x, g.Pow(g.Add(g.mean(g.Mul(x, x)), 1e-12), -0.5)),
    "no scale": lambda g, x: g.Div(x, rms_root(g, x)),
    "sum of squares": lambda g, x: g.Div(x, g.Sqrt(g.Add(g.ReduceSum(g.Mul(x, x), [-1]), 1e-12))),
}
OTHER_NORMS = {
    "length": lambda g, x: g.Div(x, g.Clip(g.ReduceL2(x, [-1]), 1e-12)),
    "epsilon outside": lambda g, x: g.Div(x, g.Add(g.Sqrt(g.mean(g.Mul(x, x))), 1e-8)),
    "two axes": lambda g, x: g.Div(x, g.Sqrt(g.ReduceMean(g.Mul(x, x), [0, 1]))),
    "node of two axes": lambda g, x: g.RMSNormalization(x, g.normal(24), axis=0, epsilon=1e-12),
    "axis put back": lambda g, x: g.Div(x, g.Unsqueeze(g.Sqrt(g.ReduceMean(g.Pow(x, 2.0), [1], keepdims=0)), [1])),
    "by moments": lambda g, x: NORMS["moments"](g, x, g.normal(24), g.normal(24)),
    "channels first": lambda g, x: channels_first(g, g.Transpose(x)),
    "length by Einsum": lambda g, x: g.Div(x, g.Unsqueeze(g.Sqrt(g.Einsum(x, x, equation="ij,ij->i")), [1])),
    "mean by a product": lambda g, x: g.Div(x, g.Sqrt(g.MatMul(g.Mul(x, x), np.full((24, 1), 1 / 24, "f")))),
    "roots of products": lambda g, x: g.Sqrt(g.Abs(g.MatMul(x, g.Transpose(x)))),
    "variance alone": lambda g, x: g.mean(g.Pow(g.Sub(x, g.mean(x)), 2.0)),
}


def offset_heads(g):
    """Scores near 78,000 that differ by about 14."""
    return g.normal(2, 8, 64, mean=35), g.normal(2, 8, 64, mean=35, deviation=0.05), g.normal(2, 8, 64)


def attend(g, q, k, v, finish=lambda g, scores: g.Div(scores, 8.0)):
    return g.MatMul(g.Softmax(finish(g, g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])))), v)


def attention_node(g):
    return g.Attention(*(g.given(x[None]) for x in offset_heads(g)), is_causal=1)


def scaled_before(g):
    q, k, v = map(g.given, offset_heads(g))
    return attend(g, g.Mul(q, 8**-0.5), g.Mul(k, 8**-0.5), v, lambda g, scores: scores)


def masked_far_below(g):
    """Every score is below the -65,504 that hides a key in F16."""
    q, k, v = offset_heads(g)
    hidden = g.Equal(g.given([1, 1, 1, 1, 1, 0, 0, 0], "int64"), 0)
    return attend(g, g.given(-q), g.given(k), g.given(v), lambda g, s: g.Where(hidden, LOWEST, g.Div(s, 8.0)))


def large_biases(g):
    x = g.LayerNormalization(g.given(g.normal(2, 8, 16)), np.ones(16, "f"))
    q, k, v = (g.MatMul(x, g.normal(16, 64, deviation=deviation)) for deviation in (0.25, 0.01, 0.25))
    return attend(g, g.Add(q, g.normal(64, mean=35)), g.Add(k, g.normal(64, mean=35)), v)


def computed_bias(g):
    bias = g.computed(g.normal(2, 8, 8))
    return attend(g, *map(g.given, offset_heads(g)), lambda g, scores: g.Add(g.Div(scores, 8.0), bias))


def gain(g):
    q, k, v = g.normal(2, 8, 16), g.normal(2, 8, 16, deviation=1e-4), g.normal(2, 8, 16)
    q[..., 5] = 12000
    return attend(g, g.given(q), g.given(k), g.given(v), lambda g, scores: g.Mul(scores, 8.0))


def no_scale(g):
    """As in T5. The queries cannot take the root of their width."""
    q, k = g.normal(2, 8, 64), g.normal(2, 8, 64, deviation=1e-4)
    q[..., 5] = 12000
    return attend(g, g.given(q), g.given(k), g.given(g.normal(2, 8, 64)), lambda g, scores: scores)


def years(g, dtype="float32"):
    return g.given(g.normal(16, 4, mean=2020, deviation=3), dtype)


def head(g, x):
    return g.MatMul(x, g.normal(4, 8))


RATES = (1e-4 ** np.linspace(0, 1, 16)).astype(np.float32)


def positions(g):
    return g.Cast(g.given(np.arange(4000, 4008)[:, None], "int64"), to=FLOAT)


def rotary(g):
    angles = g.Transpose(g.MatMul(RATES[:, None], g.Transpose(positions(g))))
    angles, x = g.Concat(angles, angles, axis=1), g.computed(g.normal(8, 32))
    first, second = g.Split(x, axis=1, num_outputs=2, outputs=2)
    return g.Add(g.Mul(x, g.Cos(angles)), g.Mul(g.Concat(g.Neg(second), first, axis=1), g.Sin(angles)))


def pooled(g, total):
    x, mask = g.computed(g.normal(400, 12, mean=250, deviation=50)), g.given(np.arange(400)[:, None] < 370)
    return head(g, g.Slice(g.Div(total(x, mask), g.Clip(g.ReduceSum(mask, [0]), 1e-9)), [0], [4], [1]))


def wide_range(g):
    return g.computed(np.linspace(-300, 300, 64).reshape(4, 16))


def tail(g):
    return g.computed(np.linspace(-24, -14, 32).reshape(2, 16))


def large_product(g, right):
    return g.Gemm(g.given(g.normal(4, 32, mean=100)), right(g.normal(32, 8, mean=50)), alpha=1e-3)


KINDS = {
    "norm": {
        f"{name} of {rows}": lambda g, norm=norm, rows=rows: norm(g, getattr(g, rows)(4, 24))
        for name, norm in (OTHER_NORMS | RMS_NORMS).items()
        for rows in ("outliers", "small")
    },
    "attention": {
        spelling.__name__: spelling
        for spelling in (attention_node, scaled_before, masked_far_below, large_biases, computed_bias, gain, no_scale)
    },
    "factor": {
        "on inputs": lambda g: large_product(g, g.given),
        "on weights": lambda g: large_product(g, lambda weights: weights),
        "tiny": lambda g: g.Mul(g.computed(g.normal(4, 8)), 1e-9),
    },
    "raw input": {
        "standardized": lambda g: head(g, g.Div(g.Sub(years(g), g.normal(4, mean=2020)), g.normal(4, mean=5))),
        "folded into a product": lambda g: g.Gemm(years(g), w := g.normal(4, 8), -2020 * w.sum(axis=0)),
        "after a product": lambda g: head(g, g.Sub(g.MatMul(years(g), w := g.normal(4, 4)), 2020 * w.sum(axis=0))),
        "scaled and shifted": lambda g: head(g, g.Add(g.Mul(years(g), 0.3), -606.0)),
        "clipped and sliced": lambda g: g.Sub(g.Clip(g.Slice(years(g), [1], [3], [1]), 2000.0, 2021.3), 2020.0),
        "by its own mean": lambda g: head(g, g.Sub(x := years(g), g.ReduceMean(x, [0]))),
        "by a norm": lambda g: head(g, g.LayerNormalization(years(g), g.normal(4))),
        "picked columns": lambda g: g.Sub(g.Gather(years(g), g.given([3, 0], "int64"), axis=1), 2020.0),
        "difference": lambda g: head(g, g.Sub(years(g), years(g))),
        "integers": lambda g: head(g, g.Sub(g.Sqrt(g.Cast(years(g, "int64"), to=FLOAT)), 44.94)),
        "millions": lambda g: head(g, g.Sub(g.Log(g.given(g.normal(16, 4, mean=5e6, deviation=1e5))), 15.4)),
    },
    "angle": {
        "rotary": rotary,
        "broadcast": lambda g: g.Sin(g.Mul(positions(g), RATES)),
        "time steps": lambda g: g.Cos(g.Add(g.Div(g.given(g.normal(8, 1, mean=900)), 1 / RATES), 0.5)),
        "Fourier features": lambda g: g.Sin(g.Mul(g.MatMul(years(g), g.normal(4, 8)), 2 * math.pi / 10)),
        "table": lambda g: g.Sin(g.Gather(g.normal(9, 16, mean=4000), g.given([3, 8], "int64"))),
    },
    "long sum": {
        "masked": lambda g: pooled(g, lambda x, mask: g.ReduceSum(g.Mul(x, mask), [0])),
        "by a product": lambda g: pooled(g, lambda x, mask: g.MatMul(g.Transpose(mask), x)),
        "by ones": lambda g: pooled(g, lambda x, mask: g.MatMul(np.ones((1, 400), "f"), g.Mul(x, mask))),
        "by a reciprocal": lambda g: g.Mul(
            g.MatMul(mask := g.given(np.ones((1, 400))), g.computed(g.normal(400, 12, mean=250))),
            g.Reciprocal(g.ReduceSum(mask, [1])),
        ),
        "selected": lambda g: pooled(g, lambda x, mask: g.ReduceSum(g.Where(g.Greater(mask, 0.0), x, 0.0), [0])),
        "output": lambda g: g.ReduceSum(g.computed(g.normal(3, 400, mean=250)), [1]),
        "large product": lambda g: g.ReduceProd(g.computed(g.normal(3, 13, mean=6)), [1]),
        "small product": lambda g: g.ReduceProd(g.computed(g.normal(13, 3, mean=0.1, deviation=0.01)), [0]),
        "before a norm": lambda g: g.RMSNormalization(g.ReduceSum(g.outliers(9, 24), [0]), g.normal(24)),
        "dot products": lambda g: g.Div(g.mean(g.Mul(g.outliers(4, 24), g.outliers(4, 24))), 1e4),
    },
    "selection": {
        "infinite fill": lambda g: g.ReduceMax(g.Where(np.tri(4, 16, dtype=bool), wide_range(g), -math.inf), [1]),
        "large fill": lambda g: g.ReduceMin(g.Add(wide_range(g), g.Mul(g.Cast(_mask(g), to=FLOAT), 1e9)), [1]),
        "far loser": lambda g: g.Max(g.Neg(g.outliers(4, 16)), g.small(4, 16)),
        "raw loser": lambda g: g.Min(g.given(g.normal(4, 8, mean=1e7)), g.given(g.normal(4, 8))),
        "guarded logarithm": lambda g: g.Where(g.Greater(x := wide_range(g), 0.0), g.Log(x), x),
        "guarded exponential": lambda g: g.Where(g.Less(x := wide_range(g), 0.0), g.Exp(x), x),
    },
    "tail": {
        "log softmax": lambda g: g.LogSoftmax(wide_range(g)),
        "log softmax of columns": lambda g: g.LogSoftmax(g.outliers(4, 16), axis=0),
        "softplus": lambda g: g.Softplus(tail(g)),
        "mean of softplus": lambda g: g.mean(g.Softplus(tail(g))),
        "negated softplus": lambda g: g.Neg(g.Softplus(g.Sub(tail(g), 3.0))),
        "least softplus": lambda g: g.ReduceMin(g.Softplus(tail(g)), [1]),
        "two tails added": lambda g: g.Add(g.Softplus(x := g.Sub(tail(g), 6.0)), g.Mish(x)),
        "mish": lambda g: g.Mish(tail(g)),
        "spelled mish": lambda g: g.Mul(x := tail(g), g.Tanh(g.Softplus(x))),
        "wide softplus": lambda g: g.Softplus(wide_range(g)),
        "wide mish": lambda g: g.Mish(wide_range(g)),
        "spelled softplus": lambda g: g.Log(g.Add(g.Exp(g.Neg(tail(g))), 1.0)),
        "spelled sigmoid": lambda g: g.Reciprocal(g.Add(g.Exp(g.Neg(tail(g))), 1.0)),
        "log of softmax": lambda g: g.Log(g.Softmax(g.Mul(tail(g), 8.0))),
    },
}


def _mask(g):
    return g.given(np.arange(16) < 5, "int64")


def saved(spelling):
    g = Case()
    g.save(y=spelling(g))
    return g.values


def assert_right(got, inputs):
    """Each element is within 1% of its value plus 1% of the tensor's RMS."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (wanted,) = onnxruntime.InferenceSession("model.onnx", options).run(None, inputs)
    rms = np.sqrt(np.mean(wanted.astype(float) ** 2))
    np.testing.assert_allclose(got, wanted, rtol=0.01, atol=0.01 * rms, equal_nan=False)


def imported(inputs, *settings):
    shapes = [f"{name}={'x'.join(map(str, values.shape))}" for name, values in inputs.items()]
    name, loaded = choose_model("model.onnx", None, [f"models.model.{setting}" for setting in settings], shapes)
    with Run("cache", "test") as run:
        refs = model_of(run, name, loaded.model(name))
        weights = Weights(0, {node: run.load(data) for node, data in refs.data})
        return Uncompiled(run.load(refs.graph), run.load(refs.names), weights, run.load(refs.source))


def with_rounding(model, inputs):
    def rounded(node, _, value):
        is_half = model.graph.nodes[node].type.dtype == "f16" and model.graph.nodes[node].op != "scalar"
        return np.clip(value, -65504, 65504).astype(np.float16).astype(np.float32) if is_half else value

    (supplied,) = call_tensors(model, NamedArrays(inputs, "test"), 1).supplied
    source = Tensors(model.weights, supplied).source(model.graph)
    (result,) = Reference(model.graph, rounded)(lambda node, iteration: rounded(node, 0, source(node, iteration)))
    return result


def on_chip(model, precision=None):
    nodes = (node for node in model.graph.nodes if not node.on_host)
    return [node.op for node in nodes if precision in (None, node.type.dtype)]


CASES = [(kind, name) for kind, spellings in KINDS.items() for name in spellings]


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_the_precisions_that_are_chosen_suffice(kind, name):
    inputs = saved(KINDS[kind][name])
    model = imported(inputs)
    assert_right(with_rounding(model, inputs), inputs)
    assert kind != "attention" or "attention" not in on_chip(model)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*overflowed")
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_the_chip_is_right_at_the_defaults(workspace, kind, name):
    inputs = saved(KINDS[kind][name])
    np.savez("in.npz", **inputs)
    assert workspace.run("build", "model.onnx", "--json", "--set", "models.model.tiles=4").json
    for machine in ("simulator", "emulator"):
        ran = workspace.run("run", PACKAGE, "--inputs", "in.npz", "--outputs", "out.npz", "--on", machine)
        assert ran.status == 0, ran.err
        assert_right(np.load("out.npz")["y"], inputs)


def test_sigmoid_keeps_more_of_its_tail_than_onnxruntime_does():
    inputs = saved(lambda g: g.Concat(g.Sigmoid(x := tail(g)), g.Log(g.Sigmoid(x)), axis=0))
    logarithm = -np.logaddexp(0, -inputs["x0"])
    np.testing.assert_allclose(with_rounding(imported(inputs), inputs), [*np.exp(logarithm), *logarithm], rtol=1e-3)


@pytest.mark.parametrize("name", RMS_NORMS)
def test_a_spelled_rms_norm_is_one_kernel_in_f16(name):
    model = imported(saved(lambda g: RMS_NORMS[name](g, g.outliers(4, 24))))
    assert (on_chip(model)[-2:], on_chip(model, "f32")) == (["weight", "rms_norm"], [])


def test_an_ordinary_transformer_has_nothing_in_f32():
    g = Onnx()
    g.save(y=encoder(g))
    assert on_chip(imported(padded_inputs()), "f32") == []


@pytest.mark.parametrize("factor", [1.0, 0.5, 0.3, 0.01])
def test_attention_takes_its_scale_without_enlarging_its_queries(workspace, factor):
    def spelling(g):
        x = g.LayerNormalization(g.given(g.normal(2, 8, 16)), np.ones(16, "f"))
        hidden = g.Equal(g.given([1, 1, 1, 1, 1, 0, 0, 0], "int64"), 0)
        q, k, v = (g.MatMul(x, g.normal(16, 16, deviation=0.15)) for _ in "qkv")
        return attend(g, q, k, v, lambda g, s: g.Where(hidden, LOWEST, g.Add(g.Mul(s, factor), g.normal(8, 8))))

    inputs = saved(spelling)
    model = imported(inputs)
    assert "attention" in on_chip(model)
    assert all(node.attributes.value < 1 for node in model.graph.nodes)
    assert_right(with_rounding(model, inputs), inputs)
    if factor == 1:
        assert_right(built(workspace, "model.onnx")(inputs)["y"], inputs)


def built(workspace, model, *arguments):
    small = "--set", "models.model.tiles=4", "--set", "search.finalists=1"
    assert workspace.run("build", model, "--json", *small, *arguments).json
    return ipubuild.load(PACKAGE).start()


def test_the_sines_of_a_rotary_embedding_take_its_signs():
    def spelling(g):
        first, second = g.Split(g.computed(g.normal(8, 32)), [20, 12], axis=1, outputs=2)
        return g.Mul(g.Concat(g.Neg(second), first, axis=1), g.normal(8, 32))

    model = imported(inputs := saved(spelling))
    assert_right(with_rounding(model, inputs), inputs)
    assert "subtract" not in on_chip(model)


def test_layers_that_share_angles_are_all_in_the_loop():
    def spelling(g):
        x, cosines = g.computed(g.normal(8, 16)), g.Cos(g.MatMul(positions(g), RATES[None]))
        for _ in range(3):
            x = g.Mul(g.MatMul(g.Tanh(x), g.normal(16, 16, deviation=0.25)), cosines)
        return x

    model = imported(inputs := saved(spelling))
    assert [loop.iterations for loop in model.graph.loops] == [3]
    assert_right(with_rounding(model, inputs), inputs)


def overflowing_layers(g):
    """In each of three layers, MatMul_1, 5 and 9 give values near 160,000."""
    x = g.computed(g.normal(4, 16))
    for _ in range(3):
        large = g.Relu(g.MatMul(x, np.sign(g.normal(16, 16)) * 4e4))
        x = g.RMSNormalization(g.MatMul(large, g.normal(16, 16)), np.ones(16, "f"))
    return x


def cancelling(g):
    """The standardization is part of the weights."""
    weights = g.normal(4, 8)
    return g.Add(g.Mul(g.MatMul(years(g), weights), 0.7), -2020 * 0.7 * weights.sum(axis=0))


def vanishing(g):
    return g.MatMul(g.MatMul(g.small(4, 16), g.normal(16, 16, deviation=5e-4)), g.normal(16, 8, deviation=1e4))


def projected_offsets(g):
    """The scores are too many for their size to be doubted without a sample."""
    q, k, v = g.normal(1, 1100, 8, mean=100), g.normal(1, 1000, 8, mean=100, deviation=0.05), g.normal(1, 1000, 8)
    return attend(g, *(g.given(x) for x in (q, k, v)))


@pytest.mark.parametrize("spelling", [overflowing_layers, cancelling, vanishing, projected_offsets])
def test_calibration_finds_the_tensors_that_need_f32(workspace, spelling):
    np.savez("in.npz", **(inputs := saved(spelling)))
    with pytest.raises(AssertionError):
        assert_right(with_rounding(imported(inputs), inputs), inputs)
    found = workspace.run("calibrate", "model.onnx", "--inputs", "in.npz", "--json").json["precisions"]
    assert_right(with_rounding(imported(inputs, f"precisions={found}"), inputs), inputs)


def test_calibration_finds_an_input_that_f16_cannot_hold_though_no_result_shows_it(workspace):
    inputs = saved(lambda g: g.Min(g.small(4, 8), g.Transpose(g.given(np.where(np.eye(8, 4), 1e9, 0)))))
    np.savez("in.npz", **inputs)
    with pytest.raises(ipubuild.InputError, match="or build with this tensor in f32"):
        with_rounding(imported(inputs), inputs)
    found = workspace.run("calibrate", "model.onnx", "--inputs", "in.npz", "--json").json["precisions"]
    assert found == {"x1": "f32"}
    assert_right(with_rounding(imported(inputs, f"precisions={found}"), inputs), inputs)


def test_checkpoints_do_not_blame_a_product_for_the_rounding_of_its_fp8_weights(workspace):
    saved(lambda g: g.MatMul(g.given(g.normal(32, 16)), g.normal(16, 32)))
    settings = "--set=models.model.tiles=2", "--set=models.model.precision=fp8"
    assert workspace.run("build", "model.onnx", "--json", *settings).json
    log = workspace.run("validate", PACKAGE, "--checkpoints", "--json").json
    assert log["checkpoints"] == {"compared": 2, "first_wrong": None}


def test_calibration_sees_what_each_layer_hands_straight_to_a_product(workspace):
    g = Case()
    x = g.given(np.ones((4, 16)))
    for _ in range(4):
        x = g.Relu(g.MatMul(x, 3 * np.eye(16, dtype="f")))
    g.save(y=x)
    np.savez("in.npz", **g.values)
    found = workspace.run("calibrate", "model.onnx", "--inputs", "in.npz", "--json").json["largest"]
    assert list(found.values()) == [{"left": 27, "right": 3}]


def test_calibration_prints_the_parameters_of_a_build(workspace):
    np.savez("in.npz", **(inputs := saved(cancelling)))
    printed = workspace.run("calibrate", "model.onnx", "--inputs", "in.npz", "--precision", "f16").out
    Path("params.yaml").write_text(printed)
    assert_right(built(workspace, "model")(inputs)["y"], inputs)


def test_calibration_keeps_the_precisions_that_were_given(workspace):
    saved(lambda g: g.MatMul(g.given(g.normal(32, 16)), g.normal(16, 32)))
    (name,) = workspace.run("calibrate", "model.onnx", "--json").json["scales"]
    printed = workspace.run("calibrate", "model.onnx", f"--set=models.model.precisions.{name}=f16").out
    assert f"{name}: f16" in printed


def test_calibration_finds_nothing_in_an_ordinary_model(workspace):
    g = Onnx()
    g.save(y=encoder(g))
    found = workspace.run("calibrate", "model.onnx", "--shape", "input_ids=2x6", "--precision", "f16").out
    assert "precisions: {}" in found


@pytest.mark.parametrize("names", [("MatMul_1", "Relu_2", "MatMul_3"), ("MatMul_5:0", "Relu_6:0", "MatMul_11:0")])
def test_a_node_or_tensor_of_any_layer_is_f32_in_all_of_them(names):
    inputs = saved(overflowing_layers)
    model = imported(inputs, f"precisions={dict.fromkeys(names, 'f32')}")
    assert [loop.iterations for loop in model.graph.loops] == [3]
    assert_right(with_rounding(model, inputs), inputs)


@pytest.mark.parametrize("name", ["total", "grown"])
def test_a_state_is_f32_if_it_or_its_next_value_is_named(workspace, name):
    g = Onnx()
    g.save(grown=g.Add(total := g.input("total", [2, 4]), g.input("x", [2, 4])), y=g.Mul(total, 1e-3))
    chip = built(workspace, "model.onnx", "--state=total=grown", f"--set=models.model.precisions.{name}=f32")
    found = [chip(x=np.full((2, 4), 5e4))["y"].mean() for _ in range(4)]
    np.testing.assert_allclose(found, [0, 50, 100, 150], rtol=1e-3)


def test_a_part_of_attention_names_all_of_it():
    inputs = saved(projected_offsets)
    assert_right(with_rounding(imported(inputs, "precisions={MatMul_1: f32}"), inputs), inputs)


def test_attention_can_be_kept_in_f16():
    inputs = saved(attention_node)
    assert "attention" in on_chip(imported(inputs, "precisions={Attention_0: f16}"))


def test_an_unknown_name_is_refused_with_the_nearest(workspace):
    saved(cancelling)
    refusal = workspace.run("build", "model.onnx", "--set", "models.model.precisions={MatMul_00: f32}").refusal
    assert "no such node or tensor; did you mean MatMul_0?" in refusal
