"""State that is no cache of keys. Each model takes `state(shape)`, which gives a value and a way to set its next."""

import shutil

import pytest

from tests.frontend.graphs import Onnx
from tests.frontend.test_state import build, passes


def recurrent(g, state):
    x = g.input("x", [3, 10])
    for _ in range(3):
        hidden, keep = state([3, 10])
        x = keep(g.Tanh(g.Add(g.MatMul(x, g.weight(10, 10)), g.MatMul(hidden, g.weight(10, 10)))))
    return x


def each_layers_input(g, state):
    x = g.input("x", [3, 10])
    for _ in range(4):
        before, keep = state([3, 10])
        x = g.Add(keep(x), g.MatMul(g.Tanh(g.Add(x, before)), g.weight(10, 10)))
    return x


def a_matrix_that_multiplies(g, state):
    x = g.input("x", [1, 7])
    for _ in range(3):
        old, keep = state([7, 7])
        new = keep(g.Add(g.Mul(old, 0.5), g.MatMul(g.Transpose(x), x)))
        x = g.Tanh(g.Add(g.MatMul(g.Add(g.MatMul(x, old), g.MatMul(x, new)), g.weight(7, 7)), x))
    return x


def streamed_convolution(g, state):
    x = g.input("x", [1, 5, 2])
    for _ in range(3):
        before, keep = state([1, 5, 3])
        x = g.Tanh(g.Conv(keep(g.Concat(before, x, axis=2)), g.weight(5, 5, 4)))
    return x


def a_counter_and_a_norms_vectors(g, state):
    x, (count, keep_count), (scale, keep_scale), (bias, keep_bias) = g.input("x", [2, 3]), *map(state, ([], [3], [3]))
    keep_scale(g.ReduceMax(x, [0], keepdims=0))
    keep_bias(g.Identity(g.weight(3)))
    return g.Add(g.Mul(x, keep_count(g.Add(count, 1.0))), g.LayerNormalization(x, scale, bias))


def outgrown_in_one_call(g, state):
    x, (past, keep) = g.input("x", [1, 3]), state([2, 3])
    keep(g.Concat(past, x, x, g.Neg(x), axis=0))
    return g.Concat(past, x, axis=0)


def regions_that_no_output_needs(g, state):
    past, keep = state([2, 16])
    x = y = g.Add(g.input("x", [2, 16]), past)
    for rows, columns in zip(range(16, 25), [*range(17, 25), 16], strict=True):
        x = g.Tanh(g.MatMul(x, g.weight(rows, columns)))
    keep(x)
    return y


def shared_by_the_layers(g, state):
    x, (past, keep) = g.input("x", [2, 16]), state([2, 16])
    for _ in range(3):
        x = g.Tanh(g.Add(g.MatMul(x, g.weight(16, 16)), past))
    return keep(x)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["f16", "f32"])
@pytest.mark.parametrize(
    "model",
    [
        recurrent,
        each_layers_input,
        a_matrix_that_multiplies,
        streamed_convolution,
        a_counter_and_a_norms_vectors,
        outgrown_in_one_call,
        regions_that_no_output_needs,
        shared_by_the_layers,
    ],
)
def test_it_agrees_with_onnxruntime_and_its_plan_replays(workspace, model, precision):
    g, presents = Onnx(), {}

    def state(shape):
        name = len(g.inputs)
        return g.input(f"past_key_values.{name}", shape), lambda value: presents.setdefault(f"present.{name}", value)

    g.save(y=model(g, state), **presents)
    options = "--state=auto", f"--set=models.model.precision={precision}"
    digest = build(workspace, *options, "--check").json["digest"]
    assert passes(workspace, "--checkpoints")
    assert passes(workspace, "--on", "emulator")
    assert build(workspace, *options, "--plan", shutil.copy("artifacts/model/plan.yaml", ".")).json["digest"] == digest
