"""What the importer makes of a file. Its graph runs here in the F32 reference, so nothing is compiled."""

import random
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from ipubuild.driver.catalog import model_of
from ipubuild.driver.settings.choice import choose_model
from ipubuild.engine.run import Run
from ipubuild.ir.package.contents import Weights
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.call_tensors import NamedArrays, Uncompiled, call_tensors, named_outputs
from ipubuild.verify.simulate.tensors import Tensors
from tests.frontend.graphs import ATTENTIONS, GELUS, LOWEST, NORMS, WIDTH, Onnx, encoder, padded_inputs


def imported(inputs=None, *settings, tolerance=0.01):
    """model.onnx, once its graph has been found to give what onnxruntime gives."""
    shapes = [f"{name}={'x'.join(map(str, it.shape))}" for name, it in (inputs or {}).items()]
    name, loaded = choose_model("model.onnx", None, [f"models.model.{it}" for it in settings], shapes)
    with Run("cache", "test") as run:
        refs = model_of(run, name, loaded.model(name))
        weights = Weights(0, {node: run.load(it) for node, it in refs.data})
        model = Uncompiled(run.load(refs.graph), run.load(refs.names), weights, run.load(refs.source))
    (named,), (supplied,) = call_tensors(model, inputs and NamedArrays(inputs, "test"), 1)
    got = Reference(model.graph)(Tensors(weights, supplied).source(model.graph))
    got = named_outputs(model, named, got).values()
    for result, wanted in zip(got, onnxruntime.InferenceSession("model.onnx").run(None, named), strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, atol=tolerance, rtol=tolerance, equal_nan=False)
    return model


def ops(model):
    return Counter(node.op for node in model.graph.nodes if not node.on_host)


def iterations(model):
    return [it.iterations for it in model.graph.loops]


SPELLINGS = [
    *({"gelu": it} for it in GELUS),
    *({"norm": it} for it in NORMS),
    *({"attention": it} for it in ATTENTIONS),
]


@pytest.mark.parametrize("spelling", SPELLINGS, ids=str)
def test_every_spelling_gives_the_same_kernels_in_one_loop(spelling):
    g = Onnx(opset=23)
    g.save(y=encoder(g, layers=3, **spelling))
    model = imported(padded_inputs())
    found = ops(model)
    assert [found[it] for it in ("gelu", "layer_norm", "attention", "gemm")] == [1, 3, 1, 6]
    assert not found.keys() & {"erf", "tanh", "sqrt", "softmax", "divide"}
    assert iterations(model) == [3]
    assert {it.attributes.epsilon for it in model.graph.nodes if it.op == "layer_norm"} == {float(np.float32(1e-12))}


@pytest.mark.parametrize("view", [lambda g, x: g.Transpose(x), lambda g, x: g.Reshape(x, [4, 6])])
def test_patterns_are_found_after_a_view(view):
    g = Onnx()
    x = view(g, g.input("x", [6, 4]))
    g.save(gelu=GELUS["power"](g, x), norm=NORMS["apart"](g, x, g.weight(6), g.weight(6)))
    assert {"gelu", "layer_norm"} <= ops(imported()).keys()


def test_opset_11_has_its_own_softmax_and_attributes():
    g = Onnx(opset=11)
    x = g.input("x", [2, 3, 4])
    first, second = g.Split(g.Unsqueeze(x, axes=[0]), axis=-1, split=[1, 3], outputs=2)
    g.save(flat=g.Softmax(x, axis=1), first=g.Squeeze(first, axes=[0]), mean=g.ReduceMean(second, axes=[1, 3]))
    assert ops(imported())["softmax"] == 1


