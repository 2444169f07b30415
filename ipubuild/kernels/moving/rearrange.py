"""`rearrange` and `insert`, which run the jobs that jobs.py makes of their table.

A call's table starts with a word that says whether to clear the result. Each launch then has the mask of the bits
that it writes, the bytes of its jobs, and the jobs. A mask of zero ends the table.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.abi import SCRATCH, WORKERS, words_by_call
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import M, a0, a1, a2, a3, a4, a5, a6, a7, lr, m0, mvertex_base, mzero
from ipubuild.kernels.moving.fill import fill_words, fill_worker, supervise_fill
from ipubuild.kernels.moving.jobs import KINDS, RESULT, SOURCE, WHOLE, Jobs, jobs_of
from ipubuild.kernels.workers import LOCAL_SYNC
from ipubuild.support.arrays import Ints, boundaries

_TABLE, _TAIL_MASK, _FILL = range(2, 5)
"""Words of the descriptor, after the operands."""
_JOBS_END, _MASK = range(2, 4)
"""Words of the scratch, after the operands."""
_INNER, _MIDDLE, _OUTER = range(4, 7)
"""A job's counts, less one, as halfwords after its two offsets."""
_LANE_STEP, _INNER_STEPS, _MIDDLE_SKIPS, _OUTER_SKIPS, _JOB_WORDS = 4, 5, 7, 9, 11
"""A job's other words. Steps count accesses, skips count bytes, and both come for the result and for the source."""

job, outer_left, middle_left, inner_left, lane_step = M[:5]
result, source, result_step, source_step, result_skip, source_skip, spare = M[5:12]


def descriptor(variant: Variant, n: Any, *_: Any) -> Ints:
    """Only `rearrange` has words of its own, for clearing the result. That may end within a word."""
    if variant.name == "insert":
        return np.empty((np.size(n), 0), np.int64)
    words, tail_bytes = divmod(n * variant.size_bytes, 4)
    return words_by_call((1 << 8 * tail_bytes) - 1, *fill_words(4 * words))


def tables(calls: Calls) -> list[Ints]:
    assert calls.table is not None
    size_bytes, (n, _, first_row, end_row) = calls.variant.size_bytes, calls.arguments.T.astype(np.int64)
    jobs = jobs_of(size_bytes, calls.table, first_row, end_row)
    words = _job_words(jobs, size_bytes)
    starts = boundaries(np.bincount(jobs.launch, minlength=len(jobs.elements) * KINDS))

    @functools.cache
    def table(case: int, clears: bool) -> Ints:
        parts: list[Any] = [[clears]]
        for kind in range(KINDS):
            own = words[starts[case * KINDS + kind] : starts[case * KINDS + kind + 1]].ravel()
            if len(own):
                mask = -1 if kind == WHOLE else (1 << 8 * size_bytes) - 1 << 8 * size_bytes * (kind - 1)
                parts += [[mask, 4 * len(own)], own]
        return np.concatenate([*parts, [0]])

    return list(map(table, jobs.case_of_call, jobs.elements[jobs.case_of_call] < n))


def _job_words(jobs: Jobs, size_bytes: int) -> Ints:
    lanes, (_, offset, counts, strides) = 4 // size_bytes, jobs.boxes
    inner, middle, outer = (counts - 1).T
    steps = strides[:, 0] // (lanes, 1)
    steps[:, SOURCE] -= (jobs.kind == WHOLE) * (lanes - 1) * jobs.lane_stride
    skips = (strides[:, 1:] - counts[:, :-1, None] * strides[:, :-1]) * size_bytes
    offset = offset * size_bytes
    offset[:, RESULT] &= ~3
    return np.column_stack((offset, inner | middle << 16, outer, jobs.lane_stride, steps, skips.reshape(-1, 4)))


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    asm = Assembler()
    if variant.name == "rearrange":
        _clear(asm)
    _supervise(asm, has_lanes=variant.size_bytes < 4)
    _worker(asm, "words", {1: _gather_quarters, 2: _gather_halves, 4: _copy_words}[variant.size_bytes])
    if variant.size_bytes < 4:
        asm.label("set_mask")
        asm.setzi(spare, asm.external(SCRATCH))
        asm.ld32(a7, spare, _MASK)
        _worker(asm, "lanes", lambda asm: _replace_lanes(asm, f"ldb{8 * variant.size_bytes}step"))
    if variant.name == "rearrange":
        fill_worker(asm, _FILL)
    return asm.code()


def _clear(asm: Assembler) -> None:
    last, _, address, _, clears, tail_mask, tail = M[1:8]
    asm.ld32(clears, m0, _TABLE)
    asm.ld32(tail_mask, m0, _TAIL_MASK)
    asm.ld32(clears, clears, 0)
    asm.brz(clears, "cleared")
    supervise_fill(asm, _FILL)
    asm.brz(tail_mask, "cleared")
    asm.ld32(tail, address, last, 1)
    asm.andc(tail, tail, tail_mask)
    asm.st32(tail, address, last, 1)
    asm.label("cleared")


