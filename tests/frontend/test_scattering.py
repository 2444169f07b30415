"""Scatters and grouped keys, as the importer writes them. Their graphs run in the F32 reference."""

import numpy as np
import pytest

from ipubuild import InputError
from ipubuild.ir.graph import Op
from tests.frontend.graphs import Onnx
from tests.frontend.test_recognition import imported, ops

CACHE = 2, 3, 7, 4


def _by_whole_axes(g, cache, new, places, count):
    """As PyTorch's older exporter writes `cache[:, :, places] = new`."""
    columns = np.arange(2)[:, None, None], np.arange(3)[:, None], places
    indices = g.Concat(*(g.Unsqueeze(g.Expand(column, [2, 3, count]), [-1]) for column in columns), axis=-1)
    return g.ScatterND(cache, indices, new)


def _transposed(reduction):
    def write(g, cache, new, places, count):
        cache, new = (g.Transpose(x, perm=[2, 1, 0, 3]) for x in (cache, new))
        return g.ScatterND(cache, g.Unsqueeze(places, [1]), new, reduction=reduction)

    return write


SCATTERS = {
    "whole axes": _by_whole_axes,
    "transposed": _transposed("none"),
    "added": _transposed("add"),
    "elements": lambda g, cache, new, places, count: g.ScatterElements(
        cache, g.Expand(g.Reshape(places, [count, 1]), [2, 3, count, 4]), new, axis=2
    ),
}


def scatter(spelling, places):
    g, random = Onnx(), np.random.default_rng(0)
    shapes = {"cache": CACHE, "new": (2, 3, len(places), 4)}
    operands = *(g.Tanh(g.input(*named)) for named in shapes.items()), g.input("places", [len(places)], "int64")
    g.save(y=SCATTERS[spelling](g, *operands, len(places)))
    return imported({name: random.normal(size=shape) for name, shape in shapes.items()} | {"places": np.array(places)})


@pytest.mark.parametrize("spelling", SCATTERS)
@pytest.mark.parametrize("places", [[4], [-1, 2, 0], [5, 1, 5]])
def test_a_scatter_sends_the_chip_one_choice_for_all_heads(spelling, places):
    model = scatter(spelling, places)
    fed = [np.prod(node.type.shape) for node in model.graph.nodes if node.op == Op.INPUT and not node.on_host]
    assert sorted(fed)[-2:] == [2 * 3 * len(places) * 4, np.prod(CACHE)]
    assert len(places) > 1 or spelling == "added" or Op.GEMM not in ops(model)


def test_a_place_beyond_the_cache_is_refused():
    with pytest.raises(InputError, match="is 7, which is out of range; keep it from -7 to 6"):
        scatter("transposed", [7])


def test_each_index_of_a_scatter_may_be_an_input():
    g = Onnx()
    x, new, indices = g.input("x", [3, 5, 2]), g.input("new", [2, 2, 2]), g.input("indices", [2, 2, 2], "int64")
    hidden = g.ScatterND(np.zeros((3, 5, 1), np.float32), indices, np.full((2, 2, 1), -np.inf, np.float32))
    g.save(y=g.ScatterND(x, indices, new), z=g.Softmax(g.Add(x, g.Where(g.Less(hidden, 0.0), 0.0, np.float32([1, 0])))))
    values = np.random.default_rng(0).normal(size=38)
    places = np.array([[[0, 1], [2, -1]], [[1, 0], [2, 3]]])
    imported({"x": values[:30].reshape(3, 5, 2), "new": values[30:].reshape(2, 2, 2), "indices": places})


@pytest.mark.parametrize("key_heads", [1, 2, 6])
@pytest.mark.parametrize("mask_shape", [(5,), (3, 5), (2, 6, 1, 5), (6, 3, 5)])
def test_heads_that_share_keys_read_them_once(key_heads, mask_shape):
    g = Onnx()
    key, value = (
        g.Reshape(g.Expand(g.input(name, [2, key_heads, 1, 5, 8]), [6 // key_heads, 1, 1]), [2, 6, 5, 8])
        for name in ("key", "value")
    )
    scores = g.MatMul(g.input("query", [2, 6, 3, 8]), g.Transpose(key, perm=[0, 1, 3, 2]))
    g.save(y=g.MatMul(g.Softmax(g.Add(scores, g.input("bias", list(mask_shape))), axis=3), value))
    nodes = imported(None, f"precisions={{{g.nodes[-1].name}: f16}}").graph.nodes
    (attention,) = (node for node in nodes if node.op == Op.ATTENTION)
    assert [nodes[operand].type.shape for operand in attention.operands[1:3]] == [(2, key_heads, 5, 8)] * 2
