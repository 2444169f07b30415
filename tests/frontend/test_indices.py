"""Integers and indices: the host's tail, and picking on the chip."""

import numpy as np
import pytest

from tests.frontend.agreeing import agrees
from tests.frontend.graphs import LENGTH, WIDTH, Onnx, encoder, padded_inputs
from tests.frontend.test_operators import exact
from tests.frontend.test_recognition import imported, iterations, ops

FLOAT, INT64 = 1, 7
TIES = np.float32([[1, 5, 5, 0, 0, 2], [-3, -3, -3, -3, -3, -3], [9, 1, 2, 1, 8, 9]])


def tail(model):
    return {model.graph.nodes[index].op for index in model.graph.tail()}


def _rankings(g, x):
    places = [
        getattr(g, op)(x, axis=axis, select_last_index=last, keepdims=0)
        for op in ("ArgMax", "ArgMin")
        for axis in (0, 1)
        for last in (0, 1)
    ]
    ranked = [g.Reshape(g.TopK(x, [4], largest=largest, outputs=2)[1], [-1]) for largest in (0, 1)]
    return g.Concat(*places, *ranked, axis=0)


def test_rankings_run_on_the_host_after_the_call_and_keep_their_rule_for_ties(workspace):
    g = Onnx()
    x = exact(g, "x", [3, 6])
    counts = g.ReduceSum(g.Cast(g.Greater(x, 1.0), to=INT64), [1])
    top = g.Mul(g.TopK(x, [2], outputs=2)[0], 0.5)
    g.save(places=(_rankings(g, x), "int64"), x2=x, counts=(counts, "int64"), top=top, size=(g.Shape(x), "int64"))
    package = agrees(workspace, {"x": TIES})
    steps = workspace.run("inspect", package, "--json").json["host"]
    assert {"arg_max", "arg_min"} <= {step["function"] for step in steps if step["after_call"]}
    assert "arg_max" in workspace.run("inspect", package).out.partition("On the host, after each call")[2]
    np.savez("in.npz", x=TIES)
    assert workspace.run("run", package, "--on", "emulator", "--inputs", "in.npz", "--outputs", "out.npz").status == 0
    assert np.load("out.npz")["counts"].tolist() == [[3], [0], [4]]
    device = "--inputs", "in.npz", "--outputs", "out.npz", "--backend", "elsewhere"
    assert workspace.run("validate", package, *device).status == 0
    answer = dict(np.load("out.npz"))
    np.savez("out.npz", **answer | {"counts": answer["counts"] + [[0], [0], [1]]})
    assert workspace.run("validate", package, *device).status == 1


def test_the_chip_ranks_by_the_same_rule_where_it_computes_on():
    g = Onnx()
    g.save(y=g.Sqrt(g.Cast(_rankings(g, exact(g, "x", [3, 6])), to=FLOAT)))
    assert tail(imported({"x": TIES})) == set()


def test_validation_tells_a_near_tie_from_a_fault(workspace):
    g = Onnx()
    g.save(dtype="int64", y=g.ArgMax(g.Mul(exact(g, "x", [1, 2]), g.input("gain", [1])), axis=1))
    package = agrees(workspace, {"x": np.float32([[1, 2]]), "gain": np.float32([1])})
    np.savez("tie.npz", x=[[1, 1.0001]], gain=[1])
    assert "near tie" in (passed := workspace.run("validate", package, "--inputs", "tie.npz")).out
    np.savez("overflow.npz", x=[[4e4, 6e4]], gain=[100])
    assert (passed.status, workspace.run("validate", package, "--inputs", "overflow.npz").status) == (0, 1)


def test_a_sigmoid_makes_no_ties(workspace):
    g = Onnx()
    g.save(dtype="int64", y=g.ArgMax(g.Sigmoid(exact(g, "x", [1, 4])), axis=1))
    agrees(workspace, {"x": np.float32([[10, 13, 11, 0]])})


def test_a_model_that_leaves_the_chip_nothing_still_runs(workspace):
    g = Onnx()
    g.save(dtype="int64", y=g.Add(g.input("a", [2], "int64"), 1))
    agrees(workspace, {"a": np.array([2**60, -5])})


def test_a_tail_follows_a_loop():
    g = Onnx()
    g.save(dtype="int64", y=g.ArgMax(encoder(g, layers=3, gelu="tanh node"), axis=2))
    model = imported(padded_inputs())
    assert (iterations(model), tail(model)) == ([3], {"result", "arg_max"})


