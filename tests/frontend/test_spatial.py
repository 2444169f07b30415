"""Convolutions, pools, pads, resizes and the norms of pictures, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import ipubuild
from ipubuild import GraphBuilder, InputError
from tests.frontend.graphs import Onnx
from tests.frontend.spatial_graphs import save_random_network
from tests.frontend.test_passes import meaning
from tests.frontend.test_recognition import imported, iterations, ops


def seeds(quick, end):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, end))]


def compiled(workspace, inputs, tiles=8, on="simulator"):
    """What `build` says of model.onnx, once its package has been found to give what onnxruntime gives."""
    built = workspace.run(
        "build", "model.onnx", "--json", f"--set=models.model.tiles={tiles}", "--set=search.finalists=1"
    )
    np.savez("in.npz", **inputs)
    ran = workspace.run("run", built.json["package"], "--inputs=in.npz", "--outputs=out.npz", f"--on={on}")
    assert ran.status == 0, ran.err
    session = onnxruntime.InferenceSession("model.onnx")
    for output, wanted in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        size = np.sqrt(np.mean(wanted**2))
        np.testing.assert_allclose(np.load("out.npz")[output.name], wanted, rtol=0.01, atol=0.01 * size)
    return built.json


@pytest.mark.parametrize("seed", seeds(25, 600))
def test_a_random_network_keeps_its_meaning(seed):
    imported(save_random_network(seed))


@pytest.mark.parametrize("seed", seeds(2, 120))
def test_a_random_network_runs_on_the_simulator_and_the_emulator(workspace, seed):
    compiled(workspace, save_random_network(seed), (3, 8, 16, 31)[seed % 4], "simulator" if seed % 3 else "emulator")


def test_zeros_that_pad_adds_take_part_in_a_maximum_and_a_pools_own_padding_does_not(workspace):
    g = Onnx()
    x, window = g.input("x", [1, 4, 6, 5]), {"kernel_shape": [3, 3], "strides": [2, 2]}
    ends = [0, 0, 1, 1, 0, 0, 1, 1]
    g.save(
        zeros=g.MaxPool(g.Pad(x, ends), **window),
        own=g.MaxPool(x, pads=[1] * 4, **window),
        lowest=g.MaxPool(g.Pad(x, ends, -np.inf), **window),
    )
    compiled(workspace, {"x": -1 - np.abs(g.weight(1, 4, 6, 5, deviation=1))}, 4)
    assert np.load("out.npz")["zeros"].max() == 0 > np.load("out.npz")["own"].max()


def test_reversed_strided_and_scattered_slices_of_any_length_are_views(workspace):
    g = Onnx()
    x = g.Tanh(g.input("x", [70, 40]))
    g.save(
        rows=g.Slice(x, [-1], [-99], [0], [-1]),
        both=g.Tanh(g.Slice(x, [-2, 1], [-99, 99], [0, 1], [-3, 2])),
        scattered=g.Tanh(g.Gather(x, g.random.integers(-40, 40, 50), axis=1)),
    )
    assert ops(imported()).keys() == {"input", "tanh", "take"}
    compiled(workspace, {"x": g.weight(70, 40, deviation=1)}, 4)


def test_a_view_of_nothing_but_padding_is_zeros():
    graph = GraphBuilder()
    x = graph.gelu(graph.input("x", (3, 8)))
    for name, value in {"alone": x, "joined": graph.concat([x, x])}.items():
        graph.output(name, graph.pointwise("add", graph.slice(graph.pad(value, 0, 4, 0), 0, 0, 3), 1))
    results = ipubuild.compile(graph.finish(), 2, settings={"search.finalists": 1}).start()(x=np.ones((3, 8)))
    assert all((result == 1).all() for result in results.values())


def test_the_host_writes_a_picture_once(workspace):
    g = Onnx()
    g.save(y=g.Conv(g.input("x", [1, 4, 12, 12]), g.weight(8, 4, 3, 3), pads=[1] * 4))
    built = compiled(workspace, {"x": g.weight(1, 4, 12, 12, deviation=1)}, 4, "emulator")
    assert built["host_bytes"]["inputs"] == 2 * 4 * 12 * 12


def normed(g, x, channels, scale=1.0):
    gain, *vectors = (g.weight(channels, deviation=0.1, mean=mean) for mean in (1, 0.5, -1, 2))
    return g.BatchNormalization(x, scale * gain, *vectors)


def test_a_residual_network_keeps_its_channels_last_and_becomes_a_loop():
    g = Onnx()
    x = g.Relu(g.Conv(g.input("x", [1, 16, 6, 6]), g.weight(16, 16, 1, 1), g.weight(16)))
    for _ in range(3):
        y = normed(g, g.Conv(x, g.weight(16, 16, 3, 3, deviation=0.05), pads=[1] * 4), 16)
        x = g.Relu(g.Add(y, x))
    g.save(y=x)
    model = imported()
    assert iterations(model) == [3]
    assert [ops(model)[op] for op in ("gemm", "multiply", "copy")] == [2, 0, 0]
    assert {node.type.shape for node in model.graph.nodes if node.op in ("relu", "add")} == {(1, 36, 16)}


@pytest.mark.slow
def test_a_norm_and_a_pool_over_a_whole_large_picture(workspace):
    g = Onnx(opset=21)
    x = g.Conv(g.input("x", [1, 8, 60, 60]), g.weight(8, 8, 1, 1), g.weight(8))
    y = g.GroupNormalization(x, g.weight(8, mean=1), g.weight(8), num_groups=2)
    g.save(y=y, mean=g.GlobalAveragePool(x))
    assert {node.type.shape for node in imported().graph.nodes if node.op == "multiply"} == {(1, 3600, 8)}
    built = compiled(workspace, {"x": g.weight(1, 8, 60, 60, deviation=1)}, 24, "emulator")
    assert built["row_bytes"] < 12_000


PRODUCTS = {
    "plain": lambda g, x: g.Conv(x, g.weight(6, 6, 2, 2), g.weight(6)),
    "depthwise": lambda g, x: g.Conv(x, g.weight(6, 1, 2, 2), group=6),
    "transposed": lambda g, x: g.ConvTranspose(x, g.weight(6, 6, 3, 3), strides=[2, 2], pads=[1] * 4),
    "dense": lambda g, x: g.Gemm(g.Flatten(x), g.weight(96, 6), g.weight(6)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_batch_norm_folds_into_the_product_before_it(name):
    g = Onnx()
    g.save(y=normed(g, PRODUCTS[name](g, g.input("x", [2, 6, 4, 4])), 6))
    found = ops(imported())
    assert [found[op] for op in ("gemm", "add", "multiply", "subtract")] == [1, 1, 0, 0]


@pytest.mark.parametrize("why", ["read again", "by rows", "weights too large", "weights too small"])
def test_a_batch_norm_that_cannot_fold_is_elementwise(why):
    g, size = Onnx(), {"weights too large": 1e3, "weights too small": 1e-3}.get(why, 1.0)
    x = g.Mul(g.input("x", [2, 6, 6] if why == "by rows" else [2, 6]), 1 / size)
    product = g.MatMul(x, g.weight(6, 6, deviation=size))
    others = {"other": product} if why == "read again" else {}
    g.save(y=normed(g, product, 6, size), **others)
    found = ops(imported(tolerance=0.05))
    assert (found["gemm"], found["subtract"]) == (1, 1)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (lambda g, x: g.Conv(x, g.weight(4, 3, 3, 3)), "its input has 4 channels"),
        (lambda g, x: g.Conv(x, g.weight(4, 4, 3, 3), dilations=[3, 3]), "its window spans 7"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], strides=[0, 1]), "must be at least 1"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], pads=[2] * 4), "nothing but padding"),
        (lambda g, x: g.Pad(x, [0] * 7 + [1], mode="mirror"), "there is no mode 'mirror'"),
        (lambda g, x: g.Resize(x, "", np.float32([1, 1, 1e6, 1e6])), "do not fit the chip"),
    ],
)
def test_a_wrong_node_is_refused_with_its_cause(workspace, node, words):
    g = Onnx()
    g.save(y=node(g, g.input("x", [1, 4, 5, 5])))
    assert words in workspace.run("build", "model.onnx").refusal


def test_the_builders_operators_mean_what_onnxs_do():
    g, graph = Onnx(opset=22), GraphBuilder()
    picture, kernel, vector = (g.weight(*shape, deviation=1) for shape in ((2, 4, 7, 6), (4, 2, 3, 2), (4,)))
    x, ours = g.input("x", picture.shape), graph.weight("x", np.moveaxis(picture, 1, -1), "f32")
    forward = graph.weight("forward", kernel.transpose(2, 3, 1, 0), "f32")
    back = graph.weight("back", kernel.reshape(2, 2, 2, 3, 2).transpose(3, 4, 1, 0, 2).reshape(3, 2, 2, 4), "f32")
    scale = graph.weight("scale", vector, "f32")
    sliding = {"strides": [2, 2], "pads": [1, 0, 1, 0], "dilations": [1, 2], "group": 2}
    same = {"stride": 2, "padding": (1, 0), "dilation": (1, 2), "groups": 2}
    modes = {"ceil_mode": True, "count_include_pad": True}
    pairs = [
        (g.Conv(x, kernel, **sliding), graph.conv(ours, forward, **same)),
        (g.ConvTranspose(x, kernel, **sliding), graph.conv_transpose(ours, back, **same)),
        (g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), graph.pool("max", ours, 2)),
        (
            g.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, **modes),
            graph.pool("mean", ours, 3, stride=2, padding=1, **modes),
        ),
        (g.Resize(x, "", "", [2, 4, 9, 4], mode="linear"), graph.resize(ours, (9, 4), mode="linear")),
        (g.Resize(x, "", "", [2, 4, 9, 18]), graph.resize(ours, (9, 18))),
        (g.GroupNormalization(x, vector, vector, num_groups=2), graph.group_norm(ours, scale, scale, 2)),
        (g.Pad(x, [2, 1], "", [2], mode="reflect"), graph.pad(ours, 1, 2, 1, fill="reflect")),
        (g.Pad(x, [0, 2], 1.5, [3]), graph.pad(ours, 2, 0, 2, fill=1.5)),
        (g.Gather(x, [-1, 0, 0], axis=3), graph.take(ours, -2, [-1, 0, 0])),
    ]
    for number, (_, value) in enumerate(pairs):
        graph.output(f"y{number}", value)
    model = g.model(**{f"y{number}": node for number, (node, _) in enumerate(pairs)})
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": picture})
    for result, reference in zip(meaning(graph.finish()), wanted, strict=True):
        np.testing.assert_allclose(np.moveaxis(result, -1, 1), reference, atol=1e-4)


def test_a_convolution_gives_its_name_to_its_gemm_and_to_its_mistakes():
    graph = GraphBuilder()
    x, weights = graph.input("x", (1, 5, 3)), graph.weight("w", np.ones((2, 3, 4)))
    with pytest.raises(InputError, match=r"conv first of .* its input has 3 channels"):
        graph.conv(x, weights, "first", groups=2)
    graph.output("y", graph.conv(x, weights, "first"))
    model = graph.finish()
    assert model.graph.nodes[model.names.nodes.index("first")].op == "gemm"