NEAR_MISSES = {
    "another constant": (lambda g, x: g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Div(x, 1.3)), 1.0)), "gelu"),
    "another factor": (lambda g, x: g.Mul(g.Relu(x), g.Mul(0.5, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0))), "gelu"),
    "quick gelu": (lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))), "gelu"),
    "rms norm": (lambda g, x: g.Div(x, g.Sqrt(g.Add(g.mean(g.Pow(x, 2.0)), 1e-6))), "layer_norm"),
    "epsilon outside the root": (
        lambda g, x: g.Div(c := g.Sub(x, g.mean(x)), g.Add(g.Sqrt(g.mean(g.Mul(c, c))), 0.1)),
        "layer_norm",
    ),
    "norm of columns": (
        lambda g, x: g.Div(c := g.Sub(x, g.ReduceMean(x, [1])), g.Sqrt(g.mean(g.Mul(c, c)))),
        "layer_norm",
    ),
    "softmax of columns": (lambda g, x: g.MatMul(g.Softmax(g.MatMul(x, x), axis=1), x), "attention"),
    "a mild fill": (
        lambda g, x: g.MatMul(g.Softmax(g.Where(np.tri(4, dtype=bool), g.MatMul(x, x), -1.0)), x),
        "attention",
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_keeps_its_own_meaning(name):
    g, (spell, kernel) = Onnx(), NEAR_MISSES[name]
    g.save(y=spell(g, g.input("x", [2, 4, 4])))
    assert kernel not in ops(imported())


OTHERS = {
    "class token": lambda g, x: g.Gather(g.Concat(g.Expand(g.weight(1, 1, 6), [2, 1, 6]), x, axis=1), 0, axis=1),
    "scattered rows": lambda g, x: g.Gather(g.Tanh(x), [[4, 0], [1, -3]], axis=1),
    "strides": lambda g, x: g.Slice(g.Tanh(x), [-1, 1], [-99, 99], [1, 2], [-2, 2]),
    "odd norm": lambda g, x: g.LayerNormalization(g.Transpose(x, perm=[0, 2, 1]), g.weight(5), g.weight(5)),
    "norm of two axes": lambda g, x: g.LayerNormalization(x, g.weight(5, 6), axis=1),
    "unit rows": lambda g, x: g.Div(x, g.Clip(g.ReduceL2(x, [-1]), 1e-12)),
    "clipped": lambda g, x: g.Clip(g.Mul(x, 4.0), -1.0, 6.0),
    "far limits": lambda g, x: g.Clip(g.Tanh(x), LOWEST, 30000.0),
    "shape arithmetic": lambda g, x: g.Reshape(x, g.Concat(g.Mul(g.Shape(x, end=1), 5), [-1], axis=0)),
    "masked weights": lambda g, x: g.Softmax(g.Add(g.Tanh(x), np.where(np.tri(5, 6, -1), 0, LOWEST).astype("f"))),
    "masked inputs": lambda g, x: g.Softmax(g.Add(np.where(np.tri(5, 6, -1), 0, LOWEST).astype("f"), x)),
    "patches": lambda g, x: g.Conv(g.Reshape(x, [1, 2, 5, 6]), g.weight(4, 2, 2, 3), g.weight(4), strides=[2, 3]),
    "gemm": lambda g, x: g.Gemm(g.Flatten(x), g.weight(3, 30), g.weight(3), transB=1, alpha=0.5, beta=2.0),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_operators_agree_with_onnxruntime(name):
    g = Onnx()
    g.save(y=OTHERS[name](g, g.input("x", [2, 5, 6])))
    assert {node.op for node in imported().graph.nodes if node.on_host} == {"input"}


def test_logic_on_computed_values_runs_on_the_chip():
    g = Onnx()
    x = g.Tanh(g.input("x", [4, 6]))
    between = g.And(g.Greater(x, -0.5), g.Not(g.Or(g.GreaterOrEqual(x, 0.5), g.IsNaN(x))))
    nonzero = g.Cast(g.Cast(g.Relu(x), to=onnx.TensorProto.BOOL), to=onnx.TensorProto.FLOAT)
    g.save(y=g.Where(between, g.Log(g.Add(x, 2.0)), g.ReduceMax(x, [1])), nonzero=nonzero)
    assert {node.op for node in imported().graph.nodes if node.on_host} == {"input"}


def test_a_division_that_the_host_rounds_down_stays_exact():
    g = Onnx()
    rows = g.Cast(g.Div(g.input("x", [2]), 41.0), to=onnx.TensorProto.INT64)
    g.save(y=g.Gather(g.weight(3, 4, deviation=1), rows))
    imported({"x": np.array([41, 82], np.float32)})


def random_node(g, rng, x, value):
    """Adds a node that suits the shape of `value`."""
    shape, rank = value.shape, value.ndim
    axis, other = rng.randrange(-rank, rank), tuple(rng.choice([1, n]) for n in shape[rng.randrange(rank) :])
    length = shape[axis]
    return rng.choice(
        [
            lambda: getattr(g, rng.choice(["Add", "Sub", "Mul", "Max", "Min"]))(
                *rng.sample([x, rng.choice([g.weight(*other, deviation=1), 0.7, -2.0, g.Tanh(x)])], 2)
            ),
            lambda: getattr(g, rng.choice(["Gelu", "Relu", "Erf", "Sigmoid", "Abs", "Neg"]))(x),
            lambda: g.Div(x, rng.choice([3.0, g.Sqrt(g.Add(g.Pow(x, 2), 1.0))])),
            lambda: g.Softmax(x, axis=axis),
            lambda: g.Where(g.weight(*other) > 0, *rng.sample([x, rng.choice([0.0, 1.5, g.Tanh(x)])], 2)),
            lambda: g.Transpose(x, perm=rng.sample(range(rank), rank)),
            lambda: g.Flatten(x, axis=axis),
            lambda: g.Unsqueeze(x, [axis]),
            lambda: g.Concat(x, g.Tanh(x), axis=axis),
            lambda: g.Slice(
                x, [rng.randrange(-length, length)], *rng.choice([([99], [axis], [2]), ([-99], [axis], [-1])])
            ),
            lambda: g.Gather(x, [rng.randrange(-length, length) for _ in range(3)], axis=axis),
            lambda: g.Sub(x, g.ReduceMean(x, [axis])),
            lambda: g.ReduceSum(g.Unsqueeze(x, [0]), [axis % rank + 1], keepdims=0),
            lambda: g.MatMul(x, g.weight(shape[-1], rng.randint(1, 5))),
            lambda: g.MatMul(g.weight(3, shape[-2:][0]), x),
            lambda: g.LayerNormalization(x, g.weight(*shape[axis:], mean=1), axis=axis, epsilon=0.1),
        ]
    )()


@pytest.mark.parametrize("seed", [*range(25), *(pytest.param(it, marks=pytest.mark.slow) for it in range(25, 600))])
def test_a_random_graph_agrees_with_onnxruntime(seed):
    g, rng = Onnx(seed=seed), random.Random(seed)
    value = inputs = g.weight(*(rng.randint(1, 5) for _ in range(rng.randint(1, 3))), deviation=1)
    x = g.input("x", inputs.shape)
    for _ in range(rng.randint(1, 7)):
        x = random_node(g, rng, x, value)
        (value,) = onnxruntime.InferenceSession(g.model(y=x).SerializeToString()).run(None, {"x": inputs})
    g.save(y=x)
    imported({"x": inputs})


def test_f32_keeps_the_erf_form_and_every_digit():
    g = Onnx()
    g.save(y=g.Gelu(g.MatMul(g.input("x", [3, 8]), g.weight(8, 8, deviation=1))))
    assert "erf" in ops(imported(None, "precision=f32", tolerance=1e-5))


def test_a_long_mean_keeps_its_digits():
    g = Onnx()
    g.save(y=g.mean(g.input("x", [1, 3_000_000])))
    imported({"x": np.ones((1, 3_000_000), np.float32)}, tolerance=0.002)


def test_a_tiny_epsilon_does_not_become_zero():
    g = Onnx()
    x = g.input("x", [2, 4])
    g.save(y=g.Div(x, g.Sqrt(g.Add(g.mean(g.Mul(x, x)), 1e-12))))
    imported({"x": np.zeros((2, 4), np.float32)})


def test_functions_branches_and_unsorted_nodes_are_read():
    g = Onnx()
    x = g.input("x", [2, 4])
    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    twice = helper.make_function("own", "Twice", ["a"], ["b"], body, [helper.make_opsetid("", 20)])
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(op, [x], [side])], side, [], [helper.make_tensor_value_info(side, 1, [2, 4])]
        )
        for side, op in (("then", "Tanh"), ("else", "Cos"))
    }
    model = g.model(y=g.Twice(g.If(g.Equal(g.Size(x), 8), **branches), domain="own"))
    model.functions.append(twice)
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.graph.node.reverse()
    onnx.save(model, "model.onnx")
    assert ops(imported()) == {"input": 1, "tanh": 1, "add": 1}


