"""Ordinary ONNX operators, against onnxruntime."""

import numpy as np
import onnx
import pytest

import ipubuild
from tests.frontend.agreeing import agrees
from tests.frontend.graphs import Onnx
from tests.frontend.test_recognition import imported, ops

QUARTERS = np.arange(-24, 24, dtype="f").reshape(6, 8) / 4
ELEMENTWISE = {
    "leaky": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "sloped": lambda g, x: g.PRelu(x, np.linspace(-1, 2, 8, dtype="f")),
    "elu": lambda g, x: g.Elu(x, alpha=2.0),
    "selu": lambda g, x: g.Selu(x),
    "celu": lambda g, x: g.Celu(x, alpha=0.5),
    "hard sigmoid": lambda g, x: g.HardSigmoid(x, alpha=0.3, beta=0.6),
    "hard swish": lambda g, x: g.HardSwish(x),
    "softsign": lambda g, x: g.Softsign(x),
    "thresholded": lambda g, x: g.ThresholdedRelu(x),
    "shrunk": lambda g, x: g.Shrink(x, bias=0.25),
    "mean": lambda g, x: g.Mean(x, g.Neg(x), g.Abs(x)),
    "rounded": lambda g, x: g.Concat(g.Round(x), g.Floor(x), g.Ceil(x), g.Sign(x), axis=0),
    "power": lambda g, x: g.Pow(g.Relu(x), 1.5),
    "signed power": lambda g, x: g.Pow(g.Clip(x, -2.0, 2.0), np.arange(8, dtype="f")),
    "either": lambda g, x: g.Where(g.Xor(g.Less(x, 1.0), g.GreaterOrEqual(x, -1.0)), x, 7.0),
    "log sum exp": lambda g, x: g.ReduceLogSumExp(g.Mul(x, 40.0), [1]),
    "product": lambda g, x: g.ReduceProd(g.Sigmoid(x), [0]),
    "unit": lambda g, x: g.LpNormalization(x, axis=0, p=1),
}


def exact(g, name, shape):
    """An input, as a value that the chip has computed with no rounding."""
    return g.MatMul(g.input(name, shape), np.eye(shape[-1], dtype="f"))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_elementwise_operators_run_on_the_simulator_and_the_emulator(workspace):
    g = Onnx()
    x = exact(g, "x", [6, 8])
    g.save(**{name: make(g, x) for name, make in ELEMENTWISE.items()})
    np.savez("in.npz", x=QUARTERS)
    package = agrees(workspace, {"x": QUARTERS}, tiles=2)
    assert workspace.run("validate", package, "--on", "emulator", "--inputs", "in.npz").status == 0


def test_elementwise_operators_keep_their_meanings():
    g = Onnx()
    x = exact(g, "x", [6, 8])
    g.save(**{name: make(g, x) for name, make in ELEMENTWISE.items()})
    imported({"x": QUARTERS})


@pytest.mark.filterwarnings("ignore:.*overflowed")
def test_an_infinite_quotient_can_be_told_and_replaced(workspace):
    g = Onnx()
    inverse = g.Pow(exact(g, "x", [1, 4]), -0.5)
    g.save(y=g.MatMul(g.Where(g.IsInf(inverse), 0.0, inverse), g.weight(4, 4)))
    agrees(workspace, {"x": np.float32([[4, 0, 1, 0]])}, tiles=1)


def test_elu_keeps_small_values_and_rounding_keeps_large_ones():
    graph = ipubuild.GraphBuilder()
    graph.output("elu", graph.pointwise("elu", graph.input("small", (4,)), 1))
    graph.output("floor", graph.pointwise("floor", graph.input("large", (4,), "f32")))
    small, large = np.float32([-1e-4, -1e-3, -300, 300]), np.float32([-(2**23) + 0.5, 2**22 + 0.5, 2**23 + 1, -1e30])
    got = ipubuild.compile(graph.finish(), 1).start()(small=small, large=large)
    np.testing.assert_allclose(got["elu"], [-1e-4, -1e-3, -1, 300], rtol=2e-3)
    np.testing.assert_array_equal(got["floor"], np.floor(large))


