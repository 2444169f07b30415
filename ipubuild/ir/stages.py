"""Execution stages: an operator's plan spelt out, with no addresses and no knowledge of its neighbours."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.views import Move
from ipubuild.ir.work import Work
from ipubuild.target.precision import Precision


class Storage(NamedTuple):
    """One of the operator's buffers. It lives from the first stage that names it to the last."""

    label: str
    layout: ResolvedLayout
    precision: Precision
    depth: int = 1
    """How many of each shard lie back to back."""


@dataclass(frozen=True)
class Fetch:
    """Fill a buffer with a view of an operand. If the bytes are already in place, it is that buffer."""

    operand: int
    """It also numbers the conversion in plan files, so it counts on past the operands if `source` is set."""
    moves: tuple[Move, ...]
    into: int
    home: ResolvedLayout
    """Where the host should write the view, if the operand comes from the host."""
    home_interleaved: bool = False
    source: int | None = None
    """One of the operator's own buffers, to take in place of an operand."""
    private: bool = False
    """Whether the buffer will be written, and so must be nobody else's."""
    any_padding: bool = False
    """Whether its padding may hold anything. A contraction or a reduction needs zeros there."""


@dataclass(frozen=True)
class Collect:
    """Bring partial sums to their owners."""

    reshard: Reshard
    source: int
    into: int


@dataclass(frozen=True)
class Compute:
    work: Work
    buffers: tuple[int, ...]
    """The kernel's operands, the result first."""
    may_overwrite: tuple[int, ...] = ()
    """Buffers that the result may take the place of, if nothing reads them afterwards."""
    keeps_zeros: bool = True
    """Whether the result's padding is zero if that of the other buffers is."""


Stage = Fetch | Collect | Compute


class Execution(NamedTuple):
    """Stages name buffers by their index here."""

    buffers: tuple[Storage, ...]
    stages: tuple[Stage, ...]
    result: int
    result_moves: tuple[Move, ...]
    """From the result buffer's shape to the operator's."""


class ExecutionWriter:
    """Collects an execution's buffers and stages in order."""

    def __init__(self) -> None:
        self._buffers: list[Storage] = []
        self._stages: list[Stage] = []

    def buffer(self, storage: Storage) -> int:
        self._buffers.append(storage)
        return len(self._buffers) - 1

    def add(self, stage: Stage) -> None:
        self._stages.append(stage)

    def fetch(
        self, storage: Storage, operand: int, moves: tuple[Move, ...], home: ResolvedLayout | None = None, **how: Any
    ) -> int:
        """`how` has the other fields of `Fetch`. A host's tensor is by default written where it is used."""
        into = self.buffer(storage)
        self.add(Fetch(operand, moves, into, home or storage.layout, **how))
        return into

    def layout(self, buffer: int) -> ResolvedLayout:
        return self._buffers[buffer].layout

    def finish(self, result: int, moves: tuple[Move, ...]) -> Execution:
        return Execution(tuple(self._buffers), tuple(self._stages), result, moves)
