"""The arithmetic of the kernels that take statistics of rows: F16 instructions, and sums in the workers' order."""

import functools
from typing import Any

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.row_shares import Shares
from ipubuild.support.arrays import Array, Ints
from ipubuild.verify.simulate.numbers import round_to_half
from ipubuild.verify.simulate.sram import Sram

LARGEST_HALF = np.float32(65504)
DROPPED_BITS = 13
"""The low bits of an F32 number that are zero if it is an F16 value."""


@compiled(inline=True)
def saturated_half(value: np.float32) -> np.float32:
    """The result of an F16 instruction. Only an infinite operand makes `value` infinite, and that gives NaN."""
    bounded = LARGEST_HALF if value > LARGEST_HALF else -LARGEST_HALF if value < -LARGEST_HALF else value
    return round_to_half(bounded) + (value - value)


@compiled
def _narrow(values: Array, halves: Array) -> int:
    overflows = 0
    for index in range(len(values)):
        magnitude = abs(values[index])
        overflows += (magnitude >= np.float32(65520)) & (magnitude < np.float32(np.inf))
        halves[index] = np.copysign(saturated_half(values[index]), values[index])
    return overflows


def half(values: Any, counted_in: Sram | None = None) -> Array:
    """F32 values as an F16 instruction gives them. Those that saturate may be counted as overflows."""
    flat = np.require(values, np.float32, ("C", "W")).reshape(-1)
    halves = np.empty_like(flat)
    overflows = _narrow(flat, halves)
    if counted_in:
        counted_in.overflows += overflows
    return halves.reshape(np.shape(values))


def exp(x: Array) -> Array:
    """Rounded correctly, with the chip's zero for what is too small for a normal number."""
    result = np.exp(x, dtype=np.float64).astype(np.float32)
    return np.where(result < np.finfo(np.float32).tiny, np.float32(0), result)


@functools.cache
def half_exponentials() -> Array:
    """`exp(-x)` in F16, by the bits of `x` in F32 without those that are dropped."""
    magnitudes = (np.arange(1 << 31 - DROPPED_BITS, dtype=np.uint32) << DROPPED_BITS).view(np.float32)
    return np.exp(-magnitudes, dtype=np.float64).astype(np.float16).astype(np.float32)


def row_sums(terms: Array, shares: Shares, lanes: int, step: int) -> Array:
    """Sums along the last of three axes, which are calls, rows and terms.

    Each worker has a running sum for each of 2 or 4 `lanes`. One of the shares' steps has `step` terms.
    """
    sums = np.empty((*terms.shape[:2], 1), np.float32)
    bounds = np.array([*np.multiply(shares.bounds, step), terms.shape[2]])
    _add_rows(np.require(terms, np.float32, ("C", "W")), int(shares.shared_rows), bounds, lanes, sums)
    return sums


@compiled
def _add_rows(terms: Array, shared_rows: int, bounds: Ints, lanes: int, sums: Array) -> None:
    for call in range(terms.shape[0]):
        for row in range(terms.shape[1]):
            own = terms[call, row]
            if row >= shared_rows:
                sums[call, row, 0] = _add_lanes(own, lanes)
                continue
            even = odd = np.float32(0)
            for worker in range(0, len(bounds) - 1, 2):
                even += _add_lanes(own[bounds[worker] : bounds[worker + 1]], lanes)
                odd += _add_lanes(own[bounds[worker + 1] : bounds[worker + 2]], lanes)
            sums[call, row, 0] = even + odd


@compiled
def _add_lanes(terms: Array, lanes: int) -> Any:
    first = second = third = fourth = np.float32(0)
    for index in range(0, len(terms), lanes):
        first += terms[index]
        second += terms[index + 1]
        if lanes == 4:
            third += terms[index + 2]
            fourth += terms[index + 3]
    return (first + third) + (second + fourth)
