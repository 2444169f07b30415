"""Traversals: boxes of elements as affine runs and repeats, in one storage or in several at once.

A box takes a few rows however large it is. Along each axis, every order repeats with some period, and is
affine between a few points inside that period; so an axis becomes two dimensions, periods and steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ipubuild.ir.layout.order import Addressing
from ipubuild.support.arrays import Bools, Ints, boundaries, ragged


class Side(NamedTuple):
    """Where some boxes lie in one storage."""

    addressing: Addressing
    shard: Ints
    origin: Ints
    """Within the shard, by box and stored axis."""
    axes: tuple[int | None, ...]
    """The stored axis that moves with each axis of the boxes. With None, the same elements repeat."""


class Runs(NamedTuple):
    """Stretches of elements that are consecutive on every side."""

    box: Ints
    offset: Ints
    """By run and side."""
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


class Traversal(NamedTuple):
    """Row `r` visits `offset[r] + sum(i[d] * strides[r, d])` for all `i[d]` below `counts[r, d]`.

    Offsets and strides have a last index for the side, so a row pairs equal elements of several storages.
    """

    box: Ints
    offset: Ints
    counts: Ints
    strides: Ints

    def summary(self) -> Summary:
        length, counts = self._coalesced()
        fragments = counts.prod(axis=1)
        steps = np.concatenate((length, self.offset.ravel(), self.strides[counts > 1].ravel()))
        count = int(fragments.sum())
        return Summary(int(fragments @ length), count, int(np.gcd.reduce(steps)), count == len(np.unique(self.box)))

    def runs(self) -> Runs:
        """In no particular order."""
        length, counts = self._coalesced()
        row, offset = np.arange(len(length)), self.offset
        for dimension in np.flatnonzero((counts > 1).any(axis=0)):
            parent, index = ragged(counts[row, dimension])
            row = row[parent]
            offset = offset.take(parent, axis=0) + index[:, None] * self.strides[:, dimension].take(row, axis=0)
        return Runs(self.box[row], offset, length[row])

    def _coalesced(self) -> tuple[Ints, Ints]:
        """Each row's run length, and the counts that remain once contiguous dimensions have joined the run."""
        length, counts = np.ones(len(self.box), np.int64), self.counts.copy()
        stride = np.where((self.strides == self.strides[..., :1]).all(axis=2), self.strides[..., 0], -1)
        while (joins := (counts != 1) & (stride == length[:, None])).any():
            length *= np.where(joins, counts, 1).prod(axis=1)
            counts[joins] = 1
        return length, counts


def merged(runs: Runs) -> Runs:
    """Runs in the physical order of their first side, with those that adjoin on all sides made one."""
    order = np.argsort(runs.offset[:, 0], kind="stable")
    length, adjoins = runs.length[order], np.arange(len(order)) > 0
    for side in runs.offset.T:
        offset = side[order]
        adjoins[1:] &= offset[1:] == offset[:-1] + length[:-1]
    first = np.flatnonzero(~adjoins)
    kept = order[first]
    return Runs(
        runs.box[kept], runs.offset.take(kept, axis=0), np.diff(boundaries(length)[np.append(first, len(order))])
    )


def traverse(extent: Ints, *sides: Side) -> Traversal:
    """Walk boxes, given by their extents, through each side in step. A whole shard is always one run."""
    whole = _whole_shards(extent, sides)
    box = np.flatnonzero(~whole)
    strands = [_strands(extent[:, axis] * ~whole, axis, sides) for axis in range(extent.shape[1])]
    picks: list[Ints] = []
    for strand in strands:
        parent, position = ragged(np.diff(strand.first)[box])
        box = box[parent]
        picks = [pick[parent] for pick in picks] + [strand.first[box] + position]
    counts = [it[pick] for s, pick in zip(strands, picks, strict=True) for it in (s.repeats, s.length)]
    offset = np.zeros((len(box), len(sides)), np.int64)
    strides = np.zeros((len(box), len(counts), len(sides)), np.int64)
    for index, side in enumerate(sides):
        shard, origin = side.shard[box], side.origin[box]
        for axis, stored in enumerate(side.axes):
            if stored is not None:
                origin[:, stored] += strands[axis].skip[picks[axis]]
                strides[:, 2 * axis, index] = side.addressing.offset(shard, stored, strands[axis].period)
                strides[:, 2 * axis + 1, index] = side.addressing.offset(shard, stored, 1)
        for stored, coordinate in enumerate(origin.T):
            offset[:, index] += side.addressing.offset(shard, stored, coordinate)
    parts = Traversal(box, offset, np.stack(counts, axis=1), strides)
    return _with_whole_shards(parts, np.flatnonzero(whole), extent)


class _Strands(NamedTuple):
    """The affine pieces of each box along one axis: `length` steps from `skip`, `repeats` periods over."""

    first: Ints
    """Where each box's pieces start in the arrays below."""
    skip: Ints
    length: Ints
    repeats: Ints
    period: int


def _strands(lengths: Ints, axis: int, sides: tuple[Side, ...]) -> _Strands:
    moving = [(side, stored) for side in sides if (stored := side.axes[axis]) is not None]
    period = math.lcm(*(side.addressing.period(stored) for side, stored in moving))
    edges = [np.zeros((len(lengths), 1), np.int64), np.full((len(lengths), 1), period)]
    for side, stored in moving:
        if stretch := side.addressing.stretch(stored):
            edges.append(-side.origin[:, stored, None] % stretch + np.arange(0, period, stretch))
    periods, rest = np.divmod(lengths, period)
    # By box, then the whole periods or the rest, then the edges of the pieces.
    cut = np.minimum(np.sort(np.hstack(edges))[:, None], np.stack((period * (periods > 0), rest), 1)[..., None])
    length = np.diff(cut)
    box, in_rest, piece = np.nonzero(length)
    skip = cut[box, in_rest, piece] + in_rest * period * periods[box]
    first = boundaries(np.bincount(box, minlength=len(lengths)))
    return _Strands(first, skip, length[box, in_rest, piece], np.where(in_rest, 1, periods[box]), period)


def _whole_shards(extent: Ints, sides: tuple[Side, ...]) -> Bools:
    """The boxes that fill a shard of the same order on every side."""
    whole = np.ones(len(extent), bool)
    for side in sides:
        alike = side.addressing.digits == sides[0].addressing.digits
        if not alike or side.axes != tuple(range(extent.shape[1])) or side.origin.shape != extent.shape:
            return ~np.ones_like(whole)
        whole &= (side.addressing.extents[side.shard] == extent).all(axis=1)
    return whole


def _with_whole_shards(parts: Traversal, box: Ints, extent: Ints) -> Traversal:
    counts = np.ones((len(box), parts.counts.shape[1]), np.int64)
    counts[:, -1] = extent[box].prod(axis=1)
    strides = np.ones((len(box), *parts.strides.shape[1:]), np.int64)
    wholes = Traversal(box, np.zeros_like(strides[:, 0]), counts, strides)
    return Traversal(*map(np.concatenate, zip(parts, wholes, strict=True)))
