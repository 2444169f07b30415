"""Regions: where a graph is cut, that equal regions are searched once, and that joining loses few cycles."""

import pytest

import ipubuild
from ipubuild import GraphBuilder, Random
from ipubuild.engine.history.log import read_events, run_ids
from ipubuild.planner.canonical import canonical
from ipubuild.planner.fusion import sites
from ipubuild.planner.search import cutting
from ipubuild.target.chip import Target

PEER = {"target.prices": "peer"}


def block(graph, x, weight, hidden):
    width = x.shape[-1]
    inner = x
    for depth, columns in ((width, hidden), (hidden, hidden), (hidden, width)):
        inner = graph.gelu(graph.gemm(inner, weight(depth, columns)))
    return graph.add(x, inner)


def blocks(hiddens, iterations=None):
    graph = GraphBuilder()
    names = iter(range(1000))

    def weight(depth, columns):
        shape = (iterations,) * bool(iterations) + (depth, columns)
        tensor = graph.weight(f"w{next(names)}", Random(depth**-0.5), shape=shape)
        return graph.each(tensor) if iterations else tensor

    def body(x):
        for hidden in hiddens:
            x = block(graph, x, weight, hidden)
        return x

    x = graph.input("x", (24, 32))
    graph.output("y", graph.repeat(iterations, body, x)[0] if iterations else body(x))
    return graph.finish()


def pieces(model):
    graph = canonical(model.graph).graph
    return cutting.cut(graph, sites(graph, Target(6)))


def regions_searched(model, cache, **settings):
    package = ipubuild.compile(model, 6, cache=cache, settings={"search.finalists": 1, **settings})
    events = read_events(cache, max(run_ids(cache)))
    return package, {event["label"] for event in events if event["event"] == "ran" and "region" in event["label"]}


def test_a_graph_is_cut_along_its_residual_stream_and_a_small_one_not_at_all():
    assert pieces(blocks([48, 64])) == []
    found = pieces(blocks([48, 64, 80]))
    assert [sum(node.op == "gemm" for node in piece.graph.nodes) for piece in found] == [3, 3, 3]
    assert [piece.graph.nodes[-1].op for piece in found] == ["add"] * 3


@pytest.mark.parametrize("case", ["unread carry", "no carry is read", "whole and by iteration"])
def test_odd_loops_are_cut_into_regions(case):
    graph, names = GraphBuilder(), iter(range(100))
    x, stacked = graph.input("x", (2, 4, 16)), graph.weight("stacked", Random(0.25), shape=(2, 16, 16))

    def chain(value, length):
        for _ in range(length):
            value = graph.gemm(value, graph.weight(f"w{next(names)}", Random(0.25), shape=(16, 16)))
        return value

    bodies = {
        "unread carry": lambda first, _: (chain(first, 8), graph.gelu(first)),
        "no carry is read": lambda *_: (chain(x, 8), graph.gelu(x)),
        "whole and by iteration": lambda first, second: (
            graph.gemm(graph.gemm(first, stacked), graph.each(stacked)),
            chain(second, 6),
        ),
    }
    for name, value in zip("yz", graph.repeat(2, bodies[case], x, x), strict=True):
        graph.output(name, value)
    model = graph.finish()
    assert pieces(model) and ipubuild.compile(model, 2).validate()["passed"]


def test_equal_regions_are_searched_once(tmp_path):
    package, searched = regions_searched(blocks([48] * 6), tmp_path)
    assert package.validate()["passed"]
    assert len(searched) == 2  # The first reads an input.


def test_another_count_of_iterations_searches_no_region_again(tmp_path):
    package, searched = regions_searched(blocks([48, 64, 80], iterations=9), tmp_path)
    assert package.validate()["passed"] and len(searched) == 4
    assert regions_searched(blocks([48, 64, 80], iterations=10), tmp_path)[1] == set()


def test_a_changed_region_is_the_only_one_searched_again(tmp_path):
    regions_searched(blocks([48, 64, 80, 96]), tmp_path)
    _, searched = regions_searched(blocks([48, 64, 80, 112]), tmp_path)
    assert [label.rpartition("/")[2] for label in searched] == ["region 3"]


@pytest.mark.parametrize("iterations", [None, 3])
def test_joined_regions_are_about_as_fast_as_a_search_of_the_whole_at_the_peers_prices(
    tmp_path, monkeypatch, iterations
):
    joined, _ = regions_searched(blocks([48, 64, 80], iterations), tmp_path / "joined", **PEER)
    monkeypatch.setattr(cutting, "MAX_SIZE", 100)
    whole, searched = regions_searched(blocks([48, 64, 80], iterations), tmp_path / "whole", **PEER)
    assert not searched
    assert joined.metrics["cycles"]["total"] <= 1.01 * whole.metrics["cycles"]["total"]
