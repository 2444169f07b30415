import re

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, InputError, Random
from tests.harness import ROOT


def test_the_docs_list_exactly_the_public_names():
    listed = re.findall(
        r"^\| `(\w+)[`(]", (ROOT / "docs/api.md").read_text().partition("## GraphBuilder")[0], re.MULTILINE
    )
    assert sorted(listed) == sorted(ipubuild.__all__)
    assert all(getattr(ipubuild, name) for name in listed)


def test_new_weight_values_give_new_results_from_one_plan(tmp_path):
    def package(weights):
        graph = GraphBuilder()
        graph.output("y", graph.gemm(graph.input("x", (3, 5)), graph.weight("w", weights)))
        return ipubuild.compile(graph.finish(), 2)

    x, weights = np.arange(15).reshape(3, 5), np.arange(20).reshape(5, 4) % 3
    first, second = package(weights), package(-weights)
    second.save(tmp_path / "saved.ipupkg")
    assert first.plan == second.plan
    assert np.array_equal(first.start()(x=x)["y"], x @ weights)
    assert np.array_equal(ipubuild.load(tmp_path / "saved.ipupkg").start()(x=x)["y"], x @ -weights)
    assert np.array_equal(first.start({"w": 2 * weights})({"x": x})["y"], 2 * x @ weights)
    with pytest.raises(InputError, match="input x is missing"):
        first.start()()
    with pytest.raises(InputError, match="tensors go by name"):
        first.start()(x)


def leaked(g, x):
    inside = []
    g.repeat(2, lambda it: inside.append(g.gelu(it)) or inside[0], x)
    g.gelu(inside[0], "late")


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda g, x: g.gemm(x, x, "up"), r"gemm up of f16\[4x6\] and f16\[4x6\]: .* the same K"),
        (lambda g, x: g.add(x, g.transpose(x), "sum"), "add sum .*4x6 and 6x4 do not broadcast"),
        (lambda g, x: g.add(x, g.cast(x, "f32")), "the precisions differ"),
        (lambda g, x: g.bias(x, x, "b"), "bias b .* must be a vector"),
        (lambda g, x: g.reshape(x, (5, -1)), "24 elements cannot take"),
        (lambda g, x: g.transpose(x, (0, 0)), "each axis once"),
        (lambda g, x: g.slice(x, 1, 2, 9), "2:9 must be a part of 0:6"),
        (lambda g, x: g.split(x, 4), "cannot be split"),
        (lambda g, x: g.broadcast(x, (6,)), "cannot be broadcast"),
        (lambda g, x: g.input("x", (1,)), "a name of its own"),
        (lambda g, x: g.input("z", (0, 2)), "at least 1"),
        (lambda g, x: g.weight("w", [1e6]), r"weight w\[0\] is 1000000.0, which f16 cannot hold"),
        (lambda g, x: g.weight("w", Random()), "need a shape"),
        (lambda g, x: g.gelu(GraphBuilder().input("x", (1,))), "not a value of this graph"),
        (lambda g, x: g.cast(x, "fp8", "narrow", scale=16), "cast narrow .* from -16 to 15"),
        (lambda g, x: g.gelu(g.cast(x, "fp8")), "only a GEMM computes in fp8"),
        (lambda g, x: g.attention(x, g.transpose(x), x, "heads"), "attention heads .* same leading axes"),
        (lambda g, x: g.repeat(2, g.transpose, x, name="loop"), "loop/yield_0 .* must keep its shape"),
        (lambda g, x: g.repeat(3, lambda it: g.add(it, g.each(x)), x), "first axis is the 3 iterations"),
        (lambda g, x: g.repeat(2, lambda it: g.repeat(2, g.gelu, it), x), "cannot be nested"),
        (lambda g, x: g.input("z", (2,), test=np.ones(2)), "input z: its test values must be a Random"),
        (lambda g, x: g.weight("w", [[1], [1, 2]]), "weight w is not a rectangular array"),
        (lambda g, x: g.weight("w", Random("a"), shape=(2,)), "a finite deviation"),
        (lambda g, x: g.layer_norm(x, x, x, "name"), "epsilon is 'name'"),
        (lambda g, x: g.cast(x, "f16", scale=2), "only fp8 has one"),
        (lambda g, x: g.output("y", x) or g.finish(0.1), "give it a Tolerance"),
        (leaked, "gelu late: an operand exists only inside a repeat"),
    ],
)
def test_a_mistake_is_refused_when_its_operator_is_added(mistake, complaint):
    graph = GraphBuilder()
    with pytest.raises(InputError, match=complaint):
        mistake(graph, graph.input("x", (4, 6)))
