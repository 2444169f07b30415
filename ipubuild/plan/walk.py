"""The one walk that joins operators' execution stages into an outline, converting operands between them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ipubuild.convert.strategy import STRATEGIES, Conversion, choose, hops_of, is_alias
from ipubuild.graph import views
from ipubuild.graph.nodes import SOURCE_OPS, VIEW_OPS, Graph, Op
from ipubuild.graph.views import Motion, View
from ipubuild.layout.layout import ResolvedLayout, Sharing
from ipubuild.layout.order import Order
from ipubuild.layout.spread import as_matrix, spread
from ipubuild.plan.assignment import assign_buffers
from ipubuild.plan.buffers import Role
from ipubuild.plan.domain import IllegalPlanError, Restrictions, SearchDomain, signatures
from ipubuild.plan.operators import Plan, stages_of
from ipubuild.plan.outline import Binding, Outline, Result, Reuse
from ipubuild.plan.sequencer import Sequencer
from ipubuild.plan.stages import Collect, Compute, Fetch, Storage

_ROLES = {Op.INPUT: Role.INPUT, Op.WEIGHT: Role.WEIGHT, Op.ARGUMENT: Role.INPUT}


class _Stored(NamedTuple):
    """A view of a buffer."""

    layout: ResolvedLayout
    view: View
    buffer: int


class _Hosted(NamedTuple):
    """A view of a tensor that the host will write wherever a consumer wants it."""

    node: int
    view: View


_Value = _Stored | _Hosted


class Walker:
    """Makes the outline of one graph for any choice of plans."""

    def __init__(self, graph: Graph, domain: SearchDomain, restrictions: Restrictions) -> None:
        self.graph, self.domain, self.restrictions = graph, domain, restrictions
        self.signatures = signatures(graph)
        needed = graph.needed_for(graph.outputs)
        self.setup = graph.needed_for(index for index in needed if graph.nodes[index].op is Op.CACHED)
        self.body = graph.needed_for(graph.outputs, stop_at=Op.CACHED)
        readers = Counter([*graph.outputs, *(it for index in needed for it in graph.nodes[index].operands)])
        self.shared: set[int] = set()
        """Source nodes that more than one operator reads."""
        root = list(range(len(graph.nodes)))
        for index in needed:
            if graph.nodes[index].op in VIEW_OPS | {Op.CACHED}:
                root[index] = root[graph.nodes[index].operands[0]]
            if readers[index] > 1:
                self.shared.add(root[index])

    def outline(self, plans: Mapping[int, Plan]) -> Outline:
        return assign_buffers(_Walk(self, plans).draft())


class _Walk:
    def __init__(self, walker: Walker, plans: Mapping[int, Plan]) -> None:
        self._walker, self._plans, self._nodes = walker, plans, walker.graph.nodes
        self._sequencer = Sequencer()
        self._values: dict[int, _Value] = {}
        self._homes: dict[tuple[int, View, ResolvedLayout], int] = {}
        self._converted: dict[tuple[int, View, ResolvedLayout], int] = {}
        self._strategies: dict[tuple[int, int], str] = {}

    def draft(self) -> Outline:
        for iterations, nodes in ((0, self._walker.setup), (1, self._walker.body)):
            self._sequencer.begin(iterations)
            self._converted.clear()
            for index in nodes:
                if index not in self._values or self._nodes[index].op is not Op.CACHED:
                    self._values[index] = self._evaluate(index)
        outputs = [self._on_chip(index, self._values[index]) for index in self._walker.graph.outputs]
        self._sequencer.begin(0)
        return Outline(
            self._walker.domain.tile_count,
            tuple(self._sequencer.supersteps),
            tuple(self._sequencer.buffers),
            tuple(Binding(*key, buffer) for key, buffer in self._homes.items()),
            tuple(Binding(position, it.view, it.layout, it.buffer) for position, it in enumerate(outputs)),
            {
                index: Result(*value, Reuse.FRESH if index in self._plans else Reuse.REFERENCE)
                for index, value in self._values.items()
                if isinstance(value, _Stored)
            },
            self._strategies,
        )

    def _evaluate(self, index: int) -> _Value:
        node = self._nodes[index]
        if node.op in SOURCE_OPS:
            return _Hosted(index, View(node.type.shape))
        operand = self._values[node.operands[0]]
        if node.op in VIEW_OPS:
            return operand._replace(view=operand.view.then(node.move))
        if node.op is Op.CACHED:
            return self._keep(index, operand)
        return self._execute(index)

    def _execute(self, index: int) -> _Stored:
        operands = [self._values[operand] for operand in self._nodes[index].operands]
        residents = [(it.layout, it.view) if isinstance(it, _Stored) else None for it in operands]
        execution = stages_of(self._walker.signatures[index], self._plans[index], self._walker.domain, residents)
        bound: dict[int, int] = {}

        def buffer(local: int) -> int:
            if local not in bound:
                bound[local] = self._sequencer.allocate(index, execution.buffers[local])
            return bound[local]

        for stage in execution.stages:
            match stage:
                case Fetch():
                    value = operands[stage.operand]
                    value = value._replace(view=value.view.then(*stage.moves))
                    bound[stage.into] = self._fetch(index, stage, value, execution.buffers[stage.into])
                case Collect():
                    self._sequencer.hop(index, stage.hop, buffer(stage.source), buffer(stage.into))
                case Compute():
                    buffers, spare = (
                        tuple(map(buffer, stage.buffers)),
                        tuple(map(buffer, stage.may_overwrite)),
                    )
                    self._sequencer.compute(index, stage.work, buffers, spare)
        layout = execution.buffers[execution.result].layout
        return _Stored(layout, View(layout.shape).then(*execution.result_moves), bound[execution.result])

    def _keep(self, index: int, value: _Value) -> _Value:
        """Make a value outlast the call. The host rewrites inputs, so one of those needs a copy."""
        if isinstance(value, _Hosted):
            if self._nodes[value.node].op is Op.WEIGHT:
                return value
            value = self._on_chip(index, value, copy=True)
        buffers = self._sequencer.buffers
        buffers[value.buffer] = buffers[value.buffer]._replace(role=Role.CACHED)
        return value

    def _on_chip(self, index: int, value: _Value, *, copy: bool = False) -> _Stored:
        """The value in some buffer, for when no operator asks for a layout."""
        if isinstance(value, _Stored):
            return value
        shape = value.view.shape
        layout = self._spread(shape)
        flat = value._replace(view=value.view.then(views.reshape(layout.shape)))
        storage = Storage("value", layout, self._nodes[index].type.precision)
        buffer = self._fetch(index, Fetch(0, (), 0, layout), flat, storage, copy=copy)
        return _Stored(layout, View(layout.shape).then(views.reshape(shape)), buffer)

    def _fetch(self, index: int, fetch: Fetch, value: _Value, storage: Storage, *, copy: bool = False) -> int:
        """A buffer that holds `value` as `storage` says."""
        if isinstance(value, _Hosted):
            copy |= self._nodes[value.node].op is Op.ARGUMENT
            value = self._home(value, fetch)
        else:
            copy |= self._walker.restrictions.materialize
        conversion = Conversion(value.layout, value.view, storage.layout, storage.precision)
        if not copy and is_alias(conversion):
            return value.buffer
        key = value.buffer, value.view, storage.layout
        # Keeping every window for a later reader would undo what windows are for.
        if key not in self._converted or storage.layout.is_window:
            self._converted[key] = self._convert((index, fetch.operand), conversion, value.buffer, storage)
        return self._converted[key]

    def _convert(self, use: tuple[int, int], conversion: Conversion, buffer: int, storage: Storage) -> int:
        restrictions = self._walker.restrictions
        pinned = restrictions.strategies.get(use)
        # The later windows of an operand go the way that the first one went, if they can.
        known = pinned or self._strategies.get(use)
        hops = hops_of(conversion, STRATEGIES[known]) if known else None
        if hops is None:
            if pinned and use not in self._strategies:
                raise IllegalPlanError(
                    f"operand {use[1]} cannot arrive by the {pinned!r} route with these layouts; "
                    "leave its route to the search",
                    use[0],
                )
            strategy = choose(conversion, pairing=self._walker.domain.pairing, materialize=restrictions.materialize)
            known, hops = known or str(strategy), hops_of(conversion, strategy)
        assert hops and known
        self._strategies[use] = known
        for hop in hops:
            place = storage if hop is hops[-1] else Storage(f"{storage.label} relay", hop.target, storage.precision)
            source, buffer = buffer, self._sequencer.allocate(use[0], place)
            self._sequencer.hop(use[0], hop, source, buffer)
        return buffer

    def _home(self, value: _Hosted, fetch: Fetch) -> _Stored:
        """Have the host write the value where the consumer wants it, unless that stores a weight too often."""
        node, view, layout = value.node, value.view, fetch.home
        repeats = node in self._walker.shared or any(move.motion is Motion.BROADCAST for move in view.moves)
        if self._nodes[node].op is Op.WEIGHT and self._walker.domain.weight_copies and repeats:
            view, layout = next((key[1:] for key in self._homes if key[0] == node), self._only_home(value, layout))
        if (node, view, layout) not in self._homes:
            storage = Storage("home", layout, self._nodes[node].type.precision)
            role = _ROLES[self._nodes[node].op]
            self._homes[node, view, layout] = self._sequencer.allocate(node, storage, role, fetch.home_interleaved)
        rest = () if view == value.view else (*(view.inverse() or ()), *value.view.moves)
        return _Stored(layout, View(layout.shape).then(*rest), self._homes[node, view, layout])

    def _only_home(self, value: _Hosted, wanted: ResolvedLayout) -> tuple[View, ResolvedLayout]:
        """A home with each element of a weight exactly once, from which every reader can be served."""
        if value.view.inverse() is not None:
            return value.view, wanted.shared_as(Sharing.SLICES) if wanted.replicated else wanted
        layout = self._spread(value.view.base)
        return View(value.view.base).then(views.reshape(layout.shape)), layout

    def _spread(self, shape: views.Shape) -> ResolvedLayout:
        return spread(as_matrix(shape), Order(), self._walker.domain.tile_count)
