"""The kernels that work row by row: biases, LayerNorm, softmax and attention's merge.

Each function gets the calls of one shape: their operands' positions by call, then their arguments.
Statistics are F32.
"""

import math
from collections.abc import Callable

import numpy as np

from ipubuild.ir.kernels import F16, F32, Variant
from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.verify.simulate.sram import Sram

Shaped = Callable[..., None]


def by_row(function: Callable[[Array, Array], Array]) -> Shaped:
    def kernel(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
        matrix, row = _matrices(sram, variant, at[:, 1], rows, width), _matrices(sram, variant, at[:, 2], 1, width)
        result = function(matrix, row)
        sram.count_infinities(result, matrix, row)
        _put(sram, variant, at[:, 0], result)

    return kernel


def layer_norm(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
    """With two matrices, it normalizes their sum."""
    x = np.sum([_matrices(sram, variant, position, rows, width) for position in at.T[1:-2]], axis=0)
    mean, deviations = _moments(sram, x)
    _normalize(sram, variant, at[:, 0], at[:, -2:], x - mean, deviations / width)


def moments(sram: Sram, variant: Variant, at: Ints, rows: int, width: int) -> None:
    x = _matrices(sram, variant, at[:, 1], rows, width)
    sram.store(at[:, 0], 2 * rows, F32, np.concatenate(_moments(sram, x), axis=2))


def apply_moments(sram: Sram, variant: Variant, at: Ints, rows: int, width: int, parts: int) -> None:
    means, deviations = np.split(sram.load(at[:, 4], 2 * parts * rows, F32).reshape(-1, parts, rows, 2), 2, axis=3)
    mean = means.mean(axis=1)
    variance = (deviations / width + (means - mean[:, None]) ** 2).mean(axis=1)
    sram.count_infinities(variance, deviations.max(axis=1))
    _normalize(sram, variant, at[:, 0], at[:, 2:4], _matrices(sram, variant, at[:, 1], rows, width) - mean, variance)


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


def _matrices(sram: Sram, variant: Variant, position: Ints, rows: int, width: int) -> Array:
    return sram.load(position, rows * width, variant.precision).reshape(-1, rows, width)


def _panels(sram: Sram, position: Ints, rows: int, width: int) -> Array:
    """F16 matrices in AMP left order."""
    return (
        sram.load(position, rows * width, F16)
        .reshape(-1, width // 16, rows, 16)
        .swapaxes(1, 2)
        .reshape(-1, rows, width)
    )


def _put(sram: Sram, variant: Variant, position: Ints, matrices: Array) -> None:
    sram.store(position, matrices[0].size, variant.result, matrices, variant.scale)


def _moments(sram: Sram, x: Array) -> tuple[Array, Array]:
    mean = x.mean(axis=2, keepdims=True)
    deviations = ((x - mean) ** 2).sum(axis=2, keepdims=True)
    sram.count_infinities(deviations, mean)
    return mean, deviations


def _normalize(sram: Sram, variant: Variant, result: Ints, vectors: Ints, centred: Array, variance: Array) -> None:
    scale, bias = (_matrices(sram, variant, position, 1, centred.shape[2]) for position in vectors.T)
    _put(sram, variant, result, centred / np.sqrt(variance + np.float32(variant.epsilon)) * scale + bias)
