"""The winning finalist becomes one self-contained file."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ipubuild.backend.place.placement import Placement
from ipubuild.backend.scoring import row_sizes
from ipubuild.engine.encoding import Ref, digest, refer
from ipubuild.engine.step import step
from ipubuild.ir.data import Data
from ipubuild.ir.front import Front
from ipubuild.ir.graph import Graph, Names, Op
from ipubuild.ir.hop import Hop
from ipubuild.ir.model import Tolerance
from ipubuild.ir.outline import Binding, Outline, Part, Task, moments
from ipubuild.ir.package.container import pack, unpack
from ipubuild.ir.package.contents import (
    Batch,
    BufferTable,
    CodeStep,
    Contents,
    Decision,
    Host,
    Notes,
    OperatorNote,
    PlacedRows,
    Port,
    Probe,
    TaskNote,
    Weights,
)
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.ir.phase import Phase
from ipubuild.ir.program import Launch, Program
from ipubuild.ir.repeat import SteppedPhase, patches_of
from ipubuild.ir.rows import Rows
from ipubuild.planner.notation import spell_decisions
from ipubuild.planner.ops.families import Plan
from ipubuild.support.arrays import Array, Ints
from ipubuild.target import memory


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
def assemble(
    graph: Graph,
    names: Names,
    data: tuple[tuple[int, Data], ...],
    tolerance: Tolerance,
    front: Front | None,
    seed: int,
    winner: tuple[Any, ...],
) -> Assembled:
    """`winner` has the fields of `Compiled`."""
    plans, outline, program, placement, phases, rows = Compiled(*winner)
    address, transfers = placement.address, tuple(map(SteppedPhase.of, phases))
    sizes = row_sizes(rows, program.tile_count)
    row_address = memory.CODE_START - placement.row_room_bytes + sizes.cumsum(axis=0) - sizes
    ports = _Ports(graph, program, address)
    file = pack(
        Contents(
            names,
            graph,
            tolerance,
            Notes(tuple(_operator_notes(plans, outline)), tuple(_task_notes(outline))),
            ports.probes(outline),
            _buffer_table(outline, address),
            ports.host(outline),
            tuple(
                CodeStep(tuple(_batch(it, program, address) for it in launches), bool(sends), cadence)
                for launches, sends, cadence in program.steps
            ),
            transfers,
            PlacedRows(rows, tuple(map(patches_of, transfers, rows)), row_address.astype(np.int32)),
            Weights(seed, dict(data)),
            front,
        )
    )
    contents = unpack(file, "the new package")
    return Assembled(refer(file), digest(file), sections_of(contents), metrics_of(contents))


def sections_of(contents: Contents) -> dict[str, Ref[Any]]:
    """All but the two that hold trained values, which can be very large."""
    names = [field.name for field in dataclasses.fields(contents) if field.name not in ("weights", "front")]
    return {name: refer(getattr(contents, name)) for name in names}


def _batch(launch: Launch, program: Program, address: Ints) -> Batch:
    calls, buffers, node = launch
    operands = calls.operands + address[list(buffers)][:, calls.tile].T
    strides = np.stack([program.stride_bytes(it)[calls.tile] for it in buffers], axis=1).astype(np.int32)
    return Batch(node, dataclasses.replace(calls, operands=operands), strides if strides.any() else None)


class _Ports(NamedTuple):
    graph: Graph
    program: Program
    address: Ints

    def host(self, outline: Outline) -> Host:
        written = [self._written(it) for it in outline.writes]
        weights, inputs = (
            tuple(it for it in written if self.graph.nodes[it.index].op is op) for op in (Op.WEIGHT, Op.INPUT)
        )
        return Host(
            outline.tile_count,
            weights,
            inputs,
            tuple(self._port(it, self.graph.outputs[it.which]) for it in outline.reads),
        )

    def probes(self, outline: Outline) -> tuple[Probe, ...]:
        return tuple(
            Probe(it.producer, self._port(Binding(node, it.view, it.layout, it.buffer), node))
            for node, it in sorted(outline.results.items())
            if it.producer is not None
        )

    def _written(self, binding: Binding) -> Port:
        node, port = self.graph.nodes[binding.which], self._port(binding, binding.which)
        if node.op is not Op.EACH:
            return port
        return dataclasses.replace(
            port, index=node.operands[0], iterations=self.graph.nodes[node.operands[0]].type.shape[0]
        )

    def _port(self, binding: Binding, node: int) -> Port:
        (_, precision, scale), layout = self.graph.nodes[node].type, binding.layout
        tile, block, first, size = layout.shards
        boxes = map(layout.by_block, ("start", "stop", "extent"))
        places = self.address[binding.buffer, tile], self.program.stride_bytes(binding.buffer)[tile]
        arrays = (it.astype(np.int32) for it in (*boxes, block, first, size, tile, *places))
        return Port(binding.which, binding.view, precision, scale, 0, layout.addressing.digits, *arrays)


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
    return {Part.BEFORE: "copy and fill", Part.SEND: sending, Part.AFTER: "reorder"}[task.part]