def block(g, x, width=WIDTH, weights=None):
    up, down = weights or (g.weight(WIDTH, width), g.weight(width, WIDTH))
    return g.Add(x, g.MatMul(g.Tanh(g.MatMul(x, up)), down))


def test_each_run_of_equal_layers_is_a_loop():
    g = Onnx()
    x = g.Tanh(g.input("x", [4, WIDTH]))
    for width in (8, 8, 8, 24, 32, 32):
        x = block(g, x, width)
    g.save(y=x)
    assert iterations(imported()) == [3, 2]


def test_a_model_that_starts_with_its_layers_has_them_all_in_the_loop():
    g = Onnx()
    x = g.input("x", [4, WIDTH])
    for _ in range(4):
        x = block(g, x)
    g.save(y=x)
    assert iterations(imported()) == [4]


def test_a_layer_whose_result_is_an_output_ends_its_loop():
    g = Onnx()
    values = [g.Tanh(g.input("x", [4, WIDTH]))]
    for _ in range(5):
        values.append(block(g, values[-1]))
    g.save(y=values[-1], middle=values[3])
    assert iterations(imported()) == [3, 2]


@pytest.mark.parametrize(("returned", "loops"), [(range(4), [4]), ([3], [3])])
def test_layers_may_each_have_an_input_and_an_output(returned, loops):
    g = Onnx()
    x, inner = g.Tanh(g.input("x", [4, WIDTH])), []
    for layer in range(4):
        inner.append(g.Add(g.MatMul(x, g.weight(WIDTH, WIDTH)), g.input(f"past_{layer}", [4, WIDTH])))
        x = g.Tanh(g.Mul(inner[-1], x))
    g.save(y=x, **{f"present_{layer}": inner[layer] for layer in returned})
    assert iterations(imported()) == loops


