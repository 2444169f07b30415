"""Seeded random ONNX graphs of convolutions, pools, pads, resizes and norms, with values that stay of order 1."""

import math
import random

import numpy as np
import onnxruntime

from tests.frontend.graphs import Onnx

CHANNELS = (1, 2, 3, 4, 8, 16, 18, 24, 32)


def _window(rng, shape, most=4, pooling=False):
    """Attributes of a window that fits."""
    sizes = [rng.randint(1, min(length, most)) for length in shape[2:]]
    strides = [rng.randint(1, 3) for _ in sizes]
    if rng.random() < 0.25:
        strides = [min(pair) for pair in zip(strides, sizes, strict=True)]
        return {
            "kernel_shape": sizes,
            "strides": strides,
            "auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]),
        }
    dilations = [rng.choice([1, 1, 2]) if 2 * size <= n else 1 for size, n in zip(sizes, shape[2:], strict=True)]
    pads = [rng.randrange(size + (not pooling)) for size in sizes * 2]
    return {"kernel_shape": sizes, "strides": strides, "dilations": dilations, "pads": pads}


def _groups(rng, channels):
    return rng.choice([1, channels, rng.choice([n for n in range(1, channels + 1) if channels % n == 0])])


def _conv(g, rng, x, shape):
    window, groups = _window(rng, shape), _groups(rng, shape[1])
    columns = groups * rng.choice([1, 2] if groups > 2 else CHANNELS)
    each = shape[1] // groups, *window["kernel_shape"]
    bias = [g.weight(columns, deviation=0.5)] * rng.randrange(2)
    y = g.Conv(x, g.weight(columns, *each, deviation=math.prod(each) ** -0.5), *bias, group=groups, **window)
    return _batch_norm(g, rng, y, (0, columns)) if rng.random() < 0.3 else y


def _conv_transpose(g, rng, x, shape):
    window, groups = _window(rng, shape, pooling=True), _groups(rng, shape[1])
    if "pads" in window:
        window["pads"] = [min(pad, (n - 1) // 2) for pad, n in zip(window["pads"], shape[2:] * 2, strict=True)]
        window["output_padding"] = [rng.randrange(stride) for stride in window["strides"]]
    columns = rng.choice([1, 2] if groups > 2 else CHANNELS[:6])
    weights = g.weight(shape[1], columns, *window["kernel_shape"], deviation=(2 * shape[1] / groups) ** -0.5)
    y = g.ConvTranspose(x, weights, *[g.weight(groups * columns)] * rng.randrange(2), group=groups, **window)
    return _batch_norm(g, rng, y, (0, groups * columns)) if rng.random() < 0.3 else y


def _pool(g, rng, x, shape):
    window = _window(rng, shape, rng.choice([3, 9]), pooling=True)
    window |= {"ceil_mode": rng.randrange(2)} if "pads" in window else {}
    if rng.random() < 0.5:
        return g.MaxPool(x, **window)
    disputed = window.get("ceil_mode") and max(window["dilations"]) > 1
    return g.AveragePool(x, count_include_pad=rng.randrange(2) * (not disputed), **window)


def _pad(g, rng, x, shape):
    mode = rng.choice(["constant", "constant", "edge", "reflect", "wrap"])
    least = -1 if mode == "constant" and min(shape[2:]) > 2 else 0
    pads = [rng.randint(least, min(n - 1, 3)) if axis > 1 else 0 for axis, n in [*enumerate(shape)] * 2]
    if mode == "constant":
        pads[1] = rng.choice([0, 0, 3])
    return g.Pad(x, pads, *[-1.5] * (mode == "constant" and rng.random() < 0.4), mode=mode)


def _resize(g, rng, x, shape):
    placing = rng.choice(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric"])
    mode = rng.choice(["nearest", "linear", "linear", "cubic"] if len(shape) == 4 else ["nearest"])
    options = {"mode": mode, "coordinate_transformation_mode": placing}
    options["nearest_mode"] = rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    if placing == "align_corners" or rng.random() < 0.4:
        return g.Resize(x, "", "", [*shape[:2], *(rng.randint(1, 2 * n + 1) for n in shape[2:])], **options)
    scales = [rng.choice([2, 1.5, 1.3, 1] + [0.5, 0.7] * (n > 1)) for n in shape[2:]]
    return g.Resize(x, "", np.float32([1, 1, *scales]), **options)


def _vectors(g, shape):
    return g.weight(shape[1], deviation=0.2, mean=1), g.weight(shape[1], deviation=0.5)


def _batch_norm(g, rng, x, shape):
    variance = np.abs(g.weight(shape[1], deviation=0.3)) + 0.5
    return g.BatchNormalization(x, *_vectors(g, shape), g.weight(shape[1], deviation=0.5), variance)


def _group_norm(g, rng, x, shape):
    if rng.random() < 0.5:
        return g.InstanceNormalization(x, *_vectors(g, shape), epsilon=0.1)
    return g.GroupNormalization(x, *_vectors(g, shape), num_groups=_groups(rng, shape[1]), epsilon=0.1)


def _between(g, rng, x, shape):
    """What networks have between their convolutions."""
    axis = rng.randrange(1, len(shape))
    return rng.choice(
        [
            lambda: g.Relu(x),
            lambda: g.Add(g.Tanh(x), x),
            lambda: g.Add(x, g.weight(*(rng.choice([1, n]) for n in shape[rng.randrange(len(shape)) :]), deviation=1)),
            lambda: g.Mul(x, g.Sigmoid(rng.choice([g.GlobalAveragePool, g.GlobalMaxPool])(x))),
            lambda: g.Concat(x, g.Tanh(x), axis=axis),
            lambda: g.Slice(x, *rng.choice([([0], [99], [axis], [2]), ([-1], [-99], [axis], [-1])])),
            lambda: g.Transpose(x, perm=[0, *rng.sample(range(1, len(shape)), len(shape) - 1)]),
        ]
    )()


KINDS = (_conv, _conv, _conv, _conv_transpose, _pool, _pool, _pad, _resize, _batch_norm, _group_norm, *[_between] * 3)


def save_random_network(seed):
    """Writes model.onnx, and gives its inputs."""
    g, rng = Onnx(opset=22, seed=seed), random.Random(seed)
    lengths = [rng.randint(2, 13) for _ in range(rng.choice([1, 2, 2, 2]))]
    value = inputs = g.weight(rng.choice([1, 1, 2]), rng.choice(CHANNELS), *lengths, deviation=1)
    x = g.input("x", inputs.shape)
    for _ in range(rng.randint(1, 5)):
        if value.size < 10_000:
            x = rng.choice(KINDS)(g, rng, x, value.shape)
            (value,) = onnxruntime.InferenceSession(g.model(y=x).SerializeToString()).run(None, {"x": inputs})
    g.save(y=x)
    return {"x": inputs}