def _pairs(g, last):
    return g.Concat(np.arange(4)[:, None], last, axis=1)


LAST_ROWS = {
    "flat": lambda g, x, last: g.Gather(g.Reshape(x, [-1, WIDTH]), g.Add(last, np.arange(4)[:, None] * LENGTH)),
    "all": lambda g, x, last: g.Gather(x, last, axis=1),
    "pairs": lambda g, x, last: g.GatherND(x, _pairs(g, last)),
    "by batch": lambda g, x, last: g.GatherND(x, last, batch_dims=1),
    "expanded": lambda g, x, last: g.GatherElements(x, g.Expand(g.Unsqueeze(last, [2]), [4, 2, WIDTH]), axis=1),
    "elements": lambda g, x, last: g.GatherElements(x, g.Tile(g.Unsqueeze(last, [2]), [1, 3, 1]), axis=2),
    "constant": lambda g, x, last: g.GatherElements(x, g.random.integers(-LENGTH, LENGTH, (1, 9, WIDTH)), axis=1),
    "constant pairs": lambda g, x, last: g.GatherND(x, [[3, -1], [0, 2]]),
}


@pytest.mark.parametrize("spelling", LAST_ROWS)
def test_the_chip_picks_each_rows_last_token(spelling):
    g = Onnx()
    x = encoder(g, layers=1)
    last = g.Sub(g.ReduceSum("attention_mask", [1]), 1)
    g.save(y=g.Tanh(LAST_ROWS[spelling](g, x, last)))
    assert tail(imported(padded_inputs())) == set()


def test_a_row_that_is_not_picked_may_hold_anything(workspace):
    g = Onnx()
    rows = g.Gather(g.Sqrt(exact(g, "x", [5, 8])), g.input("at", [2], "int64"))
    g.save(y=g.MatMul(rows, g.weight(8, 3)))
    x = np.abs(g.weight(5, 8)) * np.float32([[-1], [1], [-1], [1], [1]])
    package = agrees(workspace, {"x": x, "at": np.array([-1, 1])})
    np.savez("in.npz", x=x, at=[5, 0])
    refusal = workspace.run("run", package, "--inputs", "in.npz", "--outputs", "out.npz").refusal
    assert "at[0] is 5, which is out of range" in refusal


def test_the_chip_looks_up_at_indices_of_its_own(workspace):
    g = Onnx()
    x = exact(g, "x", [3, 6])
    nearest = g.ArgMin(x, axis=1, keepdims=0)
    weights, _ = g.TopK(x, [2], outputs=2)
    g.save(
        codes=g.Tanh(g.Gather(g.weight(6, 8), nearest)),
        places=(nearest, "int64"),
        gates=g.Softmax(weights),
        marks=g.Mul(g.OneHot(nearest, 6, np.float32([0, 1])), x),
        rests=g.Sqrt(g.Cast(g.Mod(g.Sub(g.ArgMax(x, axis=0), 2), 3), to=FLOAT)),
        whole=g.Tanh(g.Cast(g.Cast(g.Mul(x, 0.25), to=INT64), to=FLOAT)),
    )
    agrees(workspace, {"x": TIES})


def test_no_product_runs_in_the_tail():
    g = Onnx()
    top, _ = g.TopK(exact(g, "x", [3, 6]), [3], outputs=2)
    g.save(y=g.ReduceSum(g.Mul(top, g.input("z", [3, 3])), [1]))
    model = imported()
    assert (tail(model), ops(model)["sum"] > 0) == (set(), True)


@pytest.mark.parametrize("kept", ["scattered", "compared"])
def test_the_chip_keeps_the_largest_gates_of_a_mixture(kept):
    g = Onnx()
    x = exact(g, "x", [3, 6])
    top, places = g.TopK(x, [3], outputs=2)
    if kept == "scattered":
        gates = g.ScatterElements(np.zeros((3, 6), "f"), places, g.Softmax(top), axis=1)
    else:
        gates = g.Softmax(g.Where(g.Less(x, g.ReduceMin(top, [1])), np.full((3, 6), -np.inf, "f"), x))
    g.save(y=g.MatMul(gates, g.weight(6, 4)))
    imported({"x": TIES})
