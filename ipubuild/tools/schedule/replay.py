"""Replay a phase: schedule, encode and check it, with a clock on each."""

import math
import resource
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.bounds import endpoint_bound, lower_bound
from ipubuild.backend.schedule.claims import Claims, claim_ports
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.support.errors import CheckError
from ipubuild.tools.schedule.results import Figures
from ipubuild.tools.schedule.synthetic import scattered_phase
from ipubuild.verify.check.rows import check_rows

Scheduler = Callable[[Problem], Schedule]


class RefusedRowsError(CheckError):
    def __init__(self, message: str, schedule: Schedule) -> None:
        super().__init__(message)
        self.schedule = schedule


class Replay(NamedTuple):
    claims: Claims
    schedule: Schedule
    rows: ExchangeRows
    figures: Figures


class _Times(NamedTuple):
    codegen_ms: float
    codegen_user_ms: float
    validation_ms: float


def warm_up(scheduler: Scheduler) -> None:
    """Load the compiled loops, so that no clock counts that. Faults are left for `replay` to report."""
    phase = scattered_phase(64, tile_count=8)
    with suppress(CheckError):
        # Forwarding what was received brings in the loops for order too.
        _run(replace(phase, source_address=phase.destination_address), scheduler)


def replay(phase: Phase, scheduler: Scheduler, warmup: int = 0, iterations: int = 1) -> Replay:
    """Raises `CheckError` if any run, timed or not, breaks a rule or differs from the first."""
    problem, schedule, rows, first_times = _run(phase, scheduler)
    times = [first_times]
    for number in range(2, warmup + iterations + 1):
        _, _, again, run_times = _run(phase, scheduler)
        if not (np.array_equal(again.words, rows.words) and np.array_equal(again.first, rows.first)):
            raise CheckError(f"run {number} gave other rows than run 1; the scheduler is not deterministic")
        times.append(run_times)

    claims = claim_ports(problem)
    codegen_ms, user_ms, validation_ms = map(sorted, zip(*times[warmup:], strict=True))
    bound = endpoint_bound(claims)
    figures: Figures = {
        "transfers": len(phase.words),
        "destinations": len(phase.destination_tile),
        "initialHorizonCycles": schedule.initial_horizon,
        "horizonCycles": rows.horizon,
        "endpointLowerBoundCycles": bound,
        "lowerBoundGapCycles": rows.horizon - bound,
        "neighborhoodImprovements": schedule.improvements,
        "rowWords": len(rows.words),
        "maximumRowWords": int(np.diff(rows.first).max()),
        "scheduleCodegenMinMs": codegen_ms[0],
        "scheduleCodegenMedianMs": statistics.median(codegen_ms),
        "scheduleCodegenP95Ms": codegen_ms[math.ceil(0.95 * iterations) - 1],
        "scheduleCodegenMaxMs": codegen_ms[-1],
        "validationMedianMs": statistics.median(validation_ms),
        "scheduleCodegenMinUserMs": user_ms[0],
        "provenLowerBoundCycles": lower_bound(claims),
    }
    return Replay(claims, schedule, rows, figures)


def _run(phase: Phase, scheduler: Scheduler) -> tuple[Problem, Schedule, ExchangeRows, _Times]:
    began, user_began = time.perf_counter(), _user_seconds()
    problem = build_problem(phase)
    schedule = scheduler(problem)
    try:
        rows = encode(phase, schedule)
        encoded, user_seconds = time.perf_counter(), _user_seconds() - user_began
        check_rows(phase, rows)
    except CheckError as error:
        raise RefusedRowsError(str(error), schedule) from None
    times = _Times(1e3 * (encoded - began), 1e3 * user_seconds, 1e3 * (time.perf_counter() - encoded))
    if schedule.horizon != rows.horizon:
        raise CheckError(f"the scheduler claims a horizon of {schedule.horizon}, but rows take {rows.horizon}")
    return problem, schedule, rows, times


def _user_seconds() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime
