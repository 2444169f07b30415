"""What the rowwise kernels cost. The formulas count the slots of the slowest worker, pass by pass.

An exponential takes one slot if all its lanes are zero, so rows with many equal maxima take less than is said here.
"""

from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir import row_shares
from ipubuild.ir.kernels import F16, F32, FP8, Variant
from ipubuild.ir.row_shares import PANEL, WORD_BYTES, WORKERS, Shares
from ipubuild.kernels.rowwise import forms
from ipubuild.support.arrays import ceil_div, round_up

HALF_EXP_SLOTS = 19 / 8
SINGLE_EXP_SLOTS = 3
LAUNCH_CYCLES = 13
"""Beyond the slots of its workers."""
COMBINE_SLOTS = 8
"""For six workers to join their statistics, beside the launch."""


class Work(NamedTuple):
    """Slots of the work on one row. Parts of the work add up."""

    fixed: Any = 0
    per_whole: Any = 0
    """For each step without padding."""
    per_step: Any = 0
    """For each step, padding included."""
    tail: Any = 0
    """Once, if the row has padding."""
    combines: int = 0


def has_kernel(variant: Variant) -> bool:
    """A norm takes a sum of up to three different operands and rows, and casts F16 to FP8 or F32 to F16."""
    if not variant.operator:
        return variant.kernel.takes(variant)
    is_norm, casts = variant.operator in ("layer_norm", "rms_norm"), (variant.precision, variant.result)
    if variant.result is not variant.precision and not (is_norm and casts in ((F16, FP8), (F32, F16))):
        return False
    terms = forms.terms(variant.expression)
    return 0 < len(terms) == len(set(terms)) <= (forms.MAX_TERMS if is_norm else 1)


def cycles(variant: Variant, *arguments: Any) -> Any:
    if variant.name == "attention_merge":
        return _merge_cycles(variant, *arguments)
    rows, work, shares, steps = _job(variant, *arguments)
    solo_rounds, padding = ceil_div(rows - shares.shared_rows, WORKERS), steps - shares.steps
    once = work.fixed + work.per_step * padding + work.tail * (padding > 0)
    per_step = work.per_whole + work.per_step

    solo_setup, team_setup = _setup_slots(variant)
    solo_row = once + per_step * shares.steps + 3 + (variant.name != "softmax")
    solo = WORKERS * (solo_setup + solo_rounds * solo_row) + LAUNCH_CYCLES
    stores_once = variant.name in ("row_moments", "row_reduce", "softmax")
    team_row = once + per_step * ceil_div(shares.steps, WORKERS) + COMBINE_SLOTS * work.combines + 2 + 2 * stores_once
    team_row_cycles = WORKERS * team_row + LAUNCH_CYCLES * (work.combines + 1) + 6
    team = WORKERS * team_setup + shares.shared_rows * team_row_cycles
    supervisor = 28 + 8 * (variant.result is FP8)
    return _whole(supervisor + solo * (solo_rounds > 0) + team * (shares.shared_rows > 0))


def floor(variant: Variant, *arguments: Any) -> Any:
    if variant.name == "attention_merge":
        rows, values, first, _ = arguments
        return _whole(rows * ceil_div(values, 2) * _merge_slots_per_pair(variant, first))
    rows, work, shares, _ = _job(variant, *arguments)
    return _whole(rows * shares.steps * (work.per_whole + work.per_step))


def _whole(count: Any) -> Any:
    return np.asarray(count).astype(np.int64)


def _job(variant: Variant, rows: Any, width: Any, *rest: Any) -> tuple[Any, Work, Shares, Any]:
    """The rows, the work on each, how they are shared, and their steps with padding."""
    if variant.name == "softmax":
        padded, _ = rest
        shares = row_shares.of_scores(rows, width)
        empty_panels = round_up(padded, variant.result.panel) // PANEL - shares.steps
        return rows, _attention_softmax(variant, empty_panels), shares, shares.steps
    *parts, stride = rest
    work = _sum_of(Work(fixed=2), *_passes(variant, *parts))
    return rows, work, row_shares.of_rows(variant.precision, rows, width), stride * variant.size_bytes // WORD_BYTES


def _sum_of(*parts: Work) -> Work:
    return Work(*map(sum, zip(*parts, strict=True)))


def _setup_slots(variant: Variant) -> tuple[int, int]:
    """Before the first row: of a worker that has whole rows, its exit included, and of one that shares them."""
    if variant.name != "softmax":
        return 14, 12
    return (17, 19) if variant.result is FP8 else (16, 15)


