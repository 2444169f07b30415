"""Putting values away, as state or in a loop's stacked outputs.

Each is fetched when it is ready, and copied in at the end, when nothing reads the old state.
"""

from collections import defaultdict
from typing import NamedTuple

from ipubuild.ir.graph import Graph
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.stages import Fetch, Storage
from ipubuild.ir.views import View, reshape
from ipubuild.planner.lower.fetching import Fetcher, Hosted, Located, Stored
from ipubuild.planner.lower.sequencer import Sequencer


class _Update(NamedTuple):
    node: int
    home: Stored
    successor: int


class Stores:
    """The last step is a copy within each tile, since in a Repeat only a kernel can write to addresses that move."""

    def __init__(self, graph: Graph, fetcher: Fetcher, sequencer: Sequencer) -> None:
        self._graph, self._fetcher, self._sequencer = graph, fetcher, sequencer
        self._waiting: dict[int | None, list[_Update]] = defaultdict(list)
        """By the Repeat that they are in."""

    def store(self, node: int, state: Hosted, value: Located) -> None:
        self._prepare(node, self._fetcher.home_of(node, state), value)

    def stack(self, node: int, value: Located) -> Stored:
        """The first iteration's part of a new buffer."""
        layout = self._fetcher.spread(value.view.shape)
        buffer = self._sequencer.allocate(node, Storage("stack", layout, self._graph.nodes[node].type.precision))
        self._sequencer.step(buffer, self._sequencer.loop_context.iterations)
        home = Stored(layout, View(layout.shape).then(reshape(value.view.shape)), buffer)
        self._prepare(node, home, value)
        return home

    def _prepare(self, node: int, home: Stored, value: Located) -> None:
        fetch = Fetch(1, home.view.inverse() or (), 0, home.layout, private=self._fetcher.is_state(value))
        storage = Storage("successor", home.layout, self._graph.nodes[node].type.precision)
        successor = self._fetcher.fetch(node, fetch, value, storage).buffer
        self._waiting[self._sequencer.loop_context.loop].append(_Update(node, home, successor))

    def finish(self) -> None:
        """At the end of an iteration, or of the call."""
        if updates := self._waiting.pop(self._sequencer.loop_context.loop, None):
            self._sequencer.barrier()
            for node, home, successor in updates:
                copy = Reshard(
                    home.layout, View(home.layout.shape), home.layout, self._graph.nodes[node].type.precision
                )
                self._sequencer.reshard(node, copy, successor, home.buffer)
