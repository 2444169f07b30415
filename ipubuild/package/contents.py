"""What a package holds. The field names of these classes, and of those inside them, are the stored format."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.arrays import Bools, Ints
from ipubuild.exchange.phase import Phase
from ipubuild.exchange.rows import Rows
from ipubuild.graph.data import Data
from ipubuild.graph.nodes import Graph, Names
from ipubuild.graph.views import View
from ipubuild.layout.order import Digit
from ipubuild.target.kernels import Calls
from ipubuild.target.precision import Precision


@dataclass(frozen=True)
class Port:
    """Where the host writes a view of a tensor, or reads the tensor that an output is a view of."""

    index: int
    """The tensor's node, or the output's position."""
    view: View
    precision: Precision
    digits: tuple[Digit, ...]
    start: Ints
    stop: Ints
    extent: Ints
    """These three are by block and axis; `extent` includes padding."""
    block: Ints
    first: Ints
    size: Ints
    tile: Ints
    address: Ints
    """These five are by shard: elements `first` to `first + size` of `block` lie at `address` on `tile`."""


@dataclass(frozen=True)
class Host:
    tile_count: int
    weights: tuple[Port, ...]
    """Written once."""
    inputs: tuple[Port, ...]
    """Written before each call."""
    outputs: tuple[Port, ...]


@dataclass(frozen=True)
class CodeStep:
    """A compute phase, whose calls hold addresses. The package's next exchange follows it if `exchanges`."""

    calls: tuple[Calls, ...]
    exchanges: bool
    iterations: int
    """How often it runs in a call; 0 if it runs in the first call only."""


@dataclass(frozen=True)
class PlacedRows:
    exchanges: tuple[Rows, ...]
    address: Ints
    """By exchange and tile."""


@dataclass(frozen=True)
class BufferTable:
    """Arrays by buffer; `address` and `size_bytes` by tile too. `first` and `last` are moments."""

    node: Ints
    labels: tuple[str, ...]
    roles: tuple[str, ...]
    interleaved: Bools
    first: Ints
    last: Ints
    address: Ints
    size_bytes: Ints


@dataclass(frozen=True)
class Weights:
    """Each weight's values and each input's test values, by node."""

    seed: int
    data: dict[int, Data]


class Decision(NamedTuple):
    name: str
    value: str | int | bool


@dataclass(frozen=True)
class OperatorNote:
    node: int
    decisions: tuple[Decision, ...]
    layout: str
    buffer: int
    reuse: str


@dataclass(frozen=True)
class TaskNote:
    superstep: int
    moment: int
    node: int
    what: str
    buffers: tuple[int, ...]


@dataclass(frozen=True)
class Notes:
    """The plan, for people. Nothing that runs or checks a package reads it."""

    operators: tuple[OperatorNote, ...]
    tasks: tuple[TaskNote, ...]


@dataclass(frozen=True)
class Contents:
    """Each field is a section with a digest of its own, so that a step can depend on some and not others."""

    names: Names
    graph: Graph
    notes: Notes
    buffers: BufferTable
    host: Host
    calls: tuple[CodeStep, ...]
    transfers: tuple[Phase, ...]
    """What the rows are meant to do, in list order."""
    rows: PlacedRows
    weights: Weights
