"""The prices of the release that wrote version 1, which did not store its cycles.

They are frozen: never edit them, and use them for nothing but the upgrade.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ipubuild.support.arrays import Ints, ceil_div

PHASE_OVERHEAD, LOOP_OVERHEAD, BASE_UPDATE, PATCH_PER_WORD = 260, 250, 13, 25
PEAK_MULTIPLY_ADDS = {"f32": 16, "f16": 64, "fp8": 128}
_BYTES = {"f32": 4, "f16": 2, "fp8": 1}


def call_cycles(calls: dict[str, Any]) -> Ints:
    name, source, result = (calls["variant"][field] for field in ("name", "precision", "result"))
    to_fp8, to_f16, halves = result == "fp8", result == "f16", _BYTES[source] // 2

    def gemm(panel: int, r: Any, k: Any, c: Any) -> Any:
        panels = ceil_div(k, 32 if source == "fp8" else 16) * ceil_div(c, 16)
        return 294 + panels * (16 * r + 532 if source == "f32" else 4 * r + panel)

    def by_row(launch: int, r: Any, w: Any, row: Any, per_48: int, per_24: int) -> Any:
        return launch + r * (row + per_48 * ceil_div(w * halves, 48) + per_24 * ceil_div(w * halves, 24))

    def cast(n: Any) -> Any:
        if (source, result) == ("f16", "fp8"):
            return 330 + 24 * ceil_div(n, 48)
        if "fp8" in (source, result):
            return 11 + ceil_div(n * (_BYTES[source] + _BYTES[result]), 8)
        return 330 + 48 * ceil_div(n, 12)

    def merge(r: Any, v: Any, first: Any, last: Any) -> Any:
        per_row = np.where(first, 25 + 3 * last, 32 + 5 * last) + 3 * to_f16 + 3 * (v // 16)
        return 222 + 6 * ceil_div(r, 6) * (per_row + (np.where(first, 4, 6) + to_f16) * ceil_div(v, 2))

    formulas: dict[str, Callable[..., Any]] = {
        "gemm_interleaved": lambda r, k, c, _: gemm(160, r, k, c),
        "gemm_standard": lambda r, k, c, _: gemm(192, r, k, c),
        "sum": lambda n, p: 282 + 6 * ceil_div(n * halves, 48) * (9 + 2 * p),
        "gelu": lambda n: 510 + 1002 * ceil_div(n, 192) if to_fp8 else _gelu(n * halves),
        **dict.fromkeys(("add", "subtract", "multiply", "relu"), lambda n: _add(1, n * halves)),
        "mask": lambda n: 2 * _add(1, n * halves),
        **dict.fromkeys(("tanh", "erf", "sqrt", "divide"), lambda n: _gelu(n * halves)),
        "cast": cast,
        **dict.fromkeys(("add_row", "multiply_row"), lambda r, w: _add(r, w * halves)),
        "bias_gelu": lambda r, w: 330 + r * (198 + 1104 * ceil_div(w, 192)) if to_fp8 else _bias_gelu(r, w * halves),
        "layernorm": lambda r, w: (
            by_row(132, r, w, 1623 + 60 * ceil_div(w, 12), 12, 36) if to_fp8 else by_row(132, r, w, 1419, 12, 102)
        ),
        "add_layernorm": lambda r, w: by_row(132, r, w, 1476, 30, 126),
        "layernorm_moments": lambda r, w: by_row(126, r, w, 1104, 12, 30),
        "layernorm_apply": lambda r, w, p: by_row(774, r, w, 402 + 54 * p, 0, 72),
        "softmax": lambda r, k, p, _: _softmax(r, k, p),
        "attention_merge": merge,
        "pack_block_major": lambda r, w: 300 + ceil_div(r, 12) * np.where(w == 16, 360, 72 + 840 * ceil_div(w, 16)),
        "rearrange": lambda n, *_: 11 + 10 * n,
        "copy": lambda size: 246 + 12 * ceil_div(size, 48),
        "copy_supervisor": lambda size: 104 + 23 * (size // 4),
        "copy_strided32": lambda r, size, *_: 294 + 6 * ceil_div(r, 6) * (2 * (size // 4) + 6),
        "copy_strided64": lambda r, size, *_: 294 + 6 * ceil_div(r, 6) * (2 * (size // 8) + 6),
        "zero_fill": lambda size: 250 + ceil_div(size, 8),
    }
    return np.asarray(formulas[name](*calls["arguments"].T.astype(np.int64)))


def _gelu(n: Any) -> Any:
    blocks, tail = n // 16, n % 16 // 2
    uneven = np.maximum(330 + 480 * ceil_div(blocks, 6), 342 + 480 * (blocks // 6) + 120 * tail)
    return np.where(tail == 0, 330 + 462 * ceil_div(n, 96), uneven)


def _add(r: Any, w: Any) -> Any:
    return np.where(w % 4 == 0, 270 + r * (234 + 18 * ceil_div(w, 24)), r * (450 + 54 * ceil_div(w, 12)))


def _bias_gelu(r: Any, w: Any) -> Any:
    blocks, tail = w // 16, w % 16 // 2
    uneven = np.maximum(240 + 534 * ceil_div(blocks, 6), 276 + 534 * (blocks // 6) + 138 * tail)
    return 222 + r * np.where(w % 4 == 0, 228 + 90 * ceil_div(w, 24), uneven)


def _softmax(r: Any, keys: Any, padded: Any) -> Any:
    passes, empty_panels = 6 * ceil_div(r, 6), padded // 16 - ceil_div(keys, 16)
    masked = 250 + passes * (80 + 41 * (keys // 16) + 12 * ceil_div(keys % 16, 2) + 10 * empty_panels)
    whole = np.where(keys == padded, 222 + passes * (37 + 41 * (keys // 16)), masked)
    in_thirds = 408 + 6 * ceil_div(r, 2) * (123 + 41 * ceil_div(padded, 48)) + 126 * ceil_div(r, 6)
    return np.where(keys >= 128, np.minimum(whole, in_thirds), whole)
