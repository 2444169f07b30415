"""One message lists all that cannot be compiled, with the true reason and a remedy."""

import numpy as np
import pytest

from ipubuild.target.memory import TILE_BUDGET_BYTES
from tests.frontend.graphs import Onnx
from tests.frontend.test_operators import exact


def refused(workspace, *options):
    """The reasons, by the operator and its nodes."""
    lines = workspace.run("build", "model.onnx", *options).refusal.splitlines()[1:]
    return dict(line.strip().split(": ", 1) for line in lines)


def test_unknown_operators_hide_nothing_behind_them(workspace):
    g = Onnx()
    x = g.Tan(g.Tan(exact(g, "x", [4, 8])))
    g.Sinh(x)  # Nothing reads it.
    x = g.Own(g.Tanh(g.CumSum(x, 1)), domain="acme")
    x = g.Softmax(g.Tanh(g.CumSum(x, 0)), unheard_of=1)
    g.save(y=g.Gather(x, g.NonZero(x)))
    found = refused(workspace)
    remedies = {
        "CumSum x 2 (CumSum_4, CumSum_7)": "multiply by a triangular matrix",
        "NonZero x 1 (NonZero_10)": "shape depends on values",
        "Softmax x 1 (Softmax_9)": "the attribute unheard_of",
        "Tan x 2 (Tan_1, Tan_2)": "no such operator",
        "acme.Own x 1 (Own_6)": "no such operator",
    }
    assert list(found) == list(remedies)
    assert all(remedy in found[nodes] for nodes, remedy in remedies.items())


def test_no_normalization_runs_on_the_host(workspace):
    g = Onnx()
    x = g.input("x", [4, 4])
    g.save(y=g.Div(x, g.CumSum(x, 1)))
    assert list(refused(workspace)) == ["CumSum x 1 (CumSum_0)"]


def test_indices_that_f16_cannot_hold_are_refused_where_they_would_come_to_the_chip(workspace):
    g = Onnx()
    places = g.ArgMax(g.Tanh(g.input("x", [2, 3000])), axis=1)
    g.save(y=g.Tanh(g.Gather(g.weight(3000, 2), places)))
    ((nodes, reason),) = refused(workspace).items()
    assert (nodes, "reach 3,000" in reason, "`precision: f32`" in reason) == ("Gather x 1 (Gather_2)", True, True)


@pytest.mark.parametrize(("columns", "verdict"), [(1000, "which may fit"), (2000, "which is still")])
def test_a_model_that_is_too_large_says_by_how_much_and_what_fp8_would_need(workspace, columns, verdict):
    g = Onnx()
    g.save(y=g.MatMul(g.input("x", [1, 1000]), g.weight(1000, columns)))
    message = workspace.run("build", "model.onnx", "--set", "models.model.tiles=2").refusal
    needed = 1000 * columns + max(1000, columns)  # A tile's half of the weight and of the larger vector, in F16.
    assert f"which is {needed - TILE_BUDGET_BYTES:,} too few" in message
    assert f"in fp8 it would need {needed - 500 * columns:,}, {verdict}" in message


@pytest.mark.parametrize("last", ["Tanh", "Tan"])
def test_weights_that_the_chip_cannot_hold_are_listed_too(workspace, last):
    g = Onnx()
    x = g.MatMul(g.MatMul(g.input("x", [2, 2]), np.full((2, 2), 1e5, "f")), np.full((2, 2), np.nan, "f"))
    g.save(y=getattr(g, last)(x))
    found = refused(workspace)
    assert list(found) == ["MatMul x 1 (MatMul_0)", "MatMul x 1 (MatMul_1)", *["Tan x 1 (Tan_2)"] * (last == "Tan")]
    assert "w1[0, 0] is nan" in found["MatMul x 1 (MatMul_1)"]
