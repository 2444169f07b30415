"""Attention."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    add,
    broadcast,
    cast,
    concat,
    elementwise,
    make,
    matmul,
    move_axis,
    multiply,
    require,
    reshape,
    swap_last_two,
)
from ipubuild.ir.graph import Op

OPERATORS = Table()


@OPERATORS.add("Attention")
def _attention(
    site: Site,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_counts: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    """Taken apart, so that there is one way to recognize attention."""
    require(key_counts is None or past_key is None, "it takes either a past or nonpad_kv_seqlen, not both")
    joined = query.rank == 3
    if joined:
        query, key, value = _heads(query, q_num_heads), _heads(key, kv_num_heads), _heads(value, kv_num_heads)
    if past_key is not None and past_value is not None:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    scores = matmul(query, swap_last_two(_shared(key, query.shape[1])))
    scores = multiply(scores, query.shape[-1] ** -0.5 if scale is None else scale)
    if softcap > 0:
        scores = multiply(elementwise("tanh", elementwise("divide", scores, softcap)), softcap)
    first_place, masks = query.draft.constant(np.array(past_key.shape[2] if past_key else 0)), []
    if key_counts is not None:  # The queries are the last of the keys that a cache of fixed size holds so far.
        key_counts = reshape(key_counts, (key_counts.size, 1, 1, 1))
        first_place = add(key_counts, -query.shape[2])
        masks.append(elementwise("less", np.arange(key.shape[2]), key_counts, dtype=BOOL))
    ahead = elementwise("subtract", np.arange(key.shape[2]) - np.arange(query.shape[2])[:, None], first_place)
    limits = (0 if is_causal else -1, ahead), (right_window_size, ahead), (left_window_size, multiply(ahead, -1))
    masks += [elementwise("less_equal", distance, limit, dtype=BOOL) for limit, distance in limits if limit >= 0]
    if mask is not None:
        require(mask.shape[-1:] == key.shape[2:3], "its mask must be as long as its keys")
        masks.append(mask)
    shown, hidden = (query.draft.constant(np.array(bias, np.float32)) for bias in (0, -np.inf))
    for mask in masks:
        scores = add(scores, elementwise("where", mask, shown, hidden) if mask.dtype is BOOL else cast(mask, FLOAT))
    weights = make(Op.SOFTMAX, [scores], scores.shape)
    if masks and all(mask.suits_host for mask in masks):
        weights = elementwise("where", elementwise("is_nan", weights, dtype=BOOL), 0, weights)
    y = matmul(weights, _shared(value, query.shape[1]))
    if joined:
        y = reshape(move_axis(y, 1, 2), (y.shape[0], y.shape[2], y.shape[1] * y.shape[3]))
    return [y, key, value]


def _heads(x: Tensor, count: int) -> Tensor:
    return move_axis(reshape(x, (*x.shape[:2], count, x.shape[2] // count)), 2, 1)


def _shared(x: Tensor, heads: int) -> Tensor:
    """Keys or values, with each head repeated for the queries' heads that share it."""
    batch, own, *rest = x.shape
    repeated = broadcast(reshape(x, (batch, own, 1, *rest)), (batch, own, heads // own, *rest))
    return reshape(repeated, (batch, heads, *rest))
