"""Attention's own kernels: its softmax, its merge, and the packing of its keys and values.

Each function gets the calls of one shape: their operands' positions by call, then their arguments.
Statistics are F32.
"""

import math

import numpy as np

from ipubuild.ir.kernels import F16, F32, Variant
from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.verify.simulate.sram import Sram


def softmax(sram: Sram, _: Variant, at: Ints, rows: int, keys: int, padded: int, depth: int) -> None:
    """Writes exponentials that are not yet divided by their sum, and each row's maximum and sum."""
    scores = _panels(sram, at[:, 2], rows, padded)[..., :keys] / np.float32(math.sqrt(depth))
    maximum = scores.max(axis=2, keepdims=True)
    exponentials = np.zeros((len(at), rows, padded), np.float32)
    exponentials[..., :keys] = np.exp(scores - maximum)
    sram.store(at[:, 0], rows * padded, F16, exponentials.reshape(-1, rows, padded // 16, 16).swapaxes(1, 2))
    sram.store(at[:, 1], 2 * rows, F32, np.concatenate((maximum, exponentials.sum(axis=2, keepdims=True)), axis=2))


def merge(sram: Sram, _: Variant, at: Ints, rows: int, values: int, first: int, last: int) -> None:
    even = round_up(values, 2)
    weighted = _panels(sram, at[:, 1], rows, round_up(values, 16))
    maximum, total = np.split(sram.load(at[:, 2], 2 * rows, F32).reshape(-1, rows, 2), 2, axis=2)
    if not first:
        state = sram.load(at[:, 3], rows * (even + 2), F32).reshape(-1, rows, even + 2)
        old_weighted, old_maximum, old_total = np.split(state, [even, even + 1], axis=2)
        larger = np.maximum(maximum, old_maximum)
        new, old = np.exp(maximum - larger), np.exp(old_maximum - larger)
        weighted[..., :even] = new * weighted[..., :even] + old * old_weighted
        maximum, total = larger, new * total + old * old_total
    if last:
        sram.store(at[:, 0], rows * round_up(values, 4), F16, weighted[..., : round_up(values, 4)] / total)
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
