"""What the operator table and the passes give to a model from the builder, and what they leave alone."""

from collections import Counter

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, InputError, Random
from ipubuild.ir.graph import Attributes, HostType, Node, TensorType
from ipubuild.ir.host_functions import HOST_FUNCTIONS
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.ir.package.contents import Weights
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate import host_functions
from ipubuild.verify.simulate.tensors import Tensors

WIDTH = 16


def compiled(model):
    return ipubuild.compile(model, 2, settings={"search.finalists": 1})


def ops(model):
    return Counter(node.op for node in model.graph.nodes)


def meaning(model):
    return Reference(model.graph)(Tensors(Weights(0, model.data), {}).source(model.graph))


@pytest.mark.parametrize("precision", ["f16", "f32"])
def test_the_builder_offers_every_entry_of_the_table(precision):
    graph = GraphBuilder()
    x, y = (graph.input(name, (3, 7), precision, Random(0.2, 2)) for name in "xy")
    for name, operator in OPERATORS.items():
        if operator.family is Family.ELEMENTWISE and name != "cast":
            graph.output(name, graph.pointwise(name, *(x, 2, y)[: operator.operand_count]))
        elif operator.reduces:
            graph.output(name, graph.reduce(name, x))
    vector = graph.weight("vector", Random(), precision, (7,))
    graph.output("odd norm", graph.layer_norm(x, vector, vector))
    graph.output("softmax", graph.softmax(x))
    assert compiled(graph.finish()).validate()["passed"]


def test_a_concatenation_adds_nothing_and_leaves_random_values_and_names_as_released():
    inner = GraphBuilder()
    joined = inner.concat([inner.input("a", (2, 2)), inner.weight("left", Random(), shape=(2, 2))])
    inner.gelu(joined)  # Nothing reads it, yet it counts.
    inner.output("y", inner.multiply(joined, inner.weight("right", Random(), shape=(2, 4))))
    graph = GraphBuilder()
    x = graph.input("x", (2, 2))
    graph.output("three", graph.concat([x, x, graph.concat([x])]))
    graph.output("baked", *graph.baked(inner.finish(), x))
    graph.output("last", graph.gelu(graph.weight("w", Random(), shape=(2,))))
    model = graph.finish()
    assert (ops(model)["add"], model.names.nodes[-1]) == (0, "gelu_15")
    last = compiled(model).start()(x=np.zeros((2, 2)))["last"]
    assert last.tolist() == pytest.approx([-0.11181640625, -0.114013671875], abs=2e-4)  # GELU's rounding may differ.


def spelled_norm(graph, x, name=None):
    centred = graph.pointwise("subtract", x, graph.reduce("mean", x))
    variance = graph.reduce("mean", graph.multiply(centred, centred))
    return graph.pointwise(
        "divide", centred, graph.pointwise("sqrt", graph.pointwise("add", variance, 1e-3)), name=name
    )


def test_arithmetic_on_numbers_is_recognized_in_a_repeat_and_keeps_its_last_name():
    graph = GraphBuilder()

    def body(x):
        curve = graph.pointwise("add", graph.pointwise("erf", graph.pointwise("divide", x, 2**0.5)), 1)
        return spelled_norm(graph, graph.multiply(graph.pointwise("multiply", x, 0.5), curve, "curve"), "norm")

    graph.output("y", *graph.repeat(2, body, graph.input("x", (3, 5))))
    model = graph.finish()
    by_name = {name: node.op for name, node in zip(model.names.nodes, model.graph.nodes, strict=True)}
    assert (by_name["curve"], by_name["norm"], ops(model)["erf"], ops(model)["mean"]) == ("gelu", "layer_norm", 0, 0)
    assert compiled(model).validate()["passed"]


def unrolled_layers(factors=(0.25, 0.25, 0.25)):
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    x = graph.gelu(graph.input("x", (4, WIDTH)))
    for layer, factor in enumerate(factors):
        weight = graph.weight(f"w{layer}", (rng.normal(size=(WIDTH, WIDTH)) / 4).astype(np.float16))
        scores = graph.gemm(graph.gemm(x, graph.transpose(weight), f"query{layer}"), graph.transpose(x))
        mixed = graph.gemm(graph.softmax(graph.pointwise("multiply", scores, 0.25)), x)
        x = graph.add(graph.pointwise("multiply", mixed, factor), x)
    graph.output("y", x)
    return graph


def test_by_default_every_gemm_and_weight_keeps_its_name():
    model = unrolled_layers().finish()
    assert (ops(model)["gemm"], ops(model)["transpose"], model.graph.loops) == (9, 6, ())
    package, x = compiled(model), np.eye(4, WIDTH)
    assert (package.start({"w2": np.zeros((WIDTH, WIDTH))})(x=x)["y"] != package.start()(x=x)["y"]).any()


@pytest.mark.parametrize(("factors", "stacks"), [((0.25, 0.25, 0.25), 1), ((0.25, 0.5, 2), 2)])
def test_optimize_folds_recognizes_and_rolls(factors, stacks):
    graph = unrolled_layers(factors)
    plain, model = graph.finish(), graph.finish(optimize=True)
    assert [loop.iterations for loop in model.graph.loops] == [3]
    assert [ops(model)[op] for op in ("gemm", "attention", "transpose", "each")] == [1, 1, 0, stacks]
    np.testing.assert_allclose(meaning(model), meaning(plain), atol=1e-4)
    assert compiled(model).validate()["passed"]


def test_optimize_leaves_baked_subgraphs_and_fp8_weights_as_they_are():
    graph = GraphBuilder()
    (x,) = graph.baked(unrolled_layers().finish(), graph.input("x", (4, WIDTH)))
    graph.output("y", x)
    assert graph.finish(optimize=True).graph == graph.finish().graph
    graph = GraphBuilder()
    weight = graph.cast(graph.weight("w", np.full((WIDTH, 2), 99.0), "fp8"), "f16")
    graph.output("y", graph.gemm(graph.input("x", (1, WIDTH)), weight))
    assert compiled(graph.finish(optimize=True)).start()(x=np.eye(1, WIDTH))["y"].tolist() == [[15, 15]]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda graph, x: graph.pointwise("sigmod", x), "did you mean sigmoid?"),
        (lambda graph, x: graph.pointwise("add", 1, 2), "not a value of this graph"),
        (lambda graph, x: graph.pointwise("where", x, 1), "it cannot take 2 operands"),
        (lambda graph, x: graph.pointwise("add", x, 1e9), "which f16 cannot hold"),
        (lambda graph, x: graph.reduce("softmax", x), "there is no reduction"),
        (lambda graph, x: graph.concat([x, graph.cast(x, "f32")]), "the precisions differ"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    def build():
        graph = GraphBuilder()
        graph.output("y", mistake(graph, graph.input("x", (2, 2))))
        graph.finish()

    with pytest.raises(InputError, match=words):
        build()


def test_the_simulator_has_each_function_that_the_host_may_compute():
    assert {*host_functions._ELEMENTWISE, *host_functions._SHAPED} == HOST_FUNCTIONS
    reverse = Node("slice", (0,), TensorType((2,), HostType.INT64), Attributes(starts=(4,), steps=(-3,)))
    assert host_functions.evaluate(reverse, [np.arange(5)]).tolist() == [4, 1]
