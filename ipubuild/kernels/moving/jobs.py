"""From the table of a `rearrange` or an `insert` to jobs: nests of three loops, each of which one worker runs.

A tile stores whole words only, and two workers must never write the same one. So a job either gathers whole words
of the result, or replaces one lane of each of its words. Each of those kinds is a launch of its own.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.kernels.abi import WORKERS
from ipubuild.support.arrays import Bools, Ints, ceil_div, ragged, totals

RESULT, SOURCE = range(2)
"""The sides of offsets and strides."""
LOOPS = 3
WHOLE = 0
"""The kind of job that writes whole words. One that replaces lane i is of kind i + 1."""
KINDS = 5

_MERGES = 2
_JOB_SLOTS = 18
_OUTER_SLOTS = 6


class Boxes(NamedTuple):
    """Box `b` copies the elements at `offset[b] + sum(i[d] * strides[b, d])`, for all `i[d]` below `counts[b, d]`."""

    case: Ints
    """Which of the distinct stretches of the table it comes from."""
    offset: Ints
    counts: Ints
    strides: Ints

    def take(self, index: Ints | Bools) -> "Boxes":
        return Boxes(*(column[index] for column in self))

    def with_dimensions(self, order: Ints) -> "Boxes":
        box = np.arange(len(order))[:, None]
        return self._replace(counts=self.counts[box, order], strides=self.strides[box, order])

    def with_first(self, counts: Ints, strides: Ints) -> "Boxes":
        """With one more dimension."""
        all_strides = np.concatenate((strides[:, None], self.strides), axis=1)
        return self._replace(counts=np.column_stack((counts, self.counts)), strides=all_strides)

    def dealt(self, dimension: Ints | int, parts: Ints) -> tuple["Boxes", Ints]:
        """Each box's steps along a dimension are dealt in turn to some parts. Also gives each part's box."""
        parent, part = ragged(parts)
        boxes, ways = self.take(parent), parts[parent]
        along = np.arange(len(parent)), np.broadcast_to(dimension, parts.shape)[parent]
        boxes.offset[:] += part[:, None] * boxes.strides[along]
        boxes.counts[along] = ceil_div(boxes.counts[along] - part, ways)
        boxes.strides[along] *= ways[:, None]
        return boxes, parent


class Jobs(NamedTuple):
    """By case and kind. The workers are dealt the jobs of one launch in turn."""

    boxes: Boxes
    """The innermost loop comes first. Each step writes one word, or one lane."""
    kind: Ints
    lane_stride: Ints
    """How far apart the elements of a whole word lie in the source."""
    slots: Ints
    case_of_call: Ints
    elements: Ints
    """By case: how many the table gives."""

    @property
    def launch(self) -> Ints:
        return self.boxes.case * KINDS + self.kind


def jobs_of(size_bytes: int, table: Ints, first_row: Ints, end_row: Ints) -> Jobs:
    lanes = 4 // size_bytes
    call, case_of_call = np.unique(_first_alike(table, first_row, end_row), return_inverse=True)
    case, index = ragged((end_row - first_row)[call])
    rows = table[first_row[call][case] + index].astype(np.int64)
    dimensions = rows[:, 2:].reshape(len(rows), (table.shape[1] - 2) // 3, 3)
    boxes = Boxes(case, rows[:, :2], dimensions[..., 0], dimensions[..., 1:])
    elements = totals(case, boxes.counts.prod(axis=1), len(call))
    for _ in range(_MERGES):
        boxes = _merged(boxes)
    boxes, kind, lane_stride = _by_words(_coalesced(boxes), lanes)
    boxes, looped = _in_loops(boxes)
    boxes, shared = _shared(boxes, kind[looped], lanes)
    kind, lane_stride = kind[looped[shared]], lane_stride[looped[shared]]
    return Jobs(boxes, kind, lane_stride, _slots(boxes.counts, kind, lanes), case_of_call, elements)


def place_in_launch(launch: Ints) -> Ints:
    """For jobs that are in order of launch."""
    return ragged(np.bincount(launch))[1]


def word_slots(lanes: int) -> int:
    """A whole word takes a load for each element, and a store."""
    return lanes + 1


def _first_alike(table: Ints, first_row: Ints, end_row: Ints) -> Ints:
    """For each call, the first one whose rows are the same. Most tiles do just what many others do."""
    firsts: dict[bytes, int] = {}
    stretches = zip(first_row.tolist(), end_row.tolist(), strict=True)
    alike = [firsts.setdefault(table[first:end].tobytes(), call) for call, (first, end) in enumerate(stretches)]
    return np.array(alike, np.int64)


def _slots(counts: Ints, kind: Ints, lanes: int) -> Ints:
    inner, middle, outer = counts.T
    line = np.where(kind == WHOLE, word_slots(lanes) * inner + 4 + (lanes == 4), 4 * inner + 4)
    return np.asarray(_JOB_SLOTS + outer * (_OUTER_SLOTS + middle * line))


def _merged(boxes: Boxes) -> Boxes:
    """Boxes of one shape that lie at constant steps become one. Each tile that sends a part makes such a box."""
    shape = np.column_stack((boxes.counts, *np.moveaxis(boxes.strides * (boxes.counts > 1)[..., None], 2, 0)))
    # Only the order rests on this hash.
    order = np.lexsort((boxes.offset[:, RESULT], shape @ 1021 ** np.arange(shape.shape[1]), boxes.case))
    boxes, shape = boxes.take(order), shape[order]
    differs = np.diff(boxes.case, prepend=-1) != 0
    differs[1:] |= (shape[1:] != shape[:-1]).any(axis=1)
    first = _progression_starts(differs, boxes.offset)
    counts = np.diff(first, append=len(order))
    return boxes.take(first).with_first(counts, boxes.offset[first + (counts > 1)] - boxes.offset[first])


def _progression_starts(must_start: Bools, offset: Ints) -> Ints:
    turns = np.diff(offset, 2, axis=0, prepend=np.zeros((2, 2), np.int64)).any(axis=1)
    # The second box of a progression sets its steps, so of consecutive turns only every other one starts one.
    index = np.arange(len(offset))
    anchor = np.maximum.accumulate(np.where(must_start, index, np.where(turns, -1, index - 1)))
    return np.flatnonzero(must_start | (turns & ((index - anchor) % 2 == 0)))


def _coalesced(boxes: Boxes) -> Boxes:
    """Dimensions that continue each other become one. The first is then a run in the result, if only of one."""
    order = np.argsort(np.where(boxes.counts > 1, boxes.strides[..., RESULT], np.iinfo(np.int64).max), axis=1)
    boxes = boxes.with_dimensions(order[:, : (boxes.counts > 1).sum(axis=1).max(initial=1)])
    _, _, counts, strides = boxes
    for outer in range(counts.shape[1] - 1, 0, -1):
        continues = (strides[:, outer] == strides[:, outer - 1] * counts[:, outer - 1, None]).all(axis=1)
        counts[continues, outer - 1] *= counts[continues, outer]
        counts[continues, outer] = 1
    run = np.where(strides[:, 0, RESULT] == 1, counts[:, 0], 1)
    counts[:, 0] //= run
    return boxes.with_first(run, np.column_stack((np.ones_like(run), strides[:, 0, SOURCE])))


def _by_words(boxes: Boxes, lanes: int) -> tuple[Boxes, Ints, Ints]:
    """Cut each run into whole words and the lanes at its ends. Also gives their kinds and lane strides."""
    for dimension in range(1, boxes.counts.shape[1]):
        shifts_lanes = boxes.strides[:, dimension, RESULT] % lanes != 0
        parts = np.where(shifts_lanes, np.minimum(boxes.counts[:, dimension], lanes), 1)
        if (parts > 1).any():
            boxes, _ = boxes.dealt(dimension, parts)
    run = boxes.counts[:, 0]
    head = np.minimum(-boxes.offset[:, RESULT] % lanes, run)
    words = (run - head) // lanes
    parent, piece = ragged(run - words * lanes + (words > 0))
    boxes, head, words = boxes.take(parent), head[parent], words[parent]
    is_whole = (piece == head) & (words > 0)
    skipped = piece + ((piece > head) & (words > 0)) * (words * lanes - 1)
    boxes.offset[:] += skipped[:, None] * boxes.strides[:, 0]
    lane_stride = boxes.strides[:, 0, SOURCE].copy()
    boxes.counts[:, 0] = np.where(is_whole, words, 1)
    boxes.strides[:, 0] *= lanes
    return boxes, np.where(is_whole, WHOLE, 1 + boxes.offset[:, RESULT] % lanes), lane_stride


def _in_loops(boxes: Boxes) -> tuple[Boxes, Ints]:
    """The longest dimensions become the loops, and any others are written out. Also gives each job's box."""
    while boxes.counts.shape[1] < LOOPS:
        boxes = boxes.with_first(np.ones_like(boxes.case), np.zeros_like(boxes.offset))
    boxes, origin = boxes.with_dimensions(np.argsort(-boxes.counts, axis=1, kind="stable")), np.arange(len(boxes.case))
    for dimension in range(LOOPS, boxes.counts.shape[1]):
        boxes, parent = boxes.dealt(dimension, boxes.counts[:, dimension])
        origin = origin[parent]
    return boxes._replace(counts=boxes.counts[:, :LOOPS], strides=boxes.strides[:, :LOOPS]), origin


def _shared(boxes: Boxes, kind: Ints, lanes: int) -> tuple[Boxes, Ints]:
    """Order the jobs, and cut those in six that would keep one worker long after the others. Also gives origins."""
    launch, slots = boxes.case * KINDS + kind, _slots(boxes.counts, kind, lanes)
    order = np.lexsort((-slots, launch))
    boxes, kind, launch, slots = boxes.take(order), kind[order], launch[order], slots[order]
    in_last_turn = place_in_launch(launch) >= np.bincount(launch)[launch] // WORKERS * WORKERS
    is_large = slots * (WORKERS - 1) > np.bincount(launch, slots)[launch]
    sixths = [
        np.where(np.arange(LOOPS) == loop, ceil_div(boxes.counts, WORKERS), boxes.counts) for loop in range(LOOPS)
    ]
    part_slots = np.stack([_slots(counts, kind, lanes) for counts in sixths], axis=1)
    loop = part_slots.argmin(axis=1)
    is_cut = (in_last_turn | is_large) & (slots > 2 * part_slots.min(axis=1))
    boxes, parent = boxes.dealt(
        loop, np.where(is_cut, np.minimum(boxes.counts[np.arange(len(loop)), loop], WORKERS), 1)
    )
    return boxes, order[parent]
