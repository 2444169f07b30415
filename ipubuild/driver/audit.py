"""Each layer's own checker, for `build --check` and the tests. They judge results, whether new or reused."""

from collections.abc import Callable

import numpy as np

from ipubuild.driver.pipeline import Build, Candidate
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import moments
from ipubuild.ir.phase import element_mask, validate_phase
from ipubuild.ir.rules import RuleError, require_graph
from ipubuild.planner.convert.transfers import TransferPlan
from ipubuild.support.errors import CheckError, InputError
from ipubuild.target import memory
from ipubuild.verify.check.package import check_overlaps
from ipubuild.verify.check.rows import check_rows


def audit(build: Build, layer: str) -> None:
    """Raise `CheckError` if what `layer` has just produced breaks that layer's contract."""
    if layer == "graph":
        try:
            require_graph(build.graph)
        except RuleError as error:
            raise CheckError(f"graph: {error}") from None
    for candidate in (build.scored if layer == "score" else build.candidates) if layer in _CHECKERS else ():
        try:
            _CHECKERS[layer](build, candidate)
        except (CheckError, InputError) as error:
            raise CheckError(f"{layer}, finalist {candidate.label}: {error}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise CheckError(fault)


def _plan(build: Build, it: Candidate) -> None:
    outline = build.run.load(it.finalist.outline)
    written = {binding.buffer for binding in outline.writes}
    constant = {index for index in written if outline.buffers[index].role.persistent}
    for moment, tasks in enumerate(moments(outline.supersteps)):
        for task in tasks:
            live = all(outline.buffers[index].first <= moment <= outline.buffers[index].last for index in task.buffers)
            _require(live, f"moment {moment} uses a buffer outside its lifetime")
            _require(constant.isdisjoint(task.written), f"moment {moment} writes a weight")
            written.update(task.written)
            _require(written.issuperset(task.buffers), f"moment {moment} reads a buffer that nothing wrote")


def _expand(build: Build, it: Candidate) -> None:
    for calls in (calls for ref in it.expansions for calls in build.run.load(ref)):
        legal = np.all(calls.variant.kernel.legal(calls.variant, *calls.arguments.T))
        _require(legal and calls.variant.kernel.takes(calls.variant), f"{calls.variant.name} cannot take its arguments")


def _transfers(build: Build, it: Candidate) -> None:
    for hop, plan in zip(it.finalist.hops, it.transfers, strict=True):
        _messages_land_apart(build.run.load(hop), build.run.load(plan))


def _messages_land_apart(hop: Hop, plan: TransferPlan) -> None:
    source_tile, source_offset, holder, target_offset, size_bytes = plan.messages
    held_bytes = hop.source.tile_sizes[source_tile] * hop.precision.size_bytes
    _require((source_offset + size_bytes <= held_bytes).all(), "a message reads past its shard")
    _require(((source_offset | target_offset | size_bytes) % 4 == 0).all(), "a message is not whole words")
    apart = (holder[1:] > holder[:-1]) | (target_offset[1:] >= (target_offset + size_bytes)[:-1])
    _require(apart.all(), "two messages write the same bytes")


def _link(build: Build, it: Candidate) -> None:
    buffers = build.run.load(it.linked.demands).buffers
    for program_step in build.run.load(it.linked.program).steps:
        for calls, used, _ in program_step.launches:
            room = np.stack([buffers[index].size_bytes[calls.tile] for index in used], axis=1)
            _require((calls.operands + calls.operand_bytes <= room).all(), f"{calls.variant.name} overruns a buffer")


def _place(build: Build, it: Candidate) -> None:
    demands, address = build.run.load(it.linked.demands), build.run.load(it.placement).address.astype(np.int64)
    sizes, first, last = (
        np.array([getattr(b, name) for b in demands.buffers]) for name in ("size_bytes", "first", "last")
    )
    check_overlaps(address, sizes, first, last)
    for index, buffer in enumerate(demands.buffers):
        start = address[index, buffer.size_bytes > 0]
        lowest = memory.INTERLEAVED_START if buffer.interleaved else memory.DATA_START
        _require(((start >= lowest) & (start % buffer.alignment == 0)).all(), f"buffer {index} is misplaced")
    for one, other, tiles, required in demands.separations:
        masks = [element_mask(address[index, tiles], sizes[index, tiles]) for index in (one, other)]
        _require(not (required and (masks[0] & masks[1]).any()), f"buffers {one} and {other} share an element")


def _phases(build: Build, it: Candidate) -> None:
    for index, phase in enumerate(it.phases):
        validate_phase(build.run.load(phase), f"exchange {index}")


def _schedule(build: Build, it: Candidate) -> None:
    for phase, schedule in zip(it.phases, it.schedules, strict=True):
        start = build.run.load(schedule).start_event
        _require(start.shape == build.run.load(phase).words.shape and (start >= 0).all(), "a transfer has no start")


def _encode(build: Build, it: Candidate) -> None:
    for phase, rows in zip(it.phases, it.rows, strict=True):
        check_rows(build.run.load(phase), build.run.load(rows))


def _score(build: Build, it: Candidate) -> None:
    agree = it.score and it.score.cycles.compute == it.finalist.compute_cycles
    _require(agree, "its kernels do not cost what the search was told")


_CHECKERS: dict[str, Callable[[Build, Candidate], None]] = {
    "plan": _plan,
    "expand": _expand,
    "transfers": _transfers,
    "link": _link,
    "place": _place,
    "phases": _phases,
    "schedule": _schedule,
    "encode": _encode,
    "score": _score,
}
