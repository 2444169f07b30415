"""Getting a value into the layout that an operator wants: by the host's hand, by an alias, or by a conversion."""

from collections import Counter
from typing import NamedTuple

from ipubuild.ir import views
from ipubuild.ir.buffers import Role
from ipubuild.ir.graph import VIEW_OPS, Graph, Op
from ipubuild.ir.layout.layout import SLICE_GRAIN, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.layout.spread import as_matrix, spread
from ipubuild.ir.outline import Binding
from ipubuild.ir.stages import Fetch, Storage
from ipubuild.ir.views import Motion, View
from ipubuild.planner.convert.strategy import STRATEGIES, Conversion, choose, hops_of, is_alias
from ipubuild.planner.domain import IllegalPlanError, Restrictions, SearchDomain
from ipubuild.planner.lower.sequencer import Sequencer

_TURN_PER_NODE = 37
"""How many tiles further on each node's row is stored. It exceeds the slices of any usual row."""


class Stored(NamedTuple):
    """A view of a buffer."""

    layout: ResolvedLayout
    view: View
    buffer: int


class Hosted(NamedTuple):
    """A view of a tensor that the host will write wherever a consumer wants it."""

    node: int
    """The input or weight, or the node that takes each iteration's part of one."""
    view: View


Located = Stored | Hosted


def shared_sources(graph: Graph) -> set[int]:
    """The nodes that more than one operator reads, through whatever views."""
    needed, root = graph.needed_for(graph.outputs), list(range(len(graph.nodes)))
    readers = Counter([*graph.outputs, *(it for index in needed for it in graph.nodes[index].operands)])
    for index in needed:
        if graph.nodes[index].op in VIEW_OPS | {Op.CACHED}:
            root[index] = root[graph.nodes[index].operands[0]]
    return {root[index] for index in needed if readers[index] > 1}


class Fetcher:
    def __init__(
        self, graph: Graph, domain: SearchDomain, restrictions: Restrictions, shared: set[int], sequencer: Sequencer
    ) -> None:
        self._graph, self._domain, self._restrictions, self._shared = graph, domain, restrictions, shared
        self._sequencer = sequencer
        self._homes: dict[tuple[int, View, ResolvedLayout], int] = {}
        self._converted: dict[tuple[int, View, ResolvedLayout], int] = {}
        self.strategies: dict[tuple[int, int], str] = {}

    def bindings(self) -> tuple[Binding, ...]:
        return tuple(Binding(*key, buffer) for key, buffer in self._homes.items())

    def forget_conversions(self) -> None:
        """What was converted so far may be stale, or may not run, from here on."""
        self._converted.clear()

    def origin(self, value: Hosted) -> Op:
        node = self._graph.nodes[value.node]
        return self._graph.nodes[node.operands[0]].op if node.op is Op.EACH else node.op

    def fetch(self, node: int, fetch: Fetch, value: Located, storage: Storage) -> int:
        """A buffer that holds the fetch's view of `value` as `storage` says."""
        value = value._replace(view=value.view.then(*fetch.moves))
        if isinstance(value, Hosted):
            must_move = self.origin(value) is Op.ARGUMENT
            value = self._home(value, fetch)
        else:
            must_move = self._restrictions.materialize
        conversion = Conversion(value.layout, value.view, storage.layout, storage.precision)
        if not (must_move or fetch.private) and is_alias(conversion):
            return value.buffer
        # Keeping every window for a later reader would undo what windows are for.
        if fetch.private or storage.layout.is_window:
            return self._convert((node, fetch.operand), conversion, value.buffer, storage)
        key = value.buffer, value.view, storage.layout
        if key not in self._converted:
            self._converted[key] = self._convert((node, fetch.operand), conversion, value.buffer, storage)
        return self._converted[key]

    def anywhere(self, node: int, value: Located, *, private: bool = False) -> Stored:
        """The value in some buffer, for when no operator asks for a layout."""
        if isinstance(value, Stored):
            return value
        layout = self._spread(value.view.shape)
        fetch = Fetch(0, (views.reshape(layout.shape),), 0, layout, private=private)
        buffer = self.fetch(node, fetch, value, Storage("value", layout, self._graph.nodes[node].type.precision))
        return Stored(layout, View(layout.shape).then(views.reshape(value.view.shape)), buffer)

    def _convert(self, use: tuple[int, int], conversion: Conversion, buffer: int, storage: Storage) -> int:
        # The later windows of an operand go the way that the first one went, if they can.
        known = self.strategies.get(use) or self._restrictions.strategies.get(use)
        if known and STRATEGIES[known].paired and not self._domain.pairing:
            raise IllegalPlanError(f"route_{use[1]} is paired, but search.pairing is false; change one of them", use[0])
        hops = hops_of(conversion, STRATEGIES[known]) if known else None
        if hops is None:
            strategy = choose(conversion, pairing=self._domain.pairing, materialize=self._restrictions.materialize)
            known, hops = str(strategy), hops_of(conversion, strategy)
        assert hops and known
        self.strategies.setdefault(use, known)
        for hop in hops:
            place = storage if hop is hops[-1] else Storage(f"{storage.label} relay", hop.target, storage.precision)
            source, buffer = buffer, self._sequencer.allocate(use[0], place)
            self._sequencer.hop(use[0], hop, source, buffer)
        return buffer

    def _home(self, value: Hosted, fetch: Fetch) -> Stored:
        """Have the host write the value where the consumer wants it, unless that stores a weight too often."""
        (node, view), layout, origin = value, fetch.home, self.origin(value)
        loop = self._graph.loop_of(node) if self._graph.nodes[node].op is Op.EACH else None
        if layout.layout.slice_grain > SLICE_GRAIN:
            layout = resolve(layout.shape, layout.layout._replace(turn=node * _TURN_PER_NODE))
        repeats = node in self._shared or any(move.motion is Motion.BROADCAST for move in view.moves)
        if origin is Op.WEIGHT and repeats and (self._domain.weight_copies or loop):
            view, layout = next((key[1:] for key in self._homes if key[0] == node), self._only_home(view, layout))
        if (node, view, layout) not in self._homes:
            storage = Storage("home", layout, self._graph.nodes[node].type.precision)
            role = Role.WEIGHT if origin is Op.WEIGHT else Role.INPUT
            owner = self._graph.nodes[node].operands[0] if loop else node
            self._homes[node, view, layout] = self._sequencer.allocate(owner, storage, role, fetch.home_interleaved)
            if loop:
                self._sequencer.step(self._homes[node, view, layout], loop.iterations)
        rest = () if view == value.view else (*(view.inverse() or ()), *value.view.moves)
        return Stored(layout, View(layout.shape).then(*rest), self._homes[node, view, layout])

    def _only_home(self, view: View, wanted: ResolvedLayout) -> tuple[View, ResolvedLayout]:
        """A home with each element of a weight exactly once, from which every reader can be served."""
        if view.inverse() is not None:
            return view, wanted.shared_as(Sharing.SLICES) if wanted.replicated else wanted
        layout = self._spread(view.base)
        return View(view.base).then(views.reshape(layout.shape)), layout

    def _spread(self, shape: views.Shape) -> ResolvedLayout:
        return spread(as_matrix(shape), Order(), self._domain.tile_count)