def test_layers_that_share_weights_keep_one_copy():
    g = Onnx()
    x, shared = g.Tanh(g.input("x", [4, WIDTH])), [g._operand(g.weight(WIDTH, WIDTH)) for _ in range(2)]
    for _ in range(3):
        x = block(g, x, weights=shared)
    g.save(y=x)
    model = imported()
    assert (iterations(model), ops(model)["weight"], ops(model)["each"]) == ([3], 2, 0)


def test_layers_with_other_wiring_are_no_loop():
    g = Onnx()
    x = g.Tanh(g.input("x", [4, WIDTH]))
    x = g.Sub(x, g.MatMul(x, g.weight(WIDTH, WIDTH)))
    g.save(y=g.Sub(g.MatMul(x, g.weight(WIDTH, WIDTH)), x))
    assert iterations(imported()) == []


def test_fp8_leaves_the_gemms_outside_the_layers_unless_they_are_named():
    g = Onnx()
    x = g.MatMul(g.input("x", [4, 8]), g.weight(8, WIDTH))
    g.save(y=g.MatMul(block(g, block(g, x)), g.weight(WIDTH, 2)))

    def precisions(*settings):
        nodes = imported(None, "precision=fp8", *settings).graph.nodes
        return [nodes[it.operands[1]].type.precision for it in nodes if it.op == "gemm"]

    assert precisions() == ["f16", "fp8", "fp8", "f16"]
    assert precisions("precisions={MatMul_0: fp8, MatMul_1: f16}") == ["fp8", "f16", "fp8", "f16"]


def test_depth_changes_only_the_weights_and_the_count():
    graphs = []
    for layers in (2, 40):
        g = Onnx()
        g.save(y=encoder(g, layers))
        graphs.append(imported(padded_inputs(), tolerance=0.05).graph)
    assert [it.op for it in graphs[0].nodes] == [it.op for it in graphs[1].nodes]
