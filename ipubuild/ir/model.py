"""A model: a graph, with the names and the values that planning never sees."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.ir.data import Data
from ipubuild.ir.graph import Graph, HostType, Names


class Region(NamedTuple):
    """One use of a baked subgraph: which nodes of the model its nodes became."""

    graph: Graph
    nodes: tuple[int, ...]


class Tolerance(NamedTuple):
    """What validation allows. None leaves a limit out."""

    absolute: float | None = None
    relative: float | None = None
    """An element may be off by `absolute + relative x abs(reference)`."""
    cosine: float | None = None
    """What the cosine between result and reference must exceed, for each index of the first axis. See `error_limit`."""


def error_limit(cosine: float) -> float:
    """The error's norm that a limit on the cosine allows, as a share of the reference's.

    A cosine is blind to scale. This is how far apart two vectors of equal length are when they have that cosine.
    """
    return math.sqrt(2 * max(1 - cosine, 0))


class Output(NamedTuple):
    """One of an imported model's outputs: an output of the chip's, or a node of the host's."""

    name: str
    node: int
    dtype: HostType


class Source(NamedTuple):
    """The file that a model was imported from."""

    digest: str
    """Of the file and its external data together."""
    outputs: tuple[Output, ...]
    state: dict[str, str]
    """By input that stays on the chip: the file's output whose value it takes after each call."""


class ModelRefs(NamedTuple):
    """A model's parts as separate objects, so that each step depends only on those that it reads."""

    graph: Ref[Graph]
    names: Ref[Names]
    data: tuple[tuple[int, Ref[Data]], ...]
    """Each tensor is an object of its own, which other models and builds can share."""
    tolerance: Ref[Tolerance]
    source: Ref[Source | None]
    baked: tuple[Region, ...]


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    names: Names
    data: dict[int, Data]
    """By node: the values of weights and of the host's constants, and the test values of inputs that a caller binds."""
    tolerance: Tolerance
    baked: tuple[Region, ...] = ()
    source: Source | None = None

    def refs(self) -> ModelRefs:
        data = tuple((node, refer(values)) for node, values in sorted(self.data.items()))
        return ModelRefs(
            refer(self.graph), refer(self.names), data, refer(self.tolerance), refer(self.source), self.baked
        )
