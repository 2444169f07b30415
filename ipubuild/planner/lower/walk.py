"""The one walk, in topological order, that joins operators' execution stages into an outline."""

from collections.abc import Mapping

import numpy as np

from ipubuild.ir.buffers import Role
from ipubuild.ir.graph import SOURCE_OPS, VIEW_OPS, Graph, Loop, Op
from ipubuild.ir.hop import Hop
from ipubuild.ir.outline import Binding, Cadence, Outline, Result, Reuse
from ipubuild.ir.stages import Collect, Compute, Fetch, Storage
from ipubuild.ir.views import View
from ipubuild.planner.domain import Restrictions, SearchDomain, signatures
from ipubuild.planner.fusion import fusions
from ipubuild.planner.lower.assignment import assign_buffers
from ipubuild.planner.lower.fetching import Fetcher, Hosted, Located, Stored, shared_sources
from ipubuild.planner.lower.sequencer import Sequencer
from ipubuild.planner.ops.families import Plan, fuses, stages_of
from ipubuild.target.memory import MAX_ROW_BYTES

_SLOW_TO_PRICE_ROW_BYTES = 100_000_000
"""On all tiles together."""


class Walker:
    """Makes the outline of one graph for any choice of plans."""

    def __init__(self, graph: Graph, domain: SearchDomain, restrictions: Restrictions) -> None:
        self.graph, self.domain, self.restrictions = graph, domain, restrictions
        self.signatures, self.fusions, self.shared = signatures(graph), fusions(graph), shared_sources(graph)
        self.setup = graph.needed_for(it for it in graph.needed_for(graph.outputs) if graph.nodes[it].op is Op.CACHED)
        self.body = graph.needed_for(graph.outputs, stop_at=Op.CACHED)

    def outline(self, plans: Mapping[int, Plan]) -> Outline:
        return assign_buffers(_Walk(self, plans).draft())

    def absorbed(self, plans: Mapping[int, Plan]) -> dict[int, int]:
        """The adds and casts that a neighbour's kernel does, each with that neighbour."""
        return {
            neighbour: index
            for index, fusion in self.fusions.items()
            for neighbour, fused in zip(fusion, fuses(plans[index]), strict=True)
            if fused and neighbour is not None
        }