def test_the_builder_finds_the_first_largest_element_of_a_long_row_and_turns_pairs():
    graph, x = ipubuild.GraphBuilder(), np.zeros((2, 3000))
    x[0, [2501, 2999]] = 1
    graph.output("place", graph.argmax(graph.input("x", x.shape)))
    graph.output("turned", graph.rotary(*(graph.input(name, (n,)) for name, n in zip("vcs", (4, 2, 2), strict=True))))
    got = ipubuild.compile(graph.finish(), 2).start()(x=x, v=[1, 2, 3, 4], c=[1, 0], s=[0, 1])
    assert (got["place"].tolist(), got["turned"].tolist()) == ([[2501], [0]], [1, -4, 3, 2])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("i,j->ij", [(3,), (4,)]),
        ("ba,ca", [(2, 3), (4, 3)]),
        ("...ij, ...jk -> k...i", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("bi,oij,bj->bo", [(2, 3), (4, 3, 5), (2, 5)]),
        ("iji,jk->i", [(3, 2, 3), (2, 4)]),
        ("ij,jk->ik", [(3, 1), (4, 2)]),
    ],
)
def test_einsum(equation, shapes):
    g = Onnx()
    g.save(y=g.Einsum(*(g.input(f"x{n}", shape) for n, shape in enumerate(shapes)), equation=equation))
    imported()


def test_attention_is_recognized_in_einsums():
    g = Onnx()
    q, k, v = (g.Tanh(g.input(name, [2, 3, 4, 8])) for name in "qkv")
    weights = g.Softmax(g.Mul(g.Einsum(q, k, equation="bhid,bhjd->bhij"), 0.3), axis=-1)
    g.save(y=g.Einsum(weights, v, equation="bhij,bhjd->bhid"))
    assert ops(imported())["attention"] == 1


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 5, 8), (2, 5, 24)])
def test_rotary_embedding_at_positions_that_are_inputs(interleaved, shape):
    g = Onnx(opset=23)
    x, positions = g.input("x", shape), g.input("positions", [2, 5], "int64")
    settings = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 6}
    g.save(y=g.RotaryEmbedding(x, g.weight(9, 3), g.weight(9, 3), positions, **settings))
    imported()


def test_a_remainder_of_integers_has_the_sign_that_is_asked_for():
    g = Onnx()
    a, b = (g.input(name, [5], "int64") for name in "ab")
    g.save(dtype="int64", floored=g.Mod(a, b), truncated=g.Mod(a, b, fmod=1))
    imported({"a": np.array([7, -7, 7, -7, 6]), "b": np.array([3, 3, -3, -3, -3])})


def test_ids_count_from_the_end_of_a_table_too():
    g = Onnx()
    g.save(y=g.Tanh(g.Gather(g.weight(6, 8), g.input("ids", [4], "int32"))))
    imported({"ids": np.int32([2, -1, -6, 5])})


def _with_listed_initializers(g, **outputs):
    model = g.model(**outputs)
    for kept in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(kept.name, kept.data_type, kept.dims))
    onnx.save(model, "model.onnx")


def test_an_initializer_that_is_an_input_is_its_default(workspace):
    g = Onnx()
    y = g.Mul(g.MatMul(g.input("x", [4, 8]), g.weight(8, 8)), np.ones(8, "f"))
    _with_listed_initializers(g, y=g.Reshape(g.Max(y, -np.inf), [2, 16]))
    x = g.weight(4, 8)
    package = agrees(workspace, {"x": x})
    agrees(workspace, {"x": x, "w0": g.weight(8, 8), "w1": g.weight(8)})
    assert workspace.run("validate", package).status == 0


def test_many_weights_that_are_all_listed_as_inputs_stay_on_the_chip_unless_asked_for(workspace):
    g = Onnx()
    _with_listed_initializers(g, y=g.Add(g.MatMul(g.input("x", [1, 260]), g.weight(260, 260)), g.weight(260)))
    inputs = {"x": g.weight(1, 260), "w1": g.weight(260, deviation=9)}
    with pytest.raises(ipubuild.InputError, match=r"w1 was compiled as a constant.*--shape w1="):
        agrees(workspace, inputs)
    package = agrees(workspace, inputs, "--shape", "w1=260")
    assert ipubuild.load(package).metrics["host_bytes"]["weights"] >= 2 * 260 * 260
