"""Traversals: boxes of elements as affine runs and repeats, in a target's storage and a source's at once.

A box takes a few rows however large it is. Along each axis, every order repeats with some period, and is
affine between a few points inside that period; so an axis becomes two dimensions, periods and steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.layout.order import Addressing, Digit
from ipubuild.support.arrays import Bools, Ints

BLOCK_BITS = 32
"""A position is a block's number above an offset in that block, so runs of different blocks never adjoin."""
FIXED = -1
"""Stands for a stored axis that moves with no axis of the boxes."""


class Side(NamedTuple):
    """Where some boxes lie in one storage."""

    addressing: Addressing
    block: Ints
    origin: Ints
    """Within the block, by box and stored axis."""
    axes: Ints
    """The axis of the boxes with which each stored axis moves. Along any other, the same elements repeat."""


class Runs(NamedTuple):
    """Stretches of elements that are consecutive on both sides, and the positions at which they start."""

    target: Ints
    source: Ints
    length: Ints


class Summary(NamedTuple):
    """What a traversal amounts to, found without listing its runs."""

    elements: int
    fragments: int
    """Runs, before any that happen to adjoin are merged."""
    alignment: int
    """Divides every run's length and offsets."""
    contiguous: bool
    """Whether each box is a single run."""


class Walk(NamedTuple):
    """One side of a traversal. Row `r` visits `position[r] + sum(i[d] * strides[r, d])`."""

    position: Ints
    strides: Ints


class Traversal(NamedTuple):
    """Row `r` pairs equal elements of the two sides, for all `i[d]` below `counts[r, d]`."""

    box_count: int
    counts: Ints
    target: Walk
    source: Walk

    def summary(self) -> Summary:
        length, counts, fragments = self._coalesced()
        run_count, alignment = int(fragments.sum()), _alignment(self, length, counts)
        return Summary(int(fragments @ length), run_count, alignment, run_count == self.box_count)

    def runs(self) -> Runs:
        """Row by row, and within a row in the target's order."""
        length, counts, fragments = self._coalesced()
        length = length.repeat(fragments)
        runs = Runs(np.empty_like(length), np.empty_like(length), length)
        _list_runs(self, counts, runs)
        return runs

    def _coalesced(self) -> tuple[Ints, Ints, Ints]:
        """By row: the run's length, the counts that remain once contiguous dimensions have joined it, and the runs."""
        counts = self.counts.copy()
        length, fragments = np.empty(len(counts), np.int64), np.empty(len(counts), np.int64)
        _coalesce(self, counts, length, fragments)
        return length, counts, fragments


@compiled(allocates=False)
def _coalesce(traversal: Traversal, counts: Ints, length: Ints, fragments: Ints) -> None:
    for row in range(len(counts)):
        length[row], joined = 1, True
        while joined:
            fragments[row], joined = 1, False
            for dimension in range(counts.shape[1]):
                count, stride = counts[row, dimension], traversal.target.strides[row, dimension]
                if count != 1 and stride == length[row] and stride == traversal.source.strides[row, dimension]:
                    length[row] *= count
                    counts[row, dimension], joined = 1, True
                fragments[row] *= counts[row, dimension]


@compiled(allocates=False)
def _alignment(traversal: Traversal, length: Ints, counts: Ints) -> int:
    divisor = 0
    for walk in (traversal.target, traversal.source):
        for row in range(len(counts)):
            divisor = math.gcd(math.gcd(divisor, length[row]), walk.position[row] % (1 << BLOCK_BITS))
            for dimension in range(counts.shape[1]):
                if counts[row, dimension] > 1:
                    divisor = math.gcd(divisor, walk.strides[row, dimension])
    return divisor


@compiled(allocates=False)
def _list_runs(traversal: Traversal, counts: Ints, runs: Runs) -> None:
    """Each dimension, innermost first, repeats the runs that its row has so far. This uses up `counts`."""
    target, source, end = traversal.target, traversal.source, 0
    for row in range(len(counts)):
        runs.target[end], runs.source[end] = target.position[row], source.position[row]
        first, end = end, end + 1
        while True:
            dimension = _innermost(counts[row], target.strides[row])
            if dimension < 0:
                break
            listed = end - first
            end = first + listed * counts[row, dimension]
            for run in range(first + listed, end):
                runs.target[run] = runs.target[run - listed] + target.strides[row, dimension]
                runs.source[run] = runs.source[run - listed] + source.strides[row, dimension]
            counts[row, dimension] = 1


@compiled(allocates=False)
def _innermost(counts: Ints, strides: Ints) -> int:
    """Of the dimensions that repeat, the one with the least stride, or -1."""
    found = -1
    for dimension in range(len(counts)):
        if counts[dimension] > 1 and (found < 0 or strides[dimension] < strides[found]):
            found = dimension
    return found


class _Strands(NamedTuple):
    """Each row's box, and by axis how far into the box the row starts."""

    box: Ints
    skip: Ints
    counts: Ints


