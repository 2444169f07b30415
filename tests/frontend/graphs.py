"""Small ONNX files, spelt in the ways that exporters spell them."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

LOWEST = float(np.finfo(np.float32).min)
WORDS, WIDTH, HEADS, LENGTH = 50, 16, 2, 6


class Onnx:
    """`graph.Add(x, 1.0)` adds a node. Numbers, lists and arrays become initializers."""

    def __init__(self, opset=20, seed=0, prefix=""):
        self.opset, self.prefix, self.random = opset, prefix, np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, name, shape, dtype="float32"):
        self.inputs.append(helper.make_tensor_value_info(name, _code(dtype), shape))
        return name

    def weight(self, *shape, deviation=None, mean=0.0):
        return self.random.normal(mean, deviation or shape[0] ** -0.5, shape).astype(np.float32)

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            name, inputs = f"{self.prefix}{op}_{len(self.nodes)}", list(map(self._operand, operands))
            results = [f"{name}:{it}" for it in range(outputs)]
            self.nodes.append(helper.make_node(op, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def _operand(self, value):
        if isinstance(value, str):
            return value
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.initializers.append(onnx.numpy_helper.from_array(array, f"{self.prefix}w{len(self.initializers)}"))
        return self.initializers[-1].name

    def model(self, dtype="float32", **outputs):
        """An output of another type than `dtype` is given as a pair of its value and its type."""
        typed = {name: value if isinstance(value, tuple) else (value, dtype) for name, value in outputs.items()}
        nodes = self.nodes + [helper.make_node("Identity", [value], [name]) for name, (value, _) in typed.items()]
        results = [helper.make_tensor_value_info(name, _code(kind), None) for name, (_, kind) in typed.items()]
        graph = helper.make_graph(nodes, "made by a test", self.inputs, results, self.initializers)
        others = sorted({node.domain for node in nodes} - {""})
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(domain, 1) for domain in others)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, path="model.onnx", **outputs):
        onnx.save(self.model(**outputs), path)
        return path

    def mean(self, x):
        return self.ReduceMean(x, axes=[-1]) if self.opset < 18 else self.ReduceMean(x, [-1])


def _code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _tanh_gelu(g, x, cube):
    inner = g.Mul(g.Add(x, g.Mul(cube, 0.044715)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


GELUS = {
    "node": lambda g, x: g.Gelu(x),
    "tanh node": lambda g, x: g.Gelu(x, approximate="tanh"),
    "erf": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5),
    "erf, halved first": lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(1.0, g.Erf(g.Mul(x, math.sqrt(0.5)))))),
    "power": lambda g, x: _tanh_gelu(g, x, g.Pow(x, 3.0)),
    "products": lambda g, x: _tanh_gelu(g, x, g.Mul(x, g.Mul(x, x))),
}


def _norm_apart(g, x, scale, bias):
    centred = g.Sub(x, g.mean(x))
    return g.Add(g.Mul(g.Div(centred, g.Sqrt(g.Add(g.mean(g.Pow(centred, 2.0)), 1e-12))), scale), bias)


def _norm_by_moments(g, x, scale, bias):
    mean = g.mean(x)
    factor = g.Mul(g.Reciprocal(g.Sqrt(g.Add(g.Sub(g.mean(g.Mul(x, x)), g.Mul(mean, mean)), 1e-12))), scale)
    return g.Add(g.Mul(x, factor), g.Sub(bias, g.Mul(mean, factor)))


NORMS = {
    "node": lambda g, x, scale, bias: g.LayerNormalization(x, scale, bias, epsilon=1e-12),
    "apart": _norm_apart,
    "moments": _norm_by_moments,
}

_CAUSAL = np.tri(LENGTH, dtype=bool)


def _scores(g, q, k):
    return g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), math.sqrt(WIDTH / HEADS))


def _added(lowest):
    def attend(g, q, k, v, mask):
        bias = g.Mul(g.Sub(1.0, g.Cast(mask, to=_code("float32"))), lowest)
        return g.MatMul(g.Softmax(g.Add(_scores(g, q, k), bias), axis=3), v)

    return attend


def _selected(lowest):
    def attend(g, q, k, v, mask):
        causal = g.Where(_CAUSAL, _scores(g, q, k), lowest)
        return g.MatMul(g.Softmax(g.Where(g.Equal(mask, 0), lowest, causal), axis=3), v)

    return attend


def _guarded(g, q, k, v, mask):
    root = (WIDTH / HEADS) ** -0.25
    bias = g.Where(g.And(g.Cast(mask, to=_code(bool)), _CAUSAL), 0.0, -math.inf)
    weights = g.Softmax(g.Add(g.MatMul(g.Mul(q, root), g.Transpose(g.Mul(k, root), perm=[0, 1, 3, 2])), bias), axis=3)
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), v)


def _attention_node(g, q, k, v, mask):
    bias = g.Where(g.And(g.Cast(mask, to=_code(bool)), _CAUSAL), 0.0, -1e4)
    return g.Attention(q, k, v, bias, scale=0.5)


ATTENTIONS = {
    "plain": lambda g, q, k, v, mask: g.MatMul(g.Softmax(_scores(g, q, k), axis=3), v),
    "lowest added": _added(LOWEST),
    "-10000 added": _added(-1e4),
    "lowest selected": _selected(LOWEST),
    "-10000 selected": _selected(-1e4),
    "guarded": _guarded,
    "node": _attention_node,
    "causal node": lambda g, q, k, v, mask: g.Attention(q, k, v, is_causal=1),
}


def encoder(g, layers=2, gelu="erf", norm="apart", attention="lowest added"):
    """A BERT, whose batch is open. Returns its last value."""
    ids, mask = (g.input(name, ["batch", LENGTH], "int64") for name in ("input_ids", "attention_mask"))
    mask = g.Reshape(mask, [0, 1, 1, LENGTH])

    def dense(x, rows, columns):
        return g.Add(g.weight(columns, deviation=0.1), g.MatMul(x, g.weight(rows, columns)))

    def normed(x):
        return NORMS[norm](g, x, g.weight(WIDTH, deviation=0.1, mean=1), g.weight(WIDTH, deviation=0.1))

    x = normed(g.Add(g.Gather(g.weight(WORDS, WIDTH, deviation=1), ids), g.weight(LENGTH, WIDTH)))
    for _ in range(layers):
        heads = [g.Reshape(dense(x, WIDTH, WIDTH), [0, 0, HEADS, -1]) for _ in "qkv"]
        y = ATTENTIONS[attention](g, *(g.Transpose(it, perm=[0, 2, 1, 3]) for it in heads), mask)
        x = normed(g.Add(dense(g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1]), WIDTH, WIDTH), x))
        x = normed(g.Add(dense(GELUS[gelu](g, dense(x, WIDTH, 2 * WIDTH)), 2 * WIDTH, WIDTH), x))
    return x


def padded_inputs():
    """No padding, padding after, padding before, and nothing but padding."""
    mask = np.array([[1] * 6, [1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1], [0] * 6])
    return {"input_ids": np.random.default_rng(0).integers(WORDS, size=mask.shape), "attention_mask": mask}


def save_encoder(path="model.onnx", seed=0, prefix="", **spelling):
    g = Onnx(seed=seed, prefix=prefix)
    model = g.model(hidden=encoder(g, **spelling))
    for node in model.graph.node:
        node.doc_string = f"{prefix} line 1"
    Path(f"{path}.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{Path(path).name}.data", size_threshold=200)
