"""One step of a small language model, with its cache in either form that exporters give it."""

import numpy as np

from tests.frontend.graphs import LOWEST, WORDS, Onnx

HEADS, KEY_HEADS, DEPTH = 4, 2, 8
WIDTH = HEADS * DEPTH


def grown(g, past, new, positions):
    return g.Concat(past, new, axis=2)


def scattered(g, past, new, positions):
    first = [2, 1, 0, 3]
    written = g.ScatterND(g.Transpose(past, perm=first), g.Unsqueeze(positions, [1]), g.Transpose(new, perm=first))
    return g.Transpose(written, perm=first)


def save_decoder(write=grown, layers=3, tokens=1, past=5, batch=1):
    """`write` puts new keys or values in a cache. Positions turn the queries and keys by angles from a table."""
    g, outputs = Onnx(), {}
    seen = past + tokens if write is grown else past
    ids, positions = g.input("input_ids", [batch, tokens], "int64"), g.input("positions", [tokens], "int64")
    bias = g.Where(g.input("visible", [tokens, seen], "bool"), 0.0, LOWEST)
    angles = np.outer(np.arange(32), np.tile(0.5 ** np.arange(DEPTH // 2), 2)).astype(np.float32)
    cos, sin = (g.Mul(g.Gather(table(angles), positions), 1.1) for table in (np.cos, np.sin))

    def heads(x, count):
        return g.Transpose(g.Reshape(g.MatMul(x, g.weight(WIDTH, count * DEPTH)), [0, 0, count, -1]), perm=[0, 2, 1, 3])

    def turned(x):
        low, high = g.Split(x, axis=3, num_outputs=2, outputs=2)
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(high), low, axis=3), sin))

    def cached(name, new):
        cache = g.input(f"past_key_values.{name}", [batch, KEY_HEADS, past, DEPTH])
        cache = outputs[f"present.{name}"] = write(g, cache, new, positions)
        return g.Reshape(g.Expand(g.Unsqueeze(cache, [2]), [HEADS // KEY_HEADS, 1, 1]), [batch, HEADS, seen, DEPTH])

    x = g.Gather(g.weight(WORDS, WIDTH, deviation=1), ids)
    for layer in range(layers):
        key, value = cached(f"{layer}.key", turned(heads(x, KEY_HEADS))), cached(f"{layer}.value", heads(x, KEY_HEADS))
        scores = g.Div(g.MatMul(turned(heads(x, HEADS)), g.Transpose(key, perm=[0, 1, 3, 2])), DEPTH**0.5)
        y = g.Transpose(g.MatMul(g.Softmax(g.Add(scores, bias), axis=3), value), perm=[0, 2, 1, 3])
        x = g.Add(g.MatMul(g.Reshape(y, [0, 0, -1]), g.weight(WIDTH, WIDTH)), x)
    g.save(logits=g.MatMul(x, g.weight(WIDTH, WORDS)), **outputs)


def decoder_calls(count, write=grown, tokens=1, past=5, batch=1):
    """The inputs of some calls in a row. Each token sees itself and those before it, as far as the cache has them."""
    random = np.random.default_rng(0)
    for call in range(count):
        positions = call * tokens + np.arange(tokens)
        held = np.arange(-past, tokens) + positions[0] if write is grown else np.arange(past)
        visible = (held >= 0) & (held <= positions[:, None])
        yield {"input_ids": random.integers(WORDS, size=(batch, tokens)), "positions": positions, "visible": visible}
