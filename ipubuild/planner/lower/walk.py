"""The one walk, in topological order, that joins operators' execution stages into a program plan."""

from collections.abc import Mapping

from ipubuild.ir.buffers import Role
from ipubuild.ir.graph import SOURCE_OPS, VIEW_OPS, Graph, Loop, Node, Op
from ipubuild.ir.program_plan import Binding, LoopContext, ProgramPlan, Result, Reuse
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.stages import Collect, Compute, Fetch, Storage
from ipubuild.ir.views import Move, View, ViewKind
from ipubuild.planner.convert.costs import Conversions
from ipubuild.planner.domain import Restrictions, SearchDomain
from ipubuild.planner.fusion import sites
from ipubuild.planner.lower.assignment import assign_buffers
from ipubuild.planner.lower.carrying import without_copy
from ipubuild.planner.lower.fetching import Fetcher, Hosted, Joined, Located, Sources, Stored
from ipubuild.planner.lower.pricing import Price, price
from ipubuild.planner.lower.sequencer import Sequencer
from ipubuild.planner.lower.storing import Stores
from ipubuild.planner.ops.elementwise import ElementwisePlan, Resident
from ipubuild.planner.ops.families import GENERATORS, FusingPlan, Plan
from ipubuild.target.memory import MAX_ROW_BYTES

_SLOW_TO_PRICE_ROW_BYTES = 100_000_000
"""On all tiles together."""


class Walker:
    """Makes the program plan of one graph for any choice of plans."""

    def __init__(
        self,
        graph: Graph,
        domain: SearchDomain,
        restrictions: Restrictions,
        arrivals: Mapping[int, Resident] | None = None,
    ) -> None:
        """`arrivals` says where arguments lie. Any other lies just where it is cheapest to fetch from."""
        self.graph, self.domain, self.restrictions, self.arrivals = graph, domain, restrictions, arrivals or {}
        self.conversions = Conversions(domain.target, pairing=domain.pairing, materialize=restrictions.materialize)
        self.sites, self.sources = sites(graph, domain.target), Sources.of(graph)
        self.setup = graph.needed_for(index for index, node in enumerate(graph.nodes) if node.op == Op.CACHED)
        self.body = graph.needed_for(graph.results, stop_at=Op.CACHED)

    def program_plan(self, plans: Mapping[int, Plan]) -> ProgramPlan:
        return assign_buffers(_Walk(self, plans).draft())

    def price(self, program_plan: ProgramPlan) -> Price:
        return price(program_plan, self.domain.target, self.conversions.traffic)

    def absorbed(self, plans: Mapping[int, Plan]) -> dict[int, int]:
        """The operators that a neighbour's kernel does, each with that neighbour."""
        absorbed: dict[int, int] = {}
        for index, site in reversed(self.sites.items()):
            if index not in absorbed and isinstance(plan := plans[index], FusingPlan):
                absorbed |= dict.fromkeys(site.members if plan.fuse_inputs else (), index)
                if plan.fuse_cast and site.cast is not None:
                    absorbed[site.cast] = index
        return absorbed


