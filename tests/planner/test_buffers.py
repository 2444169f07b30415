"""The buffer planner, slots, cached values and baked subgraphs, through the public API."""

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, Random
from ipubuild.engine.history.log import read_events, run_ids
from ipubuild.tools.reports.inspection import inspection

RNG = np.random.default_rng(0)


def compiled(graph, tiles=6, **settings):
    package = ipubuild.compile(graph.finish(), tiles, settings={"search.finalists": 1, **settings})
    assert package.validate(checkpoints=True)["passed"]
    found = inspection(package._contents)
    tasks = [task for phase in found["phases"] for task in phase["tasks"]]
    return package, {it["name"]: it for it in found["operators"]}, tasks


def test_a_result_takes_its_operands_place_only_if_no_alias_is_read_later():
    graph = GraphBuilder()
    first = graph.gelu(graph.input("x", (12, 40)), "first")
    alias = graph.reshape(graph.transpose(first), (-1,))
    second = graph.gelu(first, "second")
    graph.output("y", graph.gelu(second, "third"))
    graph.output("z", graph.slice(alias, 0, 3, 99, "part"))
    _, operators, tasks = compiled(graph)
    assert [operators[name]["reuse"] for name in ("first", "second", "third", "part")] == [
        "in place",
        "fresh",
        "in place",
        "reference",
    ]
    assert operators["part"]["buffer"] == operators["first"]["buffer"]
    assert [task["does"] for task in tasks] == ["gelu"] * 3


def test_weights_are_never_overwritten():
    graph = GraphBuilder()
    graph.output(
        "y", graph.add(graph.gelu(graph.weight("w", Random(), shape=(12, 40)), "read"), graph.input("x", (12, 40)))
    )
    _, operators, _ = compiled(graph)
    assert operators["read"]["reuse"] == "fresh"


def test_rounds_recycle_their_buffers_and_free_them(tmp_path):
    graph = GraphBuilder()
    graph.output(
        "y", graph.gemm(graph.input("x", (8, 256)), graph.weight("w", Random(1 / 16), shape=(256, 32)), "product")
    )
    (tmp_path / "plan.yaml").write_text(
        "format: 1\noperators: {product: {orientation: normal, grid: 2x2x1, rounds: 4}}"
    )
    found = inspection(ipubuild.compile(graph.finish(), 4, plan=tmp_path / "plan.yaml")._contents)
    products = [task for phase in found["phases"] for task in phase["tasks"] if task["does"].startswith("gemm")]
    assert len(products) == 4
    assert len({tuple(task["buffers"]) for task in products}) == 1
    assert [task["frees"] for task in products] == [[], [], [], sorted(products[0]["buffers"][1:])]


def test_a_value_is_materialized_once_for_two_readers():
    graph = GraphBuilder()
    turned = graph.transpose(graph.gelu(graph.input("x", (64, 24))))
    for name in "ab":
        graph.output(name, graph.gemm(turned, graph.weight(f"w{name}", Random(1 / 8), shape=(64, 32)), name))
    _, _, tasks = compiled(graph, **{"diagnostics.gemm": {"a": "2x2x1", "b": "2x2x1"}})
    assert sum(task["does"] == "reorder" for task in tasks) == 1


def test_an_output_that_is_a_view_of_an_input_needs_no_work():
    graph = GraphBuilder()
    graph.output("y", graph.transpose(graph.input("x", (5, 7))))
    package, _, tasks = compiled(graph)
    x = RNG.integers(-9, 9, (5, 7))
    assert (tasks, package.metrics["cycles"]["compute"], package.metrics["horizons"]) == ([], 0, [])
    assert np.array_equal(package.start()(x=x)["y"], x.T)


def test_a_cached_value_is_computed_in_the_first_call_only():
    graph = GraphBuilder()
    x = graph.input("x", (6, 16))
    graph.output("y", graph.add(graph.add(graph.cached(graph.multiply(x, x)), graph.cached(x)), x))
    package, _, _ = compiled(graph)
    device, first = package.start(), RNG.integers(-5, 5, (6, 16))
    for now in (first, first + 1, first * 0):
        assert np.array_equal(device(x=now)["y"], first * first + first + now)
    assert package.metrics["first_call_extra_cycles"] > 0


@pytest.mark.parametrize("copies", [None, 1])
def test_a_baked_subgraph_is_planned_once_for_all_its_uses(tmp_path, copies):
    inner = GraphBuilder()
    weight = inner.weight("w", Random(1 / 8), shape=(64, 64))
    inner.output("y", inner.gelu(inner.gemm(inner.input("x", (24, 64)), weight, "product")))
    block, plans = inner.finish(), []
    for uses in (2, 3):
        graph = GraphBuilder()
        value = graph.input("x", (24, 64))
        for use in range(uses):
            (value,) = graph.baked(block, value, name=f"use{use}")
        graph.output("y", value)
        package, operators, _ = compiled(graph, **{"search.weight_copies": copies})
        plans += [
            {k: v for k, v in operators[f"use{use}/product"]["plan"].items() if "route" not in k} for use in range(uses)
        ]
        assert len(package._contents.host.weights) == 1
    assert all(plan == plans[0] for plan in plans)
    events = [event for run in run_ids(tmp_path / "cache") for event in read_events(tmp_path / "cache", run)]
    wanted = ["began", "ran"] + ["reused"] * 4
    assert [event["event"] for event in events if event.get("label") == "the model/baked"] == wanted


def test_forcing_materialization_costs_cycles_and_keeps_the_values(workspace):
    plain = workspace.build().json["cycles"]["total"]
    assert workspace.build("--set", "diagnostics.materialize=true").json["cycles"]["total"] > plain
    assert "materialized" in workspace.package.with_name("plan.yaml").read_text()
    assert workspace.validate().json["passed"]
