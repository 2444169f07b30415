import gc

import numpy as np

import ipubuild


def test_a_simulated_call_leaves_no_arrays_to_the_garbage_collector():
    graph = ipubuild.GraphBuilder()
    x = graph.input("x", (8, 32))
    graph.output("y", graph.gelu(graph.add(graph.softmax(graph.gemm(x, graph.transpose(x))), graph.input("b", (8, 8)))))
    chip, inputs = ipubuild.compile(graph.finish(), 2).start(), {"x": np.ones((8, 32)), "b": np.ones((8, 8))}
    chip(inputs)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        chip(inputs)
        gc.collect()
        held = [value for value in gc.get_referents(*gc.garbage) if isinstance(value, np.ndarray)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not held
