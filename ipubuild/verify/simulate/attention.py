"""Attention's own kernels: its softmax, its merge, and the packing of its keys and values.

Each function gets the calls of one shape: their operands' positions by call, then their arguments.
Statistics are F32.
"""

import math

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir import row_shares
from ipubuild.ir.kernels import F16, F32, Variant
from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.statistics import DROPPED_BITS, exp, half, half_exponentials, row_sums, saturated_half


def softmax(sram: Sram, variant: Variant, at: Ints, rows: int, keys: int, padded: int, depth: int) -> None:
    """Writes exponentials that are not yet divided by their sum, and each row's maximum and sum."""
    scores, scale = _panels(sram, at[:, 2], rows, padded)[..., :keys], np.float32(np.float16(1 / math.sqrt(depth)))
    maximum = np.fmax.reduce(scores, axis=2, keepdims=True) * scale
    panel = variant.result.panel
    width = round_up(padded, panel)
    exponentials = np.zeros((len(at), rows, width), np.float32)
    pair_sums = np.empty((len(at), rows, width // 2), np.float32)
    for call in range(len(at)):
        _exponentiate(scores[call], scale, maximum[call], half_exponentials(), exponentials[call], pair_sums[call])
    total = row_sums(pair_sums, row_shares.of_scores(rows, keys), lanes=4, step=8)
    in_panels = exponentials.reshape(-1, rows, width // panel, panel).swapaxes(1, 2)
    sram.store(at[:, 0], rows * width, variant.result, in_panels, variant.scale)
    sram.store(at[:, 1], 2 * rows, F32, np.concatenate((maximum, total), axis=2))


@compiled
def _exponentiate(scores: Array, scale: np.float32, maxima: Array, table: Array, results: Array, sums: Array) -> None:
    """The kernel adds each two words of results in F16, before it sums them in F32."""
    for row in range(len(scores)):
        own, maximum = results[row], maxima[row, 0]
        for key in range(scores.shape[1]):
            exponent = np.float32(abs(saturated_half(scores[row, key] * scale - maximum)))
            own[key] = table[(exponent.view(np.int32) & 0x7FFFFFFF) >> DROPPED_BITS]
        for word in range(len(own) // 8):
            for lane in range(4):
                sums[row, 4 * word + lane] = saturated_half(own[8 * word + lane] + own[8 * word + 4 + lane])


def merge(sram: Sram, _: Variant, at: Ints, rows: int, values: int, first: int, last: int) -> None:
    even, width = round_up(values, 2), round_up(values, 4)
    weighted = _panels(sram, at[:, 1], rows, round_up(values, 16))[..., :width]
    maximum, total = np.split(sram.load(at[:, 2], 2 * rows, F32).reshape(-1, rows, 2), 2, axis=2)
    if not first:
        state = sram.load(at[:, 3], rows * (even + 2), F32).reshape(-1, rows, even + 2)
        old_weighted, old_maximum, old_total = np.split(state, [even, even + 1], axis=2)
        larger = np.fmax(maximum, old_maximum)
        new, old = exp(maximum - larger), exp(old_maximum - larger)
        maximum, total = larger, new * total + old * old_total
        if last:
            new, old = new * (1 / total), old * (1 / total)
        weighted[..., :even] = new * weighted[..., :even] + old * old_weighted
        weighted[..., even:] = 0
    elif last:
        weighted = weighted * half(1 / total)
    if last:
        sram.store(at[:, 0], rows * width, F16, half(weighted, sram))
    else:
        sram.store(at[:, 0], rows * (even + 2), F32, np.concatenate((weighted[..., :even], maximum, total), axis=2))


def pack_block_major(sram: Sram, _: Variant, at: Ints, rows: int, width: int) -> None:
    cells = sram.load(at[:, 1], rows * width, F16).reshape(-1, rows // 16, 16, width // 16, 16)
    sram.store(at[:, 0], rows * width, F16, cells.transpose(0, 3, 1, 4, 2))


def _panels(sram: Sram, position: Ints, rows: int, width: int) -> Array:
    """F16 matrices in AMP left order."""
    return (
        sram.load(position, rows * width, F16)
        .reshape(-1, width // 16, rows, 16)
        .swapaxes(1, 2)
        .reshape(-1, rows, width)
    )
