"""Splitting a batch of calls over threads changes neither its bytes nor its counts."""

import numpy as np

import ipubuild
from ipubuild.verify.simulate import kernels
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.threads import on_threads


def test_results_do_not_depend_on_the_split(monkeypatch):
    graph = ipubuild.GraphBuilder()
    weights = graph.weight("w", ipubuild.Random(0.1), shape=(3, 64, 64))
    (result,) = graph.repeat(3, lambda x: graph.gelu(graph.gemm(x, graph.each(weights))), graph.input("x", (32, 64)))
    graph.output("y", result)
    package = ipubuild.compile(graph.finish(), 8)
    inputs = {"x": np.random.default_rng(0).normal(size=(32, 64))}
    whole = package.start()(inputs)["y"]
    monkeypatch.setattr(kernels, "_PART_BYTES", 1)
    assert np.isfinite(whole).all()
    assert np.array_equal(package.start()(inputs)["y"], whole)


def test_the_counts_of_all_parts_are_added():
    def count(sram, amount):
        sram.clipped += amount
        sram.overflows += 1

    sram = Sram(1)
    sram.clipped = 100
    on_threads(sram, count, [1, 2, 3])
    assert (sram.clipped, sram.overflows) == (106, 3)
