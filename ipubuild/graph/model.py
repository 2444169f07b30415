"""A model: a graph, with the names and the values that planning never sees."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.graph.data import Data
from ipubuild.graph.nodes import Graph, Names


class Region(NamedTuple):
    """One use of a baked subgraph: which nodes of the model its nodes became."""

    graph: Graph
    nodes: tuple[int, ...]


class ModelRefs(NamedTuple):
    """A model's parts as separate objects, so that each step depends only on those that it reads."""

    graph: Ref[Graph]
    names: Ref[Names]
    data: Ref[dict[int, Data]]
    baked: tuple[Region, ...]


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    names: Names
    data: dict[int, Data]
    """By node: each weight's values, and each input's test values."""
    baked: tuple[Region, ...] = ()

    def refs(self) -> ModelRefs:
        return ModelRefs(refer(self.graph), refer(self.names), refer(self.data), self.baked)
