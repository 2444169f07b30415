"""Copying a model node by node, for passes that change some of it."""

import dataclasses
from collections.abc import Iterable

from ipubuild.frontend.draft import Draft
from ipubuild.ir.data import Data
from ipubuild.ir.graph import Graph, Names, Node
from ipubuild.ir.model import Model


class Rebuild:
    def __init__(self, model: Model) -> None:
        self.model, self.draft = model, Draft()
        self.became: dict[int, int] = {}

    def add(self, node: Node, name: str, data: Data | None = None) -> int:
        """`name` gets a suffix if it is taken."""
        while name in self.draft.names:
            name += "_"
        index = self.draft.append(node, name)._node
        if data is not None:
            self.draft.data[index] = data
        return index

    def copy(self, index: int, operands: Iterable[int] | None = None) -> None:
        node = self.model.graph.nodes[index]
        operands = tuple(map(self.of, node.operands) if operands is None else operands)
        name, data = self.model.names.nodes[index], self.model.data.get(index)
        self.became[index] = self.add(node._replace(operands=operands), name, data)

    def of(self, index: int) -> int:
        """Weights are copied when they are first needed, so those that nothing needs are dropped."""
        if index not in self.became:
            self.copy(index)
        return self.became[index]

    def finish(self) -> Model:
        outputs, draft = tuple(map(self.of, self.model.graph.outputs)), self.draft
        graph = Graph(tuple(draft.nodes), outputs, tuple(draft.loops))
        names = Names(tuple(draft.names), self.model.names.outputs)
        return dataclasses.replace(self.model, graph=graph, names=names, data=draft.data)
