"""Getting a value into the layout that an operator wants: by the host's hand, by an alias, or by a conversion."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ipubuild.ir import views
from ipubuild.ir.buffers import Role
from ipubuild.ir.graph import SOURCE_OPS, VIEW_OPS, Graph, Op
from ipubuild.ir.layout.layout import SLICE_GRAIN, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import Order
from ipubuild.ir.layout.patches import patches_of
from ipubuild.ir.layout.spread import as_matrix, spread, subdivided
from ipubuild.ir.program_plan import Binding
from ipubuild.ir.stages import Fetch, Storage
from ipubuild.ir.views import Move, View
from ipubuild.planner.convert.strategy import STRATEGIES, Conversion, single_reshard
from ipubuild.planner.domain import IllegalPlanError, Restrictions, SearchDomain
from ipubuild.planner.lower.sequencer import Sequencer
from ipubuild.planner.ops.elementwise import Resident
from ipubuild.target.precision import Precision

_TURN_PER_ROW = 37
"""How many tiles further on each weight row is stored than the one before. It exceeds the slices of any usual row."""
_SMALL_OUTPUT, _MOST_PADDED = 2**17, 3
"""An output may have this many elements with its padding, or this many times its own."""


class Stored(NamedTuple):
    """A view of a buffer."""

    layout: ResolvedLayout
    view: View
    buffer: int
    zero_padded: bool = True


class Hosted(NamedTuple):
    """A view of a tensor that the host will write wherever a consumer wants it."""

    node: int
    """The input or weight, or the node that takes each iteration's part of one."""
    view: View


class Joined(NamedTuple):
    """A view of a concatenation, which is not stored until a consumer needs it."""

    parts: tuple[tuple["Located", Move], ...]
    """Each with the pad that puts it in its place."""
    view: View
    precision: Precision


Located = Stored | Hosted | Joined


class Sources(NamedTuple):
    """What fetching needs to know of a whole graph."""

    shared: set[int]
    """The nodes that more than one operator reads, through whatever views."""
    turns: dict[int, int]
    """For each of the host's rows, the tile of its group that has its first slice."""

    @classmethod
    def of(cls, graph: Graph) -> "Sources":
        nodes, root = graph.nodes, list(range(len(graph.nodes)))
        readers = Counter([*graph.outputs, *(source for node in nodes for source in node.operands)])
        for index, node in enumerate(nodes):
            if node.op in VIEW_OPS | {Op.CACHED}:
                root[index] = root[node.operands[0]]
        rows = [
            index
            for index, node in enumerate(nodes)
            if node.op in SOURCE_OPS | {Op.EACH} and math.prod(node.type.shape[:-1]) == 1
        ]
        turns = {index: rank * _TURN_PER_ROW for rank, index in enumerate(rows)}
        return cls({root[index] for index, count in readers.items() if count > 1}, turns)


