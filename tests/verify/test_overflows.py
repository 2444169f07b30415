"""An overflow is charged to the operator that made it, whether or not it reaches an output."""

import warnings

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, Tolerance


def overflows(graph, tiles=1, settings=None, **tensors):
    package = ipubuild.compile(graph.finish(), tiles, settings=settings)
    return package.validate(tensors, settings={"validate.calls": 1})["overflows"]


def stored_square(graph, x):
    """It is an output too. Otherwise it would be fused with its reader, stay in F32, and not overflow."""
    square = graph.multiply(x, x, "square")
    graph.output("squares", square)
    return square


@pytest.fixture
def hidden():
    """`x / sqrt(x * x)`, which looks harmless where the square saturates."""
    graph = GraphBuilder()
    x = graph.input("x", (2, 8))
    square = stored_square(graph, x)
    graph.output("y", graph.pointwise("divide", x, graph.pointwise("sqrt", square)))
    return ipubuild.compile(graph.finish(Tolerance(cosine=0.999)), 1)


def with_outliers(value):
    x = np.ones((2, 8))
    x[1, :3] = value
    return x


def test_run_warns_and_validate_counts_an_overflow_that_ends_as_a_small_number(workspace, hidden):
    hidden.save("p.ipupkg")
    np.savez("mild.npz", x=with_outliers(255))
    assert workspace.run("run", "p.ipupkg", "--inputs", "mild.npz", "--outputs", "y.npz").err == ""
    assert workspace.run("validate", "p.ipupkg", "--inputs", "mild.npz", "--json").json["overflows"] == {}
    np.savez("loud.npz", x=with_outliers(512))
    ran = workspace.run("run", "p.ipupkg", "--inputs", "loud.npz", "--outputs", "y.npz")
    assert (ran.status, np.load("y.npz")["y"][1, 0]) == (0, pytest.approx(512 / 65504**0.5, abs=2e-3))
    assert ran.err.startswith("warning: 3 values overflowed first in square, so")
    validate = "validate", "p.ipupkg", "--inputs", "loud.npz", "--log", "validation.json"
    assert workspace.run(*validate, "--json")._replace(status=0).json["overflows"] == {"square": 6}
    assert "values that overflowed" in workspace.run(*validate).out
    assert "overflows in square" in workspace.run("inspect", "p.ipupkg").out


def test_a_simulator_warns_only_of_the_call_that_overflowed(hidden):
    simulator = hidden.start()
    with pytest.warns(RuntimeWarning, match="3 values overflowed first in square"):
        simulator(x=with_outliers(2000))
    with warnings.catch_warnings(action="error"):
        simulator(x=with_outliers(2))


def test_the_warning_names_the_first_operator_and_not_the_worst():
    graph = GraphBuilder()
    x = graph.input("x", (2, 8))
    square = stored_square(graph, x)
    graph.output("y", graph.add(square, square, "double"))
    with pytest.warns(RuntimeWarning, match="3 values overflowed first in square, and 16 in later operators"):
        ipubuild.compile(graph.finish(), 1).start()(x=200 * with_outliers(2))


@pytest.mark.parametrize(("precision", "large"), [("f16", 300), ("f32", 1e20)])
def test_a_gemm_counts_its_own_overflows_and_not_those_of_its_operands(precision, large):
    graph, x, weights = GraphBuilder(), np.zeros((4, 32)), np.ones((32, 32))
    x[1, 20], weights[20, [3, 17]] = large, large
    first = graph.gemm(graph.input("x", x.shape, precision), graph.weight("w", weights, precision), "first")
    graph.output("left", graph.gemm(first, graph.weight("v", np.eye(32), precision), "as_left"))
    graph.output("right", graph.gemm(graph.weight("u", np.eye(4), precision), first, "as_right"))
    with np.errstate(all="ignore"):
        assert overflows(graph, x=x) == {"first": 2}


def test_partial_sums_that_overflow_only_when_they_are_added():
    graph = GraphBuilder()
    graph.output("y", graph.gemm(graph.input("x", (1, 32)), graph.weight("w", np.ones((32, 16))), "sum"))
    assert overflows(graph, 2, {"diagnostics.gemm.sum": "1x1x2"}, x=np.full((1, 32), 3000)) == {"sum": 16}


def test_a_cast_and_a_division_by_zero():
    graph = GraphBuilder()
    x = graph.input("x", (4,), "f32")
    graph.output("y", graph.cast(x, "f16", "narrow"))
    graph.output("z", graph.pointwise("divide", graph.weight("ones", np.ones(4), "f32"), x, name="inverse"))
    assert overflows(graph, x=[65519, 65520, -65520, 0]) == {"narrow": 2, "inverse": 1}


def test_a_variance_that_f32_cannot_hold():
    graph = GraphBuilder()
    scale, bias = graph.weight("g", np.ones(8), "f32"), graph.weight("b", np.zeros(8), "f32")
    graph.output("y", graph.layer_norm(graph.input("x", (2, 8), "f32"), scale, bias, name="norm"))
    assert overflows(graph, x=with_outliers(1e20)) == {"norm": 1}


def test_padding_is_not_counted():
    graph = GraphBuilder()
    product = graph.gemm(graph.input("x", (3, 5)), graph.weight("w", np.ones((5, 7))))
    graph.output("y", graph.pointwise("divide", graph.weight("one", np.ones(1)), product))
    assert overflows(graph, 4, x=np.ones((3, 5))) == {}
