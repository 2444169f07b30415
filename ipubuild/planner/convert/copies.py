"""Pieces that stay on their tile, as the cheapest copy kernels."""

import numpy as np

from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.kernels import Variant
from ipubuild.kernels import prices
from ipubuild.planner.convert.pieces import Pieces
from ipubuild.support.arrays import Bools, Ints, ragged
from ipubuild.target.precision import Precision


def copy_calls(pieces: Pieces, precision: Precision) -> list[Calls]:
    """The operands of each call are the target buffer, then the source buffer."""
    if not len(pieces.holder):
        return []
    opens = _progressions(pieces)
    first = np.flatnonzero(opens)
    rows = np.diff(np.append(first, len(opens)))
    head, second = pieces.take(first), pieces.take(first + (rows > 1))
    target_stride = np.where(rows > 1, second.target_offset - head.target_offset, head.size_bytes)
    source_stride = second.source_offset - head.source_offset
    wide = (head.source_offset | head.target_offset | head.size_bytes | target_stride | source_stride) % 8 == 0
    together = prices.strided_copy(rows, head.size_bytes // np.where(wide, 8, 4))
    by_workers = wide & (prices.copy(head.size_bytes) < prices.supervisor_copy(head.size_bytes))
    singly = np.where(by_workers, prices.copy(head.size_bytes), prices.supervisor_copy(head.size_bytes))
    strided = together < rows * singly

    def calls(name: str, of: Pieces, chosen: Bools, *arguments: Ints) -> Calls:
        operands = of.target_offset[chosen], of.source_offset[chosen]
        variant = Variant(name, precision, precision)
        return make_calls(variant, of.source_tile[chosen], tuple(it[chosen] for it in arguments), operands)

    shape, progression = (rows, head.size_bytes, target_stride, source_stride), ragged(rows)[0]
    batches = [
        calls("copy_strided64", head, strided & wide, *shape),
        calls("copy_strided32", head, strided & ~wide, *shape),
        calls("copy", pieces, (~strided & by_workers)[progression], pieces.size_bytes),
        calls("copy_supervisor", pieces, (~strided & ~by_workers)[progression], pieces.size_bytes),
    ]
    return [batch for batch in batches if len(batch.tile)]


def _progressions(pieces: Pieces) -> Bools:
    """Mark the first of each sequence of equal pieces on one tile that lie at constant, forward strides."""
    target_step, source_step = (np.diff(it, prepend=0) for it in (pieces.target_offset, pieces.source_offset))
    must = (np.diff(pieces.holder, prepend=-1) != 0) | (np.diff(pieces.size_bytes, prepend=0) != 0)
    must |= source_step < 0
    turns = (np.diff(target_step, prepend=0) != 0) | (np.diff(source_step, prepend=0) != 0)
    # The second piece of a sequence sets its strides, so of consecutive turns only every other one opens.
    index = np.arange(len(must))
    anchor = np.maximum.accumulate(np.where(must, index, np.where(turns, -1, index - 1)))
    return np.asarray(must | (turns & ((index - anchor) % 2 == 0)))
