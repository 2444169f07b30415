import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, Random

TILES = 23


def weight(graph, name, *shape):
    return graph.weight(name, Random(0.1), shape=shape)


def gemm_operand(graph):
    return graph.gemm(graph.input("x", (16, 64)), weight(graph, "w", 64, 512), "product")


def row(graph):
    return graph.add(weight(graph, "w", 512, 64), graph.input("x", (64,)))


def broadcast(graph):
    return graph.multiply(weight(graph, "w", 6, 32, 64), graph.input("x", (32, 64)))


def several_readers(graph):
    x = graph.input("x", (64, 64))
    return graph.add(graph.gemm(x, weight(graph, "w", 64, 64)), graph.transpose(x))


def windows_of_a_mask(graph):
    query, key, value = (weight(graph, name, 3, 192, 16) for name in "qkv")
    return graph.attention(query, key, value, mask=graph.input("x", (192, 192)))


def reader_in_a_loop(graph):
    x = graph.input("x", (32, 64))
    start = graph.gelu(graph.transpose(graph.reshape(x, (64, 32))))
    stack = weight(graph, "w", 3, 64, 64)
    (result,) = graph.repeat(3, lambda carried: graph.add(graph.gemm(carried, graph.each(stack)), x), start)
    return result


def compiled(model, limit, **options):
    graph = GraphBuilder()
    graph.output("y", model(graph))
    settings = {"search.finalists": 1, "search.attention": "blocked"} | limit
    return ipubuild.compile(graph.finish(), TILES, settings=settings, **options)


def copies(package):
    (node,) = [node for node in package._contents.graph.nodes if node.op == "input"]
    return package.metrics["host_bytes"]["inputs"] / (2 * np.prod(node.type.shape))


@pytest.mark.parametrize("model", [gemm_operand, row, broadcast, several_readers, windows_of_a_mask, reader_in_a_loop])
def test_an_input_is_written_once_unless_copies_are_allowed(model):
    package = compiled(model, {})
    assert copies(package) == 1
    assert package.validate()["passed"]
    assert copies(compiled(model, {"search.input_copies": None})) > 1


@pytest.mark.parametrize("model", [gemm_operand, row, several_readers])
def test_a_limit_above_one_holds(model):
    assert copies(compiled(model, {"search.input_copies": 3})) <= 3


@pytest.mark.parametrize("limit", [{}, {"search.input_copies": None}])
def test_a_plan_file_stands_above_the_limit(tmp_path, limit):
    planned = compiled(gemm_operand, limit)
    (plan := tmp_path / "plan.yaml").write_text(planned.plan)
    for replay_limit in ({}, {"search.input_copies": None}):
        assert compiled(gemm_operand, replay_limit, plan=plan).metrics == planned.metrics


def test_a_build_reports_the_hosts_bytes_and_batches(workspace):
    metrics = workspace.build().json
    assert metrics["host_bytes"]["inputs"] == 45 * 208 * 2
    assert metrics["host_batches"]["inputs"] == 1
    assert "each call takes 18,720 bytes in 1 batch and" in workspace.run("build", "mlp").out
