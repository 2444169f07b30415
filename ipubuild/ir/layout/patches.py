"""The one form that every view takes: boxes of the viewed tensor, each a shifted box of the stored one."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ipubuild.ir.index_runs import ZERO, indices_of
from ipubuild.ir.views import Move, Shape, View, ViewKind
from ipubuild.support.arrays import Ints, ragged


class Patches(NamedTuple):
    """Disjoint boxes that cover the view, but for the zeros of a pad or a take. The arrays are by box and axis."""

    origin: Ints
    extent: Ints
    base_origin: Ints
    base_axes: tuple[int | None, ...]
    """The stored axis that moves with each viewed axis. With None, the same elements repeat."""

    def take(self, rows: Ints) -> "Patches":
        arrays = self.origin, self.extent, self.base_origin
        origin, extent, base_origin = (array.take(rows, axis=0) for array in arrays)
        return Patches(origin, extent, base_origin, self.base_axes)

    def narrow(self, axis: int, skip: Ints, length: Ints | int) -> None:
        """Shorten each box along one axis, in place."""
        self.origin[:, axis] += skip
        self.extent[:, axis] = length
        if (base_axis := self.base_axes[axis]) is not None:
            self.base_origin[:, base_axis] += skip


@functools.lru_cache(maxsize=256)
def patches_of(view: View) -> Patches:
    if not view.moves:
        origin = np.zeros((1, len(view.base)), np.int64)
        return Patches(origin, origin + view.base, origin, tuple(range(len(view.base))))
    before, move = View(view.base, view.moves[:-1]), view.moves[-1]
    patches = patches_of(before)
    match move.kind:
        case ViewKind.TRANSPOSE:
            order = list(move.arguments)
            axes = tuple(patches.base_axes[axis] for axis in order)
            return Patches(patches.origin[:, order], patches.extent[:, order], patches.base_origin, axes)
        case ViewKind.SLICE:
            return _slice(patches, move)
        case ViewKind.BROADCAST:
            return _broadcast(patches, before.shape, move.shape)
        case ViewKind.PAD:
            return patches._replace(origin=patches.origin + move.arguments)
        case ViewKind.RESHAPE:
            return _reshape(patches, before.shape, move.shape)
        case ViewKind.TAKE:
            return _take(patches, move.arguments[0], indices_of(move.arguments[1:]))


def _take(patches: Patches, axis: int, indices: Ints) -> Patches:
    """Consecutive indices make a stretch, which ends where any box does. Each box gives the stretches inside it."""
    start, stop = patches.origin[:, axis], patches.origin[:, axis] + patches.extent[:, axis]
    begins = (np.diff(indices, prepend=indices[0]) != 1) | np.isin(indices, [ZERO, *np.union1d(start, stop)])
    begins[1:] |= indices[:-1] == ZERO
    places = np.flatnonzero(begins)
    lengths, order = np.diff(places, append=len(indices)), np.argsort(indices[places], kind="stable")
    low, high = np.searchsorted(indices[places[order]], (start, stop))
    rows, number = ragged(high - low)
    stretch, kept = order[low[rows] + number], patches.take(rows)
    kept.narrow(axis, indices[places[stretch]] - start[rows], lengths[stretch])
    kept.origin[:, axis] = places[stretch]
    return kept


def _slice(patches: Patches, move: Move) -> Patches:
    start = np.maximum(patches.origin, move.arguments)
    stop = np.minimum(patches.origin + patches.extent, np.add(move.arguments, move.shape))
    rows = np.flatnonzero((stop > start).all(axis=1))
    kept = patches.take(rows)
    for axis in range(len(move.shape)):
        kept.narrow(axis, start[rows, axis] - kept.origin[:, axis], (stop - start)[rows, axis])
    return kept._replace(origin=kept.origin - move.arguments)


def _broadcast(patches: Patches, old: Shape, new: Shape) -> Patches:
    added = len(new) - len(old)
    grown = np.not_equal((0,) * added + old, new)
    origin, extent = (np.pad(array, ((0, 0), (added, 0))) for array in (patches.origin, patches.extent))
    axes = tuple(None if grew else patches.base_axes[axis - added] for axis, grew in enumerate(grown))
    return Patches(origin, np.where(grown, new, extent), patches.base_origin, axes)


def _reshape(patches: Patches, old: Shape, new: Shape) -> Patches:
    """Within each set of axes that is regrouped, a box stays a box only along the innermost axis."""
    groups = _regrouped_axes(old, new)
    for old_axes, new_axes in groups:
        for axis in old_axes[:-1]:
            rows, index = ragged(patches.extent[:, axis])
            patches = patches.take(rows)
            patches.narrow(axis, index, 1)
        start, line = _position(patches, old, old_axes), new[new_axes[-1]]
        stop = start + patches.extent[:, old_axes[-1]]
        rows, index = ragged((stop - 1) // line - start // line + 1)
        line_start = (start[rows] // line + index) * line
        first, end = np.maximum(line_start, start[rows]), np.minimum(line_start + line, stop[rows])
        patches = patches.take(rows)
        patches.narrow(old_axes[-1], first - start[rows], end - first)
    origin = np.zeros((len(patches.origin), len(new)), np.int64)
    extent = np.ones_like(origin)
    axes: list[int | None] = [None] * len(new)
    for old_axes, new_axes in groups:
        coordinates = np.unravel_index(_position(patches, old, old_axes), [new[axis] for axis in new_axes])
        origin[:, new_axes] = np.stack(coordinates, axis=1)
        extent[:, new_axes[-1]] = patches.extent[:, old_axes[-1]]
        axes[new_axes[-1]] = patches.base_axes[old_axes[-1]]
    return Patches(origin, extent, patches.base_origin, tuple(axes))


def _position(patches: Patches, shape: Shape, axes: list[int]) -> Ints:
    """Each box's origin as a row-major index over some axes."""
    return np.asarray(np.ravel_multi_index(tuple(patches.origin[:, axes].T), [shape[axis] for axis in axes]))


def _regrouped_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The smallest sets of old and new axes that hold the same elements. Axes of length 1 are in none."""
    old_left, new_left = ([axis for axis, length in enumerate(shape) if length > 1] for shape in (old, new))
    groups = []
    while old_left:
        old_axes, new_axes = [old_left.pop(0)], [new_left.pop(0)]
        while excess := math.prod(old[axis] for axis in old_axes) - math.prod(new[axis] for axis in new_axes):
            if excess > 0:
                new_axes.append(new_left.pop(0))
            else:
                old_axes.append(old_left.pop(0))
        groups.append((old_axes, new_axes))
    return groups