class Fetcher:
    def __init__(
        self, graph: Graph, domain: SearchDomain, restrictions: Restrictions, sources: Sources, sequencer: Sequencer
    ) -> None:
        self._graph, self._domain, self._restrictions, self._sources = graph, domain, restrictions, sources
        self._sequencer, self._conversions = sequencer, sequencer.conversions
        self._homes: dict[tuple[int, View, ResolvedLayout], int] = {}
        self._converted: dict[tuple[Stored | Joined, ResolvedLayout], int] = {}
        self.strategies: dict[tuple[int, int], str] = {}

    def bindings(self) -> tuple[Binding, ...]:
        return tuple(Binding(*key, buffer) for key, buffer in self._homes.items())

    def forget_conversions(self) -> None:
        """What was converted so far may be stale, or may not run, from here on."""
        self._converted.clear()

    def origin(self, value: Hosted) -> str:
        node = self._graph.nodes[value.node]
        return self._graph.nodes[node.operands[0]].op if node.op == Op.EACH else node.op

    def is_state(self, value: Located) -> bool:
        """If so, whatever is to read it after the call's stores needs a copy."""
        return isinstance(value, Hosted) and self.origin(value) == Op.STATE

    def home_of(self, node: int, state: Hosted) -> Stored:
        """The one buffer in which a state lies."""
        layout = self.spread(state.view.shape)
        folded = state._replace(view=state.view.then(views.reshape(layout.shape)))
        home = self._home(node, folded, Fetch(0, (), 0, layout))
        return home._replace(view=home.view.then(views.reshape(state.view.shape)))

    def fetch(self, node: int, fetch: Fetch, value: Located, storage: Storage) -> Stored:
        """A buffer that holds the fetch's view of `value` as `storage` says."""
        value, whole = value._replace(view=value.view.then(*fetch.moves)), View(storage.layout.shape)
        must_move = self._restrictions.materialize
        if isinstance(value, Hosted):
            must_move, value = self.origin(value) == Op.ARGUMENT, self._home(node, value, fetch)
        if isinstance(value, Stored) and not (must_move or fetch.private):
            tolerated = value._replace(zero_padded=value.zero_padded or fetch.any_padding)
            if self._conversions.is_alias(_conversion(tolerated, storage)):
                return Stored(storage.layout, whole, value.buffer, value.zero_padded or not storage.layout.is_padded)
        # Keeping every window for a later reader would undo what windows are for.
        if fetch.private or storage.layout.is_window:
            return Stored(storage.layout, whole, self._convert(node, fetch.operand, value, storage))
        if (key := (value, storage.layout)) not in self._converted:
            self._converted[key] = self._convert(node, fetch.operand, value, storage)
        return Stored(storage.layout, whole, self._converted[key])

    def arrived(self, node: int, place: Resident) -> Stored:
        """An argument that lies where the region before left it."""
        key = node, View(place.layout.shape), place.layout
        if key not in self._homes:
            storage = Storage("argument", place.layout, self._graph.nodes[node].type.precision)
            self._homes[key] = self._sequencer.allocate(node, storage, Role.INPUT)
        return Stored(place.layout, place.view, self._homes[key])

    def anywhere(self, node: int, value: Located, *, private: bool = False) -> Stored:
        """The value in some buffer, for when no operator asks for a layout."""
        if isinstance(value, Stored):
            return value
        layout = self.spread(value.view.shape)
        fetch = Fetch(0, (views.reshape(layout.shape),), 0, layout, private=private)
        precision = (value if isinstance(value, Joined) else self._graph.nodes[value.node].type).precision
        stored = self.fetch(node, fetch, value, Storage("value", layout, precision))
        return stored._replace(view=stored.view.then(views.reshape(value.view.shape)))

    def for_host(self, node: int, value: Located) -> Stored:
        """An output. The host reads whole buffers, so one that is mostly padding is first stored without it."""
        stored = self.anywhere(node, value, private=self.is_state(value))
        held, layout = int(stored.layout.block_sizes.sum()), self.spread(value.view.shape)
        if held <= max(_SMALL_OUTPUT, _MOST_PADDED * math.prod(stored.layout.shape), 2 * layout.block_sizes.sum()):
            return stored
        storage = Storage("output", layout, self._graph.nodes[node].type.precision)
        folded = stored._replace(view=stored.view.then(views.reshape(layout.shape)))
        buffer = self._sequencer.allocate(node, storage)
        self._sequencer.reshard(node, single_reshard(_conversion(folded, storage)), stored.buffer, buffer)
        return Stored(layout, View(layout.shape).then(views.reshape(value.view.shape)), buffer)

    def _convert(self, node: int, operand: int, value: Stored | Joined, storage: Storage) -> int:
        if isinstance(value, Joined):
            return self._join(node, operand, value, storage)
        # The later windows of an operand go the way that the first one went, if they can.
        known = self.strategies.get((node, operand)) or self._restrictions.strategies.get((node, operand))
        if known and STRATEGIES[known].paired and not self._domain.pairing:
            raise IllegalPlanError(f"route_{operand} is paired, but search.pairing is false; change one of them", node)
        strategy, reshards, _ = self._conversions.route(_conversion(value, storage), known)
        self.strategies.setdefault((node, operand), strategy)
        buffer = value.buffer
        for reshard in reshards:
            place = (
                storage
                if reshard is reshards[-1]
                else Storage(f"{storage.label} relay", reshard.target, storage.precision)
            )
            source, buffer = buffer, self._sequencer.allocate(node, place)
            self._sequencer.reshard(node, reshard, source, buffer)
        return buffer

    def _join(self, node: int, operand: int, value: Joined, storage: Storage) -> int:
        """Send each part of a concatenation to its place in one buffer. The first reshard also writes the zeros."""
        # A view of nothing but zeros still needs a reshard to write them.
        parts = list(self._stored_parts(node, value)) or [next(self._stored_parts(node, value, hidden=True))]
        reshards = [single_reshard(_conversion(part, storage)) for part in parts]
        if storage.layout.layout.group.parts > 1 and (len(parts) == 1 or any(reshard.staged for reshard in reshards)):
            # The tiles of a group would each rearrange the same elements, so they are put together first.
            gathered = Storage(f"{storage.label} joined", subdivided(storage.layout), storage.precision)
            buffer = self._join(node, operand, value, gathered)
            return self._convert(node, operand, Stored(gathered.layout, View(gathered.layout.shape), buffer), storage)
        buffer = self._sequencer.allocate(node, storage)
        clears = storage.layout.is_padded or _has_zeros(value)
        for part, reshard in zip(parts, reshards, strict=True):
            self._sequencer.reshard(node, dataclasses.replace(reshard, clears=clears), part.buffer, buffer)
            if clears and reshard.staged:
                self._sequencer.barrier()
            clears = False
        return buffer

    def _stored_parts(self, node: int, value: Joined, *, hidden: bool = False) -> Iterator[Stored]:
        """Each part that the view shows, or with `hidden` every part, as a view of the whole's shape."""
        for part, pad in value.parts:
            if hidden or len(patches_of(View(part.view.shape).then(pad, *value.view.moves)).origin):
                if isinstance(part, Joined):
                    inner = part._replace(view=part.view.then(pad, *value.view.moves))
                    yield from self._stored_parts(node, inner, hidden=hidden)
                else:
                    stored = self.anywhere(node, part)
                    yield stored._replace(view=stored.view.then(pad, *value.view.moves))

    def _home(self, reader: int, value: Hosted, fetch: Fetch) -> Stored:
        """Have the host write the value where its reader wants it, unless that makes too many copies."""
        (node, view), layout, origin = value, fetch.home, self.origin(value)
        loop = self._graph.loop_of(node) if self._graph.nodes[node].op == Op.EACH else None
        if layout.layout.slice_grain > SLICE_GRAIN:
            layout = resolve(layout.shape, layout.layout._replace(turn=self._sources.turns.get(node, 0)))
        repeats = node in self._sources.shared or any(move.repeats for move in view.moves)
        if self._is_written_once(reader, origin, layout, repeats=repeats, stepped=bool(loop)):
            homes = ((known, place) for owner, known, place in self._homes if owner == node and _is_whole(known, place))
            view, layout = next(homes, self._only_home(view, layout))
        if (node, view, layout) not in self._homes:
            storage = Storage("home", layout, self._graph.nodes[node].type.precision)
            role = {Op.WEIGHT: Role.WEIGHT, Op.STATE: Role.STATE}.get(origin, Role.INPUT)
            owner = self._graph.nodes[node].operands[0] if loop else node
            self._homes[node, view, layout] = self._sequencer.allocate(owner, storage, role, fetch.home_interleaved)
            if loop:
                self._sequencer.step(self._homes[node, view, layout], loop.iterations)
        rest = () if view == value.view else (*(view.inverse() or ()), *value.view.moves)
        return Stored(layout, View(layout.shape).then(*rest), self._homes[node, view, layout])

    def _is_written_once(
        self, reader: int, origin: str, wanted: ResolvedLayout, *, repeats: bool, stepped: bool
    ) -> bool:
        """Whether all readers must share one home. `repeats` says that there are several, or that one broadcasts."""
        if origin == Op.STATE:
            return True
        if origin == Op.WEIGHT:
            return repeats and bool(self._domain.weight_copies or stepped)
        if origin != Op.INPUT or not self._domain.input_copies:
            return False
        if self._restrictions.pins.get(reader, {}).get("inputs") is Sharing.COPIES:
            return False  # A plan file's decision stands above the limit.
        return repeats or (wanted.replicated and not self._domain.allows_copies(origin, wanted.layout.group.parts))

    def _only_home(self, view: View, wanted: ResolvedLayout) -> tuple[View, ResolvedLayout]:
        """A home with each element of a tensor exactly once, from which every reader can be served."""
        if view.inverse() is not None and not wanted.is_window:
            return view, wanted.shared_as(Sharing.SLICES) if wanted.replicated else wanted
        layout = self.spread(view.base)
        return View(view.base).then(views.reshape(layout.shape)), layout

    def spread(self, shape: views.Shape) -> ResolvedLayout:
        return spread(as_matrix(shape), Order(), self._domain.tile_count)


def _has_zeros(value: Located) -> bool:
    """Whether a take adds zeros, to it or to a part of it."""
    in_parts = isinstance(value, Joined) and any(_has_zeros(part) for part, _ in value.parts)
    return in_parts or any(move.adds_zeros for move in value.view.moves)


def _is_whole(view: View, layout: ResolvedLayout) -> bool:
    """Whether a home has each element of its tensor exactly once."""
    return view.inverse() is not None and not layout.is_window and not layout.replicated


def _conversion(value: Stored, storage: Storage) -> Conversion:
    return Conversion(value.layout, value.view, storage.layout, storage.precision, value.zero_padded)
