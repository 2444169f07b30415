"""A successor is made in its carry only where the iteration has no further use for the old value."""

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder

X = np.random.default_rng(0).integers(-3, 4, (12, 32))
SHIFT = np.roll(np.eye(32, dtype=np.float16), 1, axis=1)


def in_place(graph, a, b):
    return graph.add(a, b), b


def old_value_is_read_later(graph, a, b):
    return graph.add(a, b), graph.add(graph.gemm(b, graph.weight("shift", SHIFT)), a)


def swapped(graph, a, b):
    return graph.add(b, b), a


def one_successor_for_both(graph, a, b):
    return (graph.add(a, b),) * 2


def residual(graph, a, b):
    return graph.add(graph.gemm(a, graph.weight("shift", SHIFT)), a), b


@pytest.mark.parametrize(
    ("body", "step"),
    [
        (in_place, lambda a, b: (a + b, b)),
        (old_value_is_read_later, lambda a, b: (a + b, b @ SHIFT + a)),
        (swapped, lambda a, b: (b + b, a)),
        (one_successor_for_both, lambda a, b: (a + b, a + b)),
        (residual, lambda a, b: (a @ SHIFT + a, b)),
    ],
)
def test_every_iteration_sees_the_values_of_the_one_before(body, step):
    graph = GraphBuilder()
    results = graph.repeat(3, lambda a, b: body(graph, a, b), graph.input("a", X.shape), graph.input("b", X.shape))
    for name, result in zip("yz", results, strict=True):
        graph.output(name, result)
    got = ipubuild.compile(graph.finish(), 6, settings={"search.finalists": 1}).start()(a=X, b=X[::-1])
    wanted = step(*step(*step(X, X[::-1])))
    assert np.array_equal([got["y"], got["z"]], wanted)
