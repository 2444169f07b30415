import ipubuild
from ipubuild import GraphBuilder, Random
from ipubuild.tools.reports.breakdown import Item, breakdown


def test_each_kind_of_work_is_counted_in_every_iteration():
    graph = GraphBuilder()
    weight = graph.weight("w", Random(1 / 8), shape=(64, 64))
    (result,) = graph.repeat(3, lambda x: graph.softmax(graph.gemm(x, weight)), graph.input("x", (24, 64)))
    graph.output("y", result)
    package = ipubuild.compile(graph.finish(), 6, settings={"search.finalists": 1})
    cycles = breakdown(package._contents)
    assert sum(cycles.values()) - cycles[Item.EXCHANGES] == package.metrics["cycles"]["compute"]
    assert min(cycles[Item.GEMMS], cycles[Item.SOFTMAX]) > 0
    assert cycles[Item.NORMS] == 0
