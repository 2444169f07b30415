"""The operators that onnxruntime's optimizers write, each in terms of ONNX's own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators import activations, attention, convolution, elementwise, norms, products
from ipubuild.frontend.onnx.operators.indexing import gather
from ipubuild.frontend.onnx.operators.reductions import mean_of
from ipubuild.frontend.onnx.operators.rotary import rotary_embedding
from ipubuild.frontend.onnx.operators.table import Site, Table, axis_of
from ipubuild.frontend.operations import (
    BOOL,
    add,
    cast,
    matmul,
    move_axis,
    multiply,
    part,
    reduce_rows,
    require,
    reshape,
    swap_last_two,
)
from ipubuild.frontend.operations import elementwise as apply
from ipubuild.ir.graph import HostType

OPERATORS = Table()
_PLAIN: dict[str, Any] = {
    name: translate
    for module in (activations, attention, convolution, elementwise, norms, products)
    for name, translate in module.OPERATORS.items()
}
_NO_CACHE = "its cache of keys and values is not supported; use the file as it was before onnxruntime optimized it"


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else add(x, bias)


OPERATORS |= {
    "com.microsoft.Gelu": lambda site, x: _PLAIN["Gelu"](site, x),
    "com.microsoft.BiasGelu": lambda site, x, bias: _PLAIN["Gelu"](site, add(x, bias)),
    "com.microsoft.FastGelu": lambda site, x, bias=None: _PLAIN["Gelu"](site, _biased(x, bias), approximate="tanh"),
    "com.microsoft.QuickGelu": lambda site, x, *, alpha=1.702: _PLAIN["Swish"](site, x, alpha=alpha),
}


@OPERATORS.add("SimplifiedLayerNormalization")
def _simplified_norm(
    site: Site, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Tensor]:
    outer = x.shape[: axis_of(axis, x.rank)]
    rows = reshape(x, (*outer, math.prod(x.shape[axis:])))
    inverse = apply("divide", 1, apply("sqrt", add(mean_of(multiply(rows, rows)), epsilon)))
    y = _PLAIN["RMSNormalization"](site, x, scale, axis=axis, epsilon=epsilon)
    return [y, reshape(inverse, outer + (1,) * (x.rank - len(outer)))]


@OPERATORS.add("com.microsoft.SkipLayerNormalization")
def _skip_norm(
    site: Site,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = add(_biased(x, bias), skip)
    return [*_PLAIN["LayerNormalization"](site, total, scale, shift, epsilon=epsilon), total]


@OPERATORS.add("com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_simplified_norm(
    site: Site, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    """It subtracts no mean, and gives that as zeros."""
    total = add(_biased(x, bias), skip)
    y, inverse = _simplified_norm(site, total, scale, epsilon=epsilon)
    return [y, x.draft.constant(np.zeros(inverse.shape, np.float32)), inverse, total]


@OPERATORS.add("com.microsoft.EmbedLayerNormalization")
def _embedding_norm(
    site: Site,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    places = position_ids or ids.draft.constant(np.arange(ids.shape[1]))
    total = add(gather(site, words, ids), gather(site, positions, places))
    if segments and segment_ids:
        total = add(total, gather(site, segments, segment_ids))
    lengths = ids.draft.constant(np.zeros(ids.shape[:1], np.int32))
    if mask:
        lengths = reshape(reduce_rows("sum", cast(mask, HostType.INT32)), lengths.shape)
    return [_PLAIN["LayerNormalization"](site, total, scale, shift, epsilon=epsilon)[0], lengths, total]


@OPERATORS.add("com.microsoft.FusedMatMul")
def _fused_matmul(
    site: Site,
    left: Tensor,
    right: Tensor,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_follows: int, transposed: int) -> Tensor:
        x = move_axis(x, 0, x.rank - 2) if batch_follows else x
        return swap_last_two(x) if transposed and x.rank > 1 else x

    operands = arranged(left, transBatchA, transA), arranged(right, transBatchB, transB)
    return multiply(_PLAIN["MatMul"](site, *operands), alpha)


def _activated(site: Site, x: Tensor, activation: str, *numbers: float, **named: float | None) -> Any:
    require(activation in _PLAIN or not activation, f"its activation {activation} is not supported")
    if activation == "Clip":
        return _PLAIN["Clip"](site, x, *(x.draft.constant(np.array(limit, np.float32)) for limit in numbers))
    given = {key: number for key, number in named.items() if number is not None}
    return _PLAIN[activation or "Identity"](site, x, **given, **dict(zip(("alpha", "beta"), numbers, strict=False)))


@OPERATORS.add("com.microsoft.FusedGemm")
def _fused_gemm(
    site: Site,
    *operands: Tensor,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **of_gemm: Any,
) -> Any:
    product = _PLAIN["Gemm"](site, *operands, **of_gemm)
    return _activated(site, product, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)


@OPERATORS.add("com.microsoft.FusedConv")
def _fused_convolution(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    skip: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **of_convolution: Any,
) -> Any:
    y = _biased(_PLAIN["Conv"](site, x, weights, bias, **of_convolution), skip)
    return _activated(site, y, activation, *activation_params)


@OPERATORS.add("com.microsoft.RotaryEmbedding")
def _rotary_embedding(
    site: Site,
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
) -> Tensor:
    """A single position is that of the first token."""
    require(scale == 1 and not is_packed_batching, "its scale and packed batches are not supported")
    if positions.size == 1:
        positions = add(reshape(positions, (1, 1)), x.draft.constant(np.arange(x.shape[-2])))
    heads = num_heads or x.shape[-1] // (2 * cosines.shape[-1])
    settings = {"interleaved": interleaved, "num_heads": heads, "rotary_embedding_dim": rotary_embedding_dim}
    return rotary_embedding(site, x, cosines, sines, positions, **settings)


def _visible_keys(mask: Tensor, batch: int, keys: int) -> Tensor:
    """From each row's length, or from ones and zeros. The result broadcasts to the scores."""
    if mask.shape == (batch,):
        return apply("less", mask.draft.constant(np.arange(keys)), reshape(mask, (batch, 1, 1, 1)), dtype=BOOL)
    require(mask.rank in (2, 3), "its mask must hold each row's length, or ones and zeros")
    return apply("less", 0, reshape(mask, (batch, 1, mask.size // (batch * keys), keys)), dtype=BOOL)


@OPERATORS.add("com.microsoft.MultiHeadAttention")
def _multi_head_attention(
    site: Site,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    added: Tensor | None = None,
    *cache: Tensor | None,
    num_heads: int,
    mask_filter_value: float = -1e4,
    scale: float = 0,
    unidirectional: int = 0,
) -> Any:
    require(not any(cache), _NO_CACHE)
    require(query.rank == key.rank == value.rank == 3, "its queries, keys and values must each have three axes")
    if bias:
        biases = _cut(bias, [x.shape[2] for x in (query, key, value)])
        query, key, value = map(add, (query, key, value), biases)
    if mask:
        shown, hidden = (query.draft.constant(np.array(number, np.float32)) for number in (0, mask_filter_value))
        added = _biased(apply("where", _visible_keys(mask, *key.shape[:2]), shown, hidden), added)
    settings = {"q_num_heads": num_heads, "kv_num_heads": num_heads, "is_causal": unidirectional}
    return _PLAIN["Attention"](site, query, key, value, added, scale=scale or None, **settings)[0]


def _cut(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    return [part(x, x.rank - 1, range(sum(widths[:at]), sum(widths[: at + 1]))) for at in range(len(widths))]


@OPERATORS.add("com.microsoft.Attention")
def _projected_attention(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    added: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    do_rotary: int = 0,
    **of_attention: Any,
) -> Any:
    require(not do_rotary, "do_rotary is not supported; use the file as it was before onnxruntime optimized it")
    query, key, value = (matmul(x, own) for own in _cut(weights, qkv_hidden_sizes or [weights.shape[1] // 3] * 3))
    return _multi_head_attention(site, query, key, value, bias, mask, added, past, **of_attention)