def traverse(extent: Ints, target: Side, source: Side) -> Traversal:
    """Walk boxes, given by their extents, through both sides in step. A whole block is always one run."""
    box_count, rank = extent.shape
    multiples = [1] * rank
    for side in (target, source):
        for axis, period in zip(side.axes.tolist(), side.addressing.periods.tolist(), strict=True):
            if axis != FIXED:
                multiples[axis] = math.lcm(multiples[axis], period)
    periods = np.array(multiples)
    whole = _whole_blocks(extent, target, source)
    capacity, row_count = 0, 2 * box_count + 8
    while capacity < row_count:
        capacity = row_count
        box, skip, counts = (np.empty(shape, np.int64) for shape in (capacity, (capacity, rank), (capacity, 2 * rank)))
        scratch = np.zeros((2, rank), np.int64)
        row_count = _list_strands(extent, whole, periods, target, source, _Strands(box, skip, counts), *scratch)
    strands = _Strands(box[:row_count], skip[:row_count], counts[:row_count])
    walks = [Walk(np.empty(row_count, np.int64), np.zeros((row_count, 2 * rank), np.int64)) for _ in range(2)]
    for side, walk in zip((target, source), walks, strict=True):
        _address(strands, whole, periods, side, walk)
    return Traversal(box_count, strands.counts, *walks)


def _whole_blocks(extent: Ints, target: Side, source: Side) -> Bools:
    """The boxes that fill a block of the same order on both sides."""
    alike = target.addressing.digits.tobytes() == source.addressing.digits.tobytes()
    if not alike or not target.axes.tolist() == source.axes.tolist() == list(range(extent.shape[1])):
        return np.zeros(len(extent), bool)
    fills_target, fills_source = (side.addressing.extents.take(side.block, 0) == extent for side in (target, source))
    return np.asarray((fills_target & fills_source).all(axis=1))


@compiled(allocates=False)
def _list_strands(
    extent: Ints, whole: Bools, periods: Ints, target: Side, source: Side, strands: _Strands, skip: Ints, steps: Ints
) -> int:
    """Count the rows, and store those that fit. `skip` and `steps` describe the current one, by axis."""
    row, rank = 0, len(periods)
    for box in range(len(extent)):
        more = True
        while more:
            for axis in range(rank):
                steps[axis] = min(extent[box, axis] - skip[axis], periods[axis] - skip[axis] % periods[axis])
            _stop_at_bends(target, box, skip, steps)
            _stop_at_bends(source, box, skip, steps)
            if row < len(strands.box):
                strands.box[row], size = box, 1
                for axis in range(rank):
                    repeats = max(extent[box, axis] // periods[axis], 1) if skip[axis] < periods[axis] else 1
                    strands.skip[row, axis] = skip[axis]
                    strands.counts[row, 2 * axis] = 1 if whole[box] else repeats
                    strands.counts[row, 2 * axis + 1] = 1 if whole[box] else steps[axis]
                    size *= extent[box, axis]
                if whole[box]:
                    strands.counts[row, -1] = size
            row += 1
            more = not whole[box] and _advance(extent[box], periods, skip, steps)
    return row


@compiled(allocates=False)
def _stop_at_bends(side: Side, box: int, skip: Ints, steps: Ints) -> None:
    """Shorten `steps` to those that move this side's index evenly."""
    for stored in range(len(side.axes)):
        axis, stretch = side.axes[stored], side.addressing.stretches[stored]
        if axis != FIXED and stretch:
            steps[axis] = min(steps[axis], stretch - (side.origin[box, stored] + skip[axis]) % stretch)


@compiled(allocates=False)
def _advance(extent: Ints, periods: Ints, skip: Ints, steps: Ints) -> bool:
    """Move `skip` to the box's next row, or back to zero if it has none."""
    for axis in range(len(extent) - 1, -1, -1):
        skip[axis] += steps[axis]
        if skip[axis] == periods[axis]:  # The first period's rows stand for all the whole periods.
            skip[axis] = extent[axis] - extent[axis] % periods[axis]
        if skip[axis] < extent[axis]:
            return True
        skip[axis] = 0
    return False


@compiled(allocates=False)
def _address(strands: _Strands, whole: Bools, periods: Ints, side: Side, walk: Walk) -> None:
    digits = side.addressing.digits
    for row in range(len(strands.box)):
        box = strands.box[row]
        block = side.block[box]
        walk.position[row] = block << BLOCK_BITS
        if whole[box]:
            for dimension in range(walk.strides.shape[1]):
                walk.strides[row, dimension] = 1
            continue
        for index in range(len(digits)):
            digit, stride = digits[index], side.addressing.strides[block, index]
            axis, coordinate = side.axes[digit.axis], side.origin[box, digit.axis]
            if axis != FIXED:
                coordinate += strands.skip[row, axis]
                walk.strides[row, 2 * axis] += _value(digit, periods[axis]) * stride
                walk.strides[row, 2 * axis + 1] += (digit.unit == 1 and digit.radix != 1) * stride
            walk.position[row] += _value(digit, coordinate) * stride


@compiled(allocates=False)
def _value(digit: Digit, coordinate: int) -> int:
    """The tests spare most of the divisions, which are slow."""
    if coordinate < digit.unit:
        return 0
    value = coordinate if digit.unit == 1 else coordinate // digit.unit
    return value % digit.radix if 0 < digit.radix <= value else value