class _Walk:
    def __init__(self, walker: Walker, plans: Mapping[int, Plan]) -> None:
        self._walker, self._graph, self._plans = walker, walker.graph, plans
        self._sequencer = Sequencer()
        self._fetcher = Fetcher(walker.graph, walker.domain, walker.restrictions, walker.shared, self._sequencer)
        self._absorbed = walker.absorbed(plans)
        self._values: dict[int, Located] = {}

    def draft(self) -> Outline:
        unwalked = 0
        for first_call_only, nodes in ((True, self._walker.setup), (False, self._walker.body)):
            self._begin(Cadence(first_call_only=first_call_only))
            for index in nodes:
                if self._hopeless:
                    unwalked += 1
                else:
                    self._visit(index)
        outputs = [] if unwalked else [self._fetcher.anywhere(it, self._values[it]) for it in self._graph.outputs]
        self._begin(Cadence())
        return Outline(
            self._walker.domain.tile_count,
            tuple(self._sequencer.supersteps),
            tuple(self._sequencer.buffers),
            self._fetcher.bindings(),
            tuple(Binding(position, it.view, it.layout, it.buffer) for position, it in enumerate(outputs)),
            self._results(),
            self._fetcher.strategies,
            unwalked,
        )

    @property
    def _hopeless(self) -> bool:
        """Whether rows are too long already, in a program so large that pricing the rest would take long."""
        row_bytes = self._sequencer.row_bytes
        return bool(np.max(row_bytes) > MAX_ROW_BYTES and np.sum(row_bytes) > _SLOW_TO_PRICE_ROW_BYTES)

    def _begin(self, cadence: Cadence) -> None:
        self._sequencer.begin(cadence)
        self._fetcher.forget_conversions()

    def _visit(self, index: int) -> None:
        node, loop, cadence = self._graph.nodes[index], self._graph.loop_of(index), self._sequencer.cadence
        if loop and cadence.loop is None and node.op is not Op.CARRY:
            self._begin(cadence._replace(loop=self._graph.loops.index(loop), iterations=loop.iterations))
        if node.op in SOURCE_OPS | {Op.EACH}:
            self._values[index] = Hosted(index, View(node.type.shape))
        elif index in self._absorbed:
            if node.op is Op.CAST:
                self._values[index] = self._values.pop(node.operands[0])
        elif node.op in VIEW_OPS:
            operand = self._values[node.operands[0]]
            self._values[index] = operand._replace(view=operand.view.then(node.move))
        elif node.op is Op.CACHED:
            self._values[index] = self._values.get(index) or self._keep(index, self._values[node.operands[0]])
        elif loop and node.op is Op.YIELD:
            if index == loop.end - 1:
                self._close(loop)
        else:
            self._values[index] = self._execute(index)

    def _execute(self, index: int) -> Stored:
        first, *rest = self._graph.nodes[index].operands
        fused = self._absorbed.get(first) == index
        operands = [self._values[it] for it in (*(self._graph.nodes[first].operands if fused else (first,)), *rest)]
        residents = [(it.layout, it.view) if isinstance(it, Stored) else None for it in operands]
        execution = stages_of(self._walker.signatures[index], self._plans[index], self._walker.domain, residents)
        bound: dict[int, int] = {}

        def buffer(local: int) -> int:
            if local not in bound:
                bound[local] = self._sequencer.allocate(index, execution.buffers[local])
            return bound[local]

        def whole(local: int) -> Stored:
            layout = execution.buffers[local].layout
            return Stored(layout, View(layout.shape), bound[local])

        for stage in execution.stages:
            match stage:
                case Fetch():
                    value = operands[stage.operand] if stage.source is None else whole(stage.source)
                    bound[stage.into] = self._fetcher.fetch(index, stage, value, execution.buffers[stage.into])
                case Collect():
                    self._sequencer.hop(index, stage.hop, buffer(stage.source), buffer(stage.into))
                case Compute():
                    buffers = tuple(map(buffer, stage.buffers))
                    self._sequencer.compute(index, stage.work, buffers, tuple(map(buffer, stage.may_overwrite)))
        result = whole(execution.result)
        return result._replace(view=result.view.then(*execution.result_moves))

    def _keep(self, index: int, value: Located) -> Located:
        """Make a value outlast the call. The host rewrites inputs, so one of those needs a copy."""
        if isinstance(value, Hosted) and self._fetcher.origin(value) is Op.WEIGHT:
            return value
        kept, buffers = self._fetcher.anywhere(index, value, private=True), self._sequencer.buffers
        buffers[kept.buffer] = buffers[kept.buffer]._replace(role=Role.CACHED)
        return kept

    def _close(self, loop: Loop) -> None:
        """End an iteration. A carried value keeps its buffer and layout, whatever its readers prefer."""
        carries = {}
        for index in self._graph.yields(loop):
            carry = self._values[index] = self._values[self._graph.nodes[index].operands[0]]
            assert isinstance(carry, Stored)
            carries[index] = carry
        successors = {}
        for index, carry in carries.items():
            value = self._values[self._graph.nodes[index].operands[1]]
            # Carried values may trade places, so none is overwritten before all have been read.
            private = isinstance(value, Stored) and value.buffer in [it.buffer for it in carries.values()]
            fetch = Fetch(0, carry.view.inverse() or (), 0, carry.layout, private=private)
            storage = Storage("successor", carry.layout, self._graph.nodes[index].type.precision)
            successors[index] = self._fetcher.fetch(index, fetch, value, storage)
        self._sequencer.barrier()
        for index, (layout, _, buffer) in carries.items():
            copy = Hop(layout, View(layout.shape), layout, self._graph.nodes[index].type.precision)
            self._sequencer.hop(index, copy, successors[index], buffer)
        self._begin(Cadence(first_call_only=self._sequencer.cadence.first_call_only))

    def _results(self) -> dict[int, Result]:
        results = {}
        for index, value in self._values.items():
            if isinstance(value, Stored):
                computed = index in self._plans and self._graph.nodes[index].op is not Op.CARRY
                reuse = Reuse.FRESH if index in self._plans else Reuse.REFERENCE
                results[index] = Result(*value, reuse, self._absorbed.get(index, index) if computed else None)
        return results
