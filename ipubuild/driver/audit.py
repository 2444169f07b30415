"""Each layer's own checker, for `build --check` and the tests. They judge results, whether new or reused.

A checker is given the run, a step's result, and then the step's arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ipubuild.backend.codegen.addressing import address_phases
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.packing import concatenate
from ipubuild.backend.place.placement import place
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.driver.outcome import Outcome
from ipubuild.engine.action import Call
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.engine.step import Step
from ipubuild.ir.buffers import Role
from ipubuild.ir.calls import Calls
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.package.container import unpack
from ipubuild.ir.phase import Phase, element_mask, validate_phase
from ipubuild.ir.placement import Placement, PlacementFailure
from ipubuild.ir.program import PlacementConstraints
from ipubuild.ir.program_plan import moments
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.rules import RuleError, require_graph
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.ir.transfers import TransferPlan
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.planner.lower.expand import expand
from ipubuild.planner.lower.link import Linked, link
from ipubuild.planner.search.programs import Shortlist, search
from ipubuild.support.errors import CheckError, InputError
from ipubuild.target import memory
from ipubuild.verify.check.memory import check_overlaps
from ipubuild.verify.check.rows import check_rows


def audit_step(run: Run, call: Call, result: Ref[Any]) -> None:
    """Raise `CheckError` if a step's result breaks its layer's contract."""
    if checker := _graph if call.step.layer == "graph" else CHECKERS.get(call.step):
        arguments, _ = call.gather(run.load)
        try:
            checker(run, run.load(result), *arguments.values())
        except (CheckError, InputError, RuleError) as error:
            raise CheckError(f"{call.step.layer}, {call.label}: {error}") from None


def audit_scores(outcome: Outcome) -> None:
    """The checker of `score`, which sets it against what earlier layers said."""
    for number, standing in enumerate(outcome.finalists):
        if standing.score:
            place = f"score, finalist {number}"
            agree = standing.score.compute == standing.compute_cycles
            _require(agree, f"{place}: its kernels do not cost what the search was told")
            _require((standing.bound or 0) <= standing.score.total, f"{place}: it takes less than its lower bound")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise CheckError(fault)


def _graph(run: Run, model: ModelRefs, *_: object) -> None:
    require_graph(run.load(model.graph))


def _plan(run: Run, shortlist: Shortlist, *_: object) -> None:
    for program_plan in (run.load(finalist.program_plan) for finalist in shortlist.finalists):
        buffers, written = program_plan.buffers, {binding.buffer for binding in program_plan.writes}
        constant = {index for index in written if buffers[index].role is Role.WEIGHT}
        for moment, tasks in enumerate(moments(program_plan.supersteps)):
            for task in tasks:
                live = all(buffers[index].first <= moment <= buffers[index].last for index in task.buffers)
                _require(live, f"moment {moment} uses a buffer outside its lifetime")
                _require(constant.isdisjoint(task.written), f"moment {moment} writes a weight")
                written.update(task.written)
                _require(written.issuperset(task.buffers), f"moment {moment} reads a buffer that nothing wrote")


def _expand(run: Run, batches: tuple[Calls, ...], *_: object) -> None:
    for calls in batches:
        legal = np.all(calls.variant.kernel.legal(calls.variant, *calls.arguments.T))
        _require(legal and calls.variant.kernel.takes(calls.variant), f"{calls.variant.name} cannot take its arguments")


def _transfers(run: Run, plan: TransferPlan, reshard: Reshard) -> None:
    source_tile, source_offset, holder, target_offset, size_bytes = plan.messages
    held_bytes = reshard.source.tile_sizes[source_tile] * reshard.precision.size_bytes
    _require((source_offset + size_bytes <= held_bytes).all(), "a message reads past its shard")
    _require(((source_offset | target_offset | size_bytes) % 4 == 0).all(), "a message is not whole words")
    apart = (holder[1:] > holder[:-1]) | (target_offset[1:] >= (target_offset + size_bytes)[:-1])
    _require(apart.all(), "two messages write the same bytes")


def _link(run: Run, linked: Linked, *_: object) -> None:
    buffers = run.load(linked.constraints).buffers
    for program_step in run.load(linked.program).steps:
        for calls, used in ((launch.calls, launch.buffers) for launch in program_step.launches):
            room = np.stack([buffers[index].size_bytes[calls.tile] for index in used], axis=1)
            _require((calls.operands + calls.operand_bytes <= room).all(), f"{calls.variant.name} overruns a buffer")


def _place(
    run: Run, placement: Ref[Placement] | PlacementFailure, constraints: PlacementConstraints, *_: object
) -> None:
    if not isinstance(placement, Ref):
        return
    address = run.load(placement).address.astype(np.int64)
    sizes, first, last = (
        np.array([getattr(buffer, name) for buffer in constraints.buffers]) for name in ("size_bytes", "first", "last")
    )
    check_overlaps(address, sizes, first, last)
    for index, buffer in enumerate(constraints.buffers):
        start = address[index, buffer.size_bytes > 0]
        lowest = memory.INTERLEAVED_START if buffer.interleaved else memory.DATA_START
        _require(((start >= lowest) & (start % buffer.alignment == 0)).all(), f"buffer {index} is misplaced")
    for one, other, tiles, required in constraints.separations:
        masks = [element_mask(address[index, tiles], sizes[index, tiles]) for index in (one, other)]
        _require(not (required and (masks[0] & masks[1]).any()), f"buffers {one} and {other} share an element")


def _phases(run: Run, phases: tuple[Ref[Phase], ...], *_: object) -> None:
    for index, phase in enumerate(phases):
        validate_phase(run.load(phase), f"exchange {index}")


def _schedule(run: Run, found: Schedule, problem: Problem, *_: object) -> None:
    start = found.start_event
    _require(start.shape == problem.items.shape and (start >= 0).all(), "a transfer has no start")


def _encode(run: Run, rows: ExchangeRows, phase: Phase, found: Schedule) -> None:
    check_rows(phase, rows)
    _require(found.horizon <= rows.horizon, "the schedule's horizon, which serves as a lower bound, is too long")


def _package(run: Run, assembled: tuple[Ref[bytes], str], *_: object) -> None:
    file, _digest = assembled
    unpack(run.load(file), "the file")


CHECKERS: dict[Step[..., Any], Callable[..., None]] = {
    search: _plan,
    expand: _expand,
    plan_transfers: _transfers,
    link: _link,
    place: _place,
    address_phases: _phases,
    schedule: _schedule,
    encode: _encode,
    concatenate: _package,
}
