"""The winning finalist becomes one self-contained file, from sections that are encoded apart."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ipubuild.backend.ports import Ports
from ipubuild.engine.encoding import Ref, digest, refer
from ipubuild.engine.step import step
from ipubuild.ir.data import Data
from ipubuild.ir.graph import Graph, Numbering
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.model import Source
from ipubuild.ir.package.container import Section, join
from ipubuild.ir.package.contents import (
    Batch,
    BufferTable,
    CodeStep,
    Decision,
    Host,
    Notes,
    OperatorNote,
    Owner,
    TaskNote,
    Weights,
    without_owners,
)
from ipubuild.ir.package.metrics import metrics_from
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import Launch, Program
from ipubuild.ir.program_plan import Part, ProgramPlan, Task, moments
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.score import CycleTable
from ipubuild.planner.notation import spell_decisions
from ipubuild.planner.ops.families import Plan
from ipubuild.support.arrays import Array, Ints


class Described(NamedTuple):
    fields: dict[str, Ref[Any]]
    """Those of `Contents` that follow from the plan and the placement."""
    memory: Ref[tuple[BufferTable, tuple[CodeStep, ...]]]
    """For `check`."""


@step(layer="package")
def find_row_start(placement: Placement) -> Ints:
    """By tile. It is a step of its own, so that exchanges can be checked before the rest is described."""
    return placement.row_start


@step(layer="package")
def describe(
    graph: Graph,
    numbering: Numbering,
    plans: dict[int, Plan],
    program_plan: ProgramPlan,
    program: Program,
    placement: Placement,
) -> Described:
    """The parts of a package that no schedule and no price changes."""
    address, program_plan, program = placement.address, program_plan.in_model(numbering), program.in_model(numbering)
    plans = {numbering.nodes[node]: plan for node, plan in plans.items()}
    ports, buffers = Ports(graph, program, address), _buffer_table(program_plan, address)
    calls = tuple(
        CodeStep(tuple(_batch(launch, program, address) for launch in launches), bool(sends), loop_context)
        for launches, sends, loop_context in program.steps
    )
    fields = {
        "notes": Notes(tuple(_operator_notes(plans, program_plan)), tuple(_task_notes(program_plan))),
        "probes": ports.probes(program_plan),
        "buffers": buffers,
        "host": ports.host(program_plan),
        "calls": calls,
        "owners": tuple(
            tuple(Owner(send.node, len(send.plan.paired)) for send in sends) for _, sends, _ in program.steps if sends
        ),
        "row_start": find_row_start(placement),
    }
    return Described({name: refer(value) for name, value in fields.items()}, refer(without_owners(buffers, calls)))


@step(layer="package")
def encode_section(value: Any) -> Section:
    return Section.of(value)


@step(layer="package")
def concatenate(
    sections: tuple[tuple[str, Section], ...], seed: int, data: tuple[tuple[int, Data], ...], source: Source | None
) -> tuple[Ref[bytes], str]:
    """The file and its digest. Trained values are encoded here, so that the store need not keep them a third time."""
    file = join(dict(sections, weights=Section.of(Weights(seed, dict(data))), source=Section.of(source)))
    return refer(file), digest(file)


@step(layer="package")
def measure(
    host: Host,
    buffers: BufferTable,
    cycles: CycleTable,
    phases: tuple[Phase, ...],
    rows: tuple[ExchangeRows, ...],
    code: MachineCode,
) -> dict[str, Any]:
    return metrics_from(host, buffers, cycles, phases, rows, code)


def _batch(launch: Launch, program: Program, address: Ints) -> Batch:
    calls, buffers, node, activity = launch
    operands = calls.operands + address[list(buffers)][:, calls.tile].T
    strides = np.stack([program.stride_bytes(buffer)[calls.tile] for buffer in buffers], axis=1).astype(np.int32)
    return Batch(node, dataclasses.replace(calls, operands=operands), strides if strides.any() else None, activity)


def _buffer_table(program_plan: ProgramPlan, address: Ints) -> BufferTable:
    def column(name: str, dtype: type = np.int32) -> Array:
        return np.array([getattr(buffer, name) for buffer in program_plan.buffers], dtype)

    labels, roles = (
        tuple(buffer.label for buffer in program_plan.buffers),
        tuple(str(buffer.role) for buffer in program_plan.buffers),
    )
    lifetimes = column("first"), column("last")
    return BufferTable(
        column("node"), labels, roles, column("interleaved", bool), *lifetimes, address, column("size_bytes")
    )


def _operator_notes(plans: dict[int, Plan], program_plan: ProgramPlan) -> Iterator[OperatorNote]:
    for node, result in sorted(program_plan.results.items()):
        strategies = {
            operand: strategy for (user, operand), strategy in program_plan.strategies.items() if user == node
        }
        spelt = spell_decisions(plans[node], strategies) if node in plans else {}
        decisions = tuple(Decision(*decision) for decision in spelt.items())
        yield OperatorNote(node, decisions, f"{result.layout} {result.view}".strip(), result.buffer, str(result.reuse))


def _task_notes(program_plan: ProgramPlan) -> Iterator[TaskNote]:
    moment = 0
    for index, superstep in enumerate(program_plan.supersteps):
        for tasks in moments((superstep,)):
            yield from (TaskNote(index, moment, task.node, _what(task), task.buffers) for task in tasks)
            moment += 1


def _what(task: Task) -> str:
    if not isinstance(task.subject, Reshard):
        return task.subject.variant.label
    sending = "send" + " partials" * bool(task.subject.partials) + " paired" * task.subject.paired
    return {Part.BEFORE: "copy and fill", Part.SEND: sending, Part.AFTER: "reorder"}[task.part]