def _passes(variant: Variant, parts: Any = 1) -> list[Work]:
    is_half, terms = variant.precision is F16, len(variant.expression.inputs)
    if variant.operator == "softmax":
        return [_extreme(is_half), _row_softmax(is_half)]
    if variant.operator in ("max", "min"):
        return [_extreme(is_half), Work(4 - is_half)]
    if variant.name == "row_reduce":
        return [_total(variant, of_squares=False), Work(4 + 4 * (variant.operator == "mean"))]
    is_centred, later_terms = forms.is_centred(variant), 1 if forms.keeps_sum(variant) else terms
    if variant.name == "row_apply":
        joining = Work(16 + 4 * is_half + 4 * (parts - 1) if is_centred else 8 + 2 * (parts - 1))
        return [joining, _normalize(variant, terms)]
    statistics = [_total(variant, of_squares=not is_centred)]
    if is_centred:
        statistics.append(_variance(is_half, later_terms))
    if variant.name == "row_moments":
        return [*statistics, Work(4 if is_centred else 2)]
    return [*statistics, Work(0 if is_centred else 2), _normalize(variant, later_terms)]


def _total(variant: Variant, *, of_squares: bool) -> Work:
    terms, keeps = len(variant.expression.inputs), forms.keeps_sum(variant)
    drain = 1 if of_squares else 3 * (variant.precision is F16)
    return Work(terms + 3 + drain + (terms > 1) + keeps, per_step=terms + keeps, combines=1)


def _variance(is_half: bool, terms: int) -> Work:
    """From the sum on. F16 has one pass over the deviations, and F32 two."""
    if is_half:
        return Work(28 + max(terms + 1, 4), per_whole=terms + 1, tail=terms + 4, combines=1)
    return Work(24 + terms + 1 + max(terms + 1, 3), per_whole=2 * (terms + 1), tail=2 * (terms + 4), combines=2)


def _normalize(variant: Variant, terms: int) -> Work:
    is_half, is_centred, casts = (
        variant.precision is F16,
        forms.is_centred(variant),
        variant.result is not variant.precision,
    )
    two_factors, adding = forms.has_two_factors(variant), terms if terms > 1 else 0
    narrowing = (1 + 3 * is_centred + 3 * two_factors) * is_half
    first_steps = (1 + (is_half and is_centred)) * (1 + adding)
    fixed = 7 + 2 * casts + is_centred + max(terms + 1, narrowing) + 2 * two_factors + first_steps
    return Work(fixed, per_step=3 + is_centred * (1 + two_factors) + casts + adding + (terms > 1))


def _extreme(is_half: bool) -> Work:
    return Work(6 + 2 * is_half, per_whole=1, tail=4, combines=1)


def _row_softmax(is_half: bool) -> Work:
    """From the maximum on. In F32, that element's exponential takes one slot."""
    exponentials = 3 + 2 * HALF_EXP_SLOTS if is_half else 2 + 2 * SINGLE_EXP_SLOTS
    return Work(20 if is_half else 14, per_whole=exponentials - 1, per_step=3, tail=exponentials + 2, combines=1)


def _attention_softmax(variant: Variant, empty_panels: Any) -> Work:
    to_fp8 = variant.result is FP8
    per_word = 3 + 2 * HALF_EXP_SLOTS + to_fp8 / 2
    return Work(37 + 3 * to_fp8 + 4 * empty_panels, per_step=4 * per_word, combines=2)


def _merge_slots_per_pair(variant: Variant, first: Any) -> Any:
    is_last = variant.result is F16
    return np.where(first, 1 if is_last else 2, 4 + is_last)


def _merge_cycles(variant: Variant, rows: Any, values: Any, first: Any, _: Any) -> Any:
    is_last, pairs, words = variant.result is F16, ceil_div(values, 2), ceil_div(values, 4)
    by_pairs = _merge_slots_per_pair(variant, first) * pairs + 6 * ceil_div(values, PANEL)
    first_block = 6 + 8 * (words // 4) + 3 * (words % 4) if is_last else 3 + by_pairs
    later_block = by_pairs + (26 + pairs % 2 if is_last else 20)
    row = 11 + np.where(first, first_block, later_block)
    return _whole(21 + LAUNCH_CYCLES + WORKERS * (10 + ceil_div(rows, WORKERS) * row))
