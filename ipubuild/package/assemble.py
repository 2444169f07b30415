"""The winning finalist becomes one self-contained file."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ipubuild.arrays import Array, Ints
from ipubuild.convert.hop import Hop
from ipubuild.engine.encoding import Ref, digest, refer
from ipubuild.engine.step import step
from ipubuild.exchange.phase import Phase
from ipubuild.exchange.rows import Rows
from ipubuild.expand.program import Launch, Program
from ipubuild.graph.data import Data
from ipubuild.graph.nodes import Graph, Names, Op
from ipubuild.package.container import pack, unpack
from ipubuild.package.contents import (
    BufferTable,
    CodeStep,
    Contents,
    Decision,
    Host,
    Notes,
    OperatorNote,
    PlacedRows,
    Port,
    TaskNote,
    Weights,
)
from ipubuild.package.metrics import metrics_of
from ipubuild.package.score import row_sizes
from ipubuild.place.placement import Placement
from ipubuild.plan.notation import spell_decisions
from ipubuild.plan.operators import Plan
from ipubuild.plan.outline import Binding, Outline, Part, Task, moments
from ipubuild.target import memory
from ipubuild.target.kernels import Calls


class Compiled(NamedTuple):
    """A finalist, all the way to its rows."""

    plans: dict[int, Plan]
    outline: Outline
    program: Program
    placement: Placement
    phases: tuple[Phase, ...]
    rows: tuple[Rows, ...]


class Assembled(NamedTuple):
    file: Ref[bytes]
    digest: str
    """Of the file."""
    sections: dict[str, Ref[Any]]
    """As they are read back from the file."""
    metrics: dict[str, Any]


@step(layer="package")
def assemble(graph: Graph, names: Names, data: dict[int, Data], seed: int, winner: tuple[Any, ...]) -> Assembled:
    """`winner` has the fields of `Compiled`."""
    plans, outline, program, placement, phases, rows = Compiled(*winner)
    address = placement.address
    sizes = row_sizes(rows, program.tile_count)
    row_address = memory.CODE_START - placement.row_room_bytes + sizes.cumsum(axis=0) - sizes
    file = pack(
        Contents(
            names,
            graph,
            Notes(tuple(_operator_notes(plans, outline)), tuple(_task_notes(outline))),
            _buffer_table(outline, address),
            _host(graph, outline, address),
            tuple(
                CodeStep(tuple(_addressed(it, address) for it in launches), bool(sends), iterations)
                for launches, sends, iterations in program.steps
            ),
            phases,
            PlacedRows(rows, row_address.astype(np.int32)),
            Weights(seed, data),
        )
    )
    contents = unpack(file, "the new package")
    return Assembled(refer(file), digest(file), sections_of(contents), metrics_of(contents))


def sections_of(contents: Contents) -> dict[str, Ref[Any]]:
    return {field.name: refer(getattr(contents, field.name)) for field in dataclasses.fields(contents)}


def _addressed(launch: Launch, address: Ints) -> Calls:
    calls = launch.calls
    return dataclasses.replace(calls, operands=calls.operands + address[list(launch.buffers)][:, calls.tile].T)


def _host(graph: Graph, outline: Outline, address: Ints) -> Host:
    def port(binding: Binding, node: int) -> Port:
        layout, (tile, block, first, size) = binding.layout, binding.layout.shards
        boxes = map(layout.by_block, ("start", "stop", "extent"))
        arrays = (it.astype(np.int32) for it in (*boxes, block, first, size, tile, address[binding.buffer, tile]))
        return Port(binding.which, binding.view, graph.nodes[node].type.precision, layout.addressing.digits, *arrays)

    def written(op: Op) -> tuple[Port, ...]:
        return tuple(port(it, it.which) for it in outline.writes if graph.nodes[it.which].op is op)

    outputs = tuple(port(it, graph.outputs[it.which]) for it in outline.reads)
    return Host(outline.tile_count, written(Op.WEIGHT), written(Op.INPUT), outputs)


def _buffer_table(outline: Outline, address: Ints) -> BufferTable:
    def column(name: str, dtype: type = np.int32) -> Array:
        return np.array([getattr(it, name) for it in outline.buffers], dtype)

    labels, roles = tuple(it.label for it in outline.buffers), tuple(str(it.role) for it in outline.buffers)
    lifetimes = column("first"), column("last")
    return BufferTable(
        column("node"), labels, roles, column("interleaved", bool), *lifetimes, address, column("size_bytes")
    )


def _operator_notes(plans: dict[int, Plan], outline: Outline) -> Iterator[OperatorNote]:
    for node, result in sorted(outline.results.items()):
        strategies = {operand: it for (user, operand), it in outline.strategies.items() if user == node}
        spelt = spell_decisions(plans[node], strategies) if node in plans else {}
        decisions = tuple(Decision(*it) for it in spelt.items())
        yield OperatorNote(node, decisions, f"{result.layout} {result.view}".strip(), result.buffer, str(result.reuse))


def _task_notes(outline: Outline) -> Iterator[TaskNote]:
    moment = 0
    for index, superstep in enumerate(outline.supersteps):
        for tasks in moments((superstep,)):
            yield from (TaskNote(index, moment, it.node, _what(it), it.buffers) for it in tasks)
            moment += 1


def _what(task: Task) -> str:
    if not isinstance(task.subject, Hop):
        return task.subject.variant.name
    sending = "send" + " partials" * bool(task.subject.partials) + " paired" * task.subject.paired
    return {Part.BEFORE: "copy and fill", Part.SEND: sending, Part.AFTER: "rearrange"}[task.part]
