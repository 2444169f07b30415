"""What a package holds, once it is read. `schema.py` says how that is stored."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.calls import Activity, Calls
from ipubuild.ir.data import Data
from ipubuild.ir.graph import Graph, Names, TensorType
from ipubuild.ir.layout.order import Digit
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.model import Source, Tolerance
from ipubuild.ir.phase import Phase
from ipubuild.ir.program_plan import LoopContext
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.score import CallCycles, CycleTable
from ipubuild.ir.views import View
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target.precision import Precision

VERSION_1_CODE_START = 0x74000
"""Version 1 holds no code, but kept standard memory free for it from here on."""


@dataclass(frozen=True)
class Port:
    """Where the host writes a view of a tensor, or reads the tensor that an output is a view of."""

    index: int
    """The tensor's node, or the output's position."""
    view: View
    precision: Precision
    scale: int
    iterations: int
    """Unless 0, the tensor has a first axis this long, and the view is of each part along it."""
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
    stride_bytes: Ints
    """These six are by shard: elements `first` to `first + size` of `block` lie at `address` on `tile`."""

    @property
    def tensor(self) -> TensorType:
        """What the view is of."""
        return TensorType(self.view.base, self.precision, self.scale)


@dataclass(frozen=True)
class Probe:
    """Where an operator's result can be read, once the last calls of the node `producer` have run."""

    producer: int
    port: Port


@dataclass(frozen=True)
class Host:
    tile_count: int
    weights: tuple[Port, ...]
    """Written once. State is among them, with the values that it starts from."""
    inputs: tuple[Port, ...]
    """Written before each call."""
    outputs: tuple[Port, ...]


@dataclass(frozen=True)
class Batch:
    """Calls whose operands are addresses, and the node that they work for."""

    node: int
    calls: Calls
    stride_bytes: Ints | None
    """What each iteration adds to the operands, unless none moves."""
    activity: Activity

    def during(self, iteration: int) -> Calls:
        if self.stride_bytes is None:
            return self.calls
        return dataclasses.replace(self.calls, operands=self.calls.operands + iteration * self.stride_bytes)


@dataclass(frozen=True)
class CodeStep:
    """A compute phase. The package's next exchange follows it if `exchanges`."""

    batches: tuple[Batch, ...]
    exchanges: bool
    loop_context: LoopContext


class Owner(NamedTuple):
    """The node that some consecutive transfers of an exchange work for."""

    node: int
    transfers: int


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
    """By node: the values of weights and of the host's constants, and the test values of inputs that a caller binds."""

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
    """Each field is a section of the file. `transfers` and `rows` are a section for each exchange."""

    names: Names
    graph: Graph
    tolerance: Tolerance
    notes: Notes
    probes: tuple[Probe, ...]
    buffers: BufferTable
    host: Host
    calls: tuple[CodeStep, ...]
    call_cycles: CallCycles
    cycles: CycleTable
    owners: tuple[tuple[Owner, ...], ...]
    """By exchange."""
    transfers: tuple[Phase, ...]
    """What the rows are meant to do, in list order."""
    rows: tuple[ExchangeRows, ...]
    row_start: Ints
    """By tile: the address from which its rows lie one after another."""
    code: MachineCode | None
    """Version 1 has none."""
    weights: Weights
    source: Source | None


def without_owners(buffers: BufferTable, calls: tuple[CodeStep, ...]) -> tuple[BufferTable, tuple[CodeStep, ...]]:
    """What `check` is given, so that its key stays the same when nodes are numbered or named differently."""
    code_steps = tuple(
        dataclasses.replace(step, batches=tuple(dataclasses.replace(batch, node=0) for batch in step.batches))
        for step in calls
    )
    return dataclasses.replace(buffers, node=0 * buffers.node, labels=()), code_steps