def _supervise(asm: Assembler, has_lanes: bool) -> None:
    """The n-th worker to start finds the n-th job at `$mvertex_base`, and all else in the scratch."""
    launch, scratch, entry, mask, jobs_end, first_job, lanes_entry, result, source = M[1:10]
    asm.ld32(launch, m0, _TABLE)
    asm.ld32(result, m0, RESULT)
    asm.ld32(source, m0, SOURCE)
    asm.setzi(scratch, asm.external(SCRATCH))
    asm.setzi(lanes_entry, "set_mask" if has_lanes else "words")
    asm.add(launch, launch, 4)
    asm.st32(result, scratch, RESULT)
    asm.st32(source, scratch, SOURCE)

    asm.label("launch")
    kept_bits = result
    asm.ld32(mask, launch, 0)
    asm.ld32(jobs_end, launch, 1)
    asm.add(first_job, launch, 8)
    asm.setzi(entry, "words")
    asm.brz(mask, "done")
    asm.xnor(kept_bits, mask, mzero)
    asm.add(launch, first_job, jobs_end)
    asm.st32(mask, scratch, _MASK)
    asm.movz(entry, kept_bits, lanes_entry)
    asm.st32(launch, scratch, _JOBS_END)
    asm.runall(entry, first_job, _JOB_WORDS)
    asm.sync(LOCAL_SYNC)
    asm.bri("launch")
    asm.label("done")
    asm.br(lr)


def _worker(asm: Assembler, name: str, line: Callable[[Assembler], None]) -> None:
    """`line` emits the inner loop, and moves the source on to the next line."""
    next_job, has_job, outer, middle = (asm.new_label(stem) for stem in ("next_job", "has_job", "outer", "middle"))
    asm.label(name)
    asm.mov(job, mvertex_base)
    asm.bri(next_job)

    asm.label(has_job)
    for side, (pointer, steps, skip) in enumerate(
        ((result, result_step, result_skip), (source, source_step, source_skip))
    ):
        asm.ld32(pointer, spare, side)
        asm.ld32(steps, job, side)
        asm.add(pointer, pointer, steps)
        asm.ld32(steps, job, _INNER_STEPS + side)
        asm.ld32(skip, job, _MIDDLE_SKIPS + side)
    asm.ld32(lane_step, job, _LANE_STEP)
    asm.ldz16(inner_left, job, _INNER)
    asm.ldz16(outer_left, job, _OUTER)
    asm.label(outer)
    asm.ldz16(middle_left, job, _MIDDLE)
    asm.label(middle)
    line(asm)
    asm.add(result, result, result_skip)
    asm.brnzdec(middle_left, middle)
    for side, pointer in enumerate((result, source)):
        asm.ld32(spare, job, _OUTER_SKIPS + side)
        asm.add(pointer, pointer, spare)
    asm.brnzdec(outer_left, outer)
    asm.add(job, job, 4 * _JOB_WORDS * WORKERS)

    asm.label(next_job)
    asm.setzi(spare, asm.external(SCRATCH))
    asm.ld32(outer_left, spare, _JOBS_END)
    asm.cmpult(outer_left, job, outer_left)
    asm.brnz(outer_left, has_job)
    asm.exitz(mzero)


def _copy_words(asm: Assembler) -> None:
    asm.ld32step(a0, source, source_step)
    with asm.rpt(inner_left):
        asm.st32step(a0, result, result_step)
        asm.ld32step(a0, source, source_step)
    asm.st32step(a0, result, result_step)
    asm.add(source, source, source_skip)


def _gather_halves(asm: Assembler) -> None:
    asm.ldb16step(a0, source, lane_step)
    asm.ldb16step(a1, source, source_step)
    with asm.rpt(inner_left):
        asm.ldb16step(a0, source, lane_step) | asm.sort4x16lo(a2, a0, a1)
        asm.ldb16step(a1, source, source_step)
        asm.st32step(a2, result, result_step)
    asm.add(source, source, source_skip) | asm.sort4x16lo(a2, a0, a1)
    asm.st32step(a2, result, result_step)


def _gather_quarters(asm: Assembler) -> None:
    asm.ldb8step(a0, source, lane_step)
    asm.ldb8step(a1, source, lane_step)
    asm.ldb8step(a2, source, lane_step) | asm.shuf8x8lo(a4, a0, a1)
    asm.ldb8step(a3, source, source_step)
    with asm.rpt(inner_left):
        asm.ldb8step(a0, source, lane_step) | asm.shuf8x8lo(a5, a2, a3)
        asm.ldb8step(a1, source, lane_step) | asm.sort4x16lo(a6, a4, a5)
        asm.ldb8step(a2, source, lane_step) | asm.shuf8x8lo(a4, a0, a1)
        asm.ldb8step(a3, source, source_step)
        asm.st32step(a6, result, result_step)
    asm.add(source, source, source_skip) | asm.shuf8x8lo(a5, a2, a3)
    asm.sort4x16lo(a6, a4, a5)
    asm.st32step(a6, result, result_step)


def _replace_lanes(asm: Assembler, load: str) -> None:
    """The load spreads an element over all lanes, and `$a7` is the mask of one."""
    asm.emit(load, a0, source, source_step)
    with asm.rpt(inner_left):
        asm.ld32(a1, result, 0) | asm.and_(a2, a0, a7)
        asm.emit(load, a0, source, source_step) | asm.andc(a1, a1, a7)
        asm.or_(a1, a1, a2)
        asm.st32step(a1, result, result_step)
    asm.ld32(a1, result, 0) | asm.and_(a2, a0, a7)
    asm.add(source, source, source_skip) | asm.andc(a1, a1, a7)
    asm.or_(a1, a1, a2)
    asm.st32step(a1, result, result_step)
