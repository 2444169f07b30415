"""Pieces that stay on their tile, as the cheapest copy kernels."""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.kernels import Variant
from ipubuild.ir.transfers import Pieces, TransferPlan
from ipubuild.kernels.moving import prices
from ipubuild.support.arrays import Bools, Ints, totals, writable
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision


class _Progressions(NamedTuple):
    """Sequences of equal pieces on one tile that lie at constant, forward strides."""

    first_piece: Ints
    rows: Ints
    size_bytes: Ints
    target_stride: Ints
    source_stride: Ints
    address_bits: Ints
    """Every offset and size of its pieces, joined by a bitwise or."""


class _Choices(NamedTuple):
    """By progression: which kernel copies it, and in how many cycles."""

    wide: Bools
    """Whether it is all in 8-byte words."""
    strided: Bools
    by_workers: Bools
    cycles: Ints


def calls_before(plan: TransferPlan, precision: Precision, target: Target) -> list[Calls]:
    """What runs before the plan's exchange. The operands are the landing buffer, then the source."""
    return [*plan.fills, *(_copy_calls(plan.copies, precision, target) if len(plan.copies.holder) else ())]


def copy_cycles(pieces: Pieces, precision: Precision, target: Target) -> Ints:
    """By tile: what the calls that copy these pieces cost."""
    progressions = _progressions_of(pieces)
    cycles = _choose(progressions, precision, target).cycles
    return totals(pieces.source_tile[progressions.first_piece], cycles, target.tile_count)


def _copy_calls(pieces: Pieces, precision: Precision, target: Target) -> list[Calls]:
    def calls(name: str, of: Pieces, chosen: Bools, *arguments: Ints) -> Calls:
        operands = of.target_offset[chosen], of.source_offset[chosen]
        variant = Variant(name, precision, precision)
        return make_calls(variant, of.source_tile[chosen], tuple(column[chosen] for column in arguments), operands)

    progressions = _progressions_of(pieces)
    first_piece, *shape, _ = progressions
    wide, strided, by_workers, _ = _choose(progressions, precision, target)
    head = pieces.take(first_piece)
    batches = [
        calls("copy_strided64", head, strided & wide, *shape),
        calls("copy_strided32", head, strided & ~wide, *shape),
        calls("copy", pieces, (~strided & by_workers).repeat(progressions.rows), pieces.size_bytes),
        calls("copy_supervisor", pieces, (~strided & ~by_workers).repeat(progressions.rows), pieces.size_bytes),
    ]
    return [batch for batch in batches if len(batch.tile)]


def _choose(progressions: _Progressions, precision: Precision, target: Target) -> _Choices:
    def price(name: str, *arguments: Ints) -> Ints:
        return prices.cycles(target, Variant(name, precision, precision), *arguments)

    _, rows, size_bytes, target_stride, source_stride, address_bits = progressions
    wide, shape = address_bits % 8 == 0, (rows, size_bytes, target_stride, source_stride)
    together = np.where(wide, price("copy_strided64", *shape), price("copy_strided32", *shape))
    workers, supervisor = price("copy", size_bytes), price("copy_supervisor", size_bytes)
    by_workers = wide & (workers < supervisor)
    apart = rows * np.where(by_workers, workers, supervisor)
    return _Choices(wide, together < apart, by_workers, np.minimum(together, apart))


def _progressions_of(pieces: Pieces) -> _Progressions:
    table = np.empty((len(_Progressions._fields), len(pieces.holder)), np.int64)
    count = _list_progressions(Pieces(*map(writable, pieces)), _Progressions(*table))
    return _Progressions(*table[:, :count])


@compiled(allocates=False)
def _list_progressions(pieces: Pieces, found: _Progressions) -> int:
    last = -1
    for piece in range(len(pieces.holder)):
        size_bytes = pieces.size_bytes[piece]
        address_bits = pieces.source_offset[piece] | pieces.target_offset[piece] | size_bytes
        if piece and pieces.holder[piece] == pieces.holder[piece - 1] and size_bytes == found.size_bytes[last]:
            target_step = pieces.target_offset[piece] - pieces.target_offset[piece - 1]
            source_step = pieces.source_offset[piece] - pieces.source_offset[piece - 1]
            in_step = target_step == found.target_stride[last] and source_step == found.source_stride[last]
            if in_step or (found.rows[last] == 1 and source_step >= 0):  # The second piece sets the strides.
                found.rows[last] += 1
                found.address_bits[last] |= address_bits
                found.target_stride[last], found.source_stride[last] = target_step, source_step
                continue
        last += 1
        found.first_piece[last], found.rows[last], found.size_bytes[last] = piece, 1, size_bytes
        found.target_stride[last], found.source_stride[last], found.address_bits[last] = size_bytes, 0, address_bits
    return last + 1