class _Walk:
    def __init__(self, walker: Walker, plans: Mapping[int, Plan]) -> None:
        self._walker, self._graph, self._plans = walker, walker.graph, plans
        self._sequencer = Sequencer(walker.conversions)
        self._fetcher = Fetcher(walker.graph, walker.domain, walker.restrictions, walker.sources, self._sequencer)
        self._stores = Stores(walker.graph, self._fetcher, self._sequencer)
        self._absorbed = walker.absorbed(plans)
        self._values: dict[int, Located] = {}
        self._carry_copies: list[tuple[int, int]] = []

    def draft(self) -> ProgramPlan:
        unwalked = 0
        for first_call_only, nodes in ((True, self._walker.setup), (False, self._walker.body)):
            self._begin(LoopContext(first_call_only=first_call_only))
            for index in nodes:
                if self._hopeless:
                    unwalked += 1
                else:
                    self._visit(index)
        outputs = [] if unwalked else [self._fetcher.for_host(n, self._values[n]) for n in self._graph.outputs]
        self._stores.finish()
        self._begin(LoopContext())
        draft = ProgramPlan(
            self._walker.domain.tile_count,
            tuple(self._sequencer.supersteps),
            tuple(self._sequencer.buffers),
            self._fetcher.bindings(),
            tuple(Binding(position, held.view, held.layout, held.buffer) for position, held in enumerate(outputs)),
            self._results(),
            self._fetcher.strategies,
            unwalked,
        )
        for successor, carry in self._carry_copies:
            draft = without_copy(draft, successor, carry)
        return draft

    @property
    def _hopeless(self) -> bool:
        """Whether rows are too long already, in a program so large that pricing the rest would take long."""
        row_bytes = self._sequencer.row_bytes
        return bool(row_bytes.max() > MAX_ROW_BYTES and row_bytes.sum() > _SLOW_TO_PRICE_ROW_BYTES)

    def _begin(self, loop_context: LoopContext) -> None:
        self._sequencer.begin(loop_context)
        self._fetcher.forget_conversions()

    def _visit(self, index: int) -> None:
        node, loop, loop_context = self._graph.nodes[index], self._graph.loop_of(index), self._sequencer.loop_context
        if loop and loop_context.loop is None and node.op != Op.CARRY:
            self._begin(loop_context._replace(loop=self._graph.loops.index(loop), iterations=loop.iterations))
        if index in self._walker.arrivals:
            self._values[index] = self._fetcher.arrived(index, self._walker.arrivals[index])
        elif node.op in SOURCE_OPS or node.op == Op.EACH:
            self._values[index] = Hosted(index, View(node.type.shape))
        elif index in self._absorbed or node.op == Op.SCALAR:
            if node.op == Op.CAST:
                self._values[index] = self._values.pop(node.operands[0])
        elif node.op == Op.CONCAT:
            self._values[index] = self._concatenation(node)
        elif node.op in VIEW_OPS:
            operand = self._values[node.operands[0]]
            self._values[index] = operand._replace(view=operand.view.then(node.move))
        elif node.op == Op.CACHED:
            self._values[index] = self._values.get(index) or self._keep(index, self._values[node.operands[0]])
        elif node.op == Op.STORE:
            state, value = (self._values[source] for source in node.operands)
            assert isinstance(state, Hosted)
            self._stores.store(index, state, value)
        elif node.op == Op.STACK:
            self._values[index] = self._stores.stack(index, self._values[node.operands[0]])
        elif loop and node.op == Op.YIELD:
            if index == loop.end - 1:
                self._close(loop)
        else:
            self._values[index] = self._execute(index)

    def _concatenation(self, node: Node) -> Joined:
        (axis,), shape, parts, start = node.arguments, node.type.shape, [], 0
        for part in (self._values[source] for source in node.operands):
            parts.append((part, Move(ViewKind.PAD, shape, tuple(start * (n == axis) for n in range(len(shape))))))
            start += part.view.shape[axis]
        return Joined(tuple(parts), View(shape), node.type.precision)

    def _execute(self, index: int) -> Stored:
        site, plan = self._walker.sites[index], self._plans[index]
        joined = site.members and self._absorbed.get(site.members[0]) == index
        operands = [self._values[source] for source in (site.joined_operands if joined else site.operands)]
        execution = GENERATORS[site.signature.family].stages(
            site.signature, plan, self._walker.domain, _followed(plan, operands)
        )
        bound: dict[int, Stored] = {}

        def buffer(local: int) -> int:
            if local not in bound:
                storage = execution.buffers[local]
                bound[local] = Stored(
                    storage.layout, View(storage.layout.shape), self._sequencer.allocate(index, storage)
                )
            return bound[local].buffer

        for stage in execution.stages:
            match stage:
                case Fetch():
                    value = operands[stage.operand] if stage.source is None else bound[stage.source]
                    bound[stage.into] = self._fetcher.fetch(index, stage, value, execution.buffers[stage.into])
                case Collect():
                    self._sequencer.reshard(index, stage.reshard, buffer(stage.source), buffer(stage.into))
                case Compute():
                    buffers = tuple(map(buffer, stage.buffers))
                    self._sequencer.compute(index, stage.work, buffers, tuple(map(buffer, stage.may_overwrite)))
                    written, *read = stage.buffers
                    zeros = stage.keeps_zeros and all(bound[local].zero_padded for local in read)
                    if not zeros and bound[written].layout.is_padded:
                        bound[written] = bound[written]._replace(zero_padded=False)
        result = bound[execution.result]
        return result._replace(view=result.view.then(*execution.result_moves))

    def _keep(self, index: int, value: Located) -> Located:
        """Make a value outlast the call. The host rewrites inputs, so one of those needs a copy."""
        if isinstance(value, Hosted) and self._fetcher.origin(value) == Op.WEIGHT:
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
            private = isinstance(value, Stored) and value.buffer in [other.buffer for other in carries.values()]
            fetch = Fetch(
                0, carry.view.inverse() or (), 0, carry.layout, private=private or self._fetcher.is_state(value)
            )
            storage = Storage("successor", carry.layout, self._graph.nodes[index].type.precision)
            successors[index] = self._fetcher.fetch(index, fetch, value, storage).buffer
        self._sequencer.barrier()
        self._stores.finish()
        for index, (layout, _, buffer, _) in carries.items():
            copy = Reshard(layout, View(layout.shape), layout, self._graph.nodes[index].type.precision)
            self._sequencer.reshard(index, copy, successors[index], buffer)
            if list(successors.values()).count(successors[index]) == 1:
                self._carry_copies.append((successors[index], buffer))
        self._begin(LoopContext(first_call_only=self._sequencer.loop_context.first_call_only))

    def _results(self) -> dict[int, Result]:
        results = {}
        for index, value in self._values.items():
            if isinstance(value, Stored):
                computed = index in self._plans and self._graph.nodes[index].op != Op.CARRY
                reuse = Reuse.FRESH if index in self._plans else Reuse.REFERENCE
                producer = self._absorbed.get(index, index) if computed else None
                results[index] = Result(value.layout, value.view, value.buffer, reuse, producer)
        return results


def _followed(plan: Plan, operands: list[Located]) -> Resident | None:
    """Where the operand that an elementwise plan follows lies, if it is on the chip."""
    for index, value in enumerate(operands):
        if isinstance(plan, ElementwisePlan) and index == plan.followed and isinstance(value, Stored):
            return Resident(value.layout, value.view)
    return None
