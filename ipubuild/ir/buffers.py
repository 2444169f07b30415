"""A program's buffers, and how full they make each tile."""

import enum
from typing import NamedTuple

import numpy as np

from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.target import memory


class Role(enum.StrEnum):
    WEIGHT = "weights"
    CACHED = "cached values"
    STATE = "state"
    INPUT = "inputs"
    ACTIVATION = "activations"

    @property
    def persistent(self) -> bool:
        """Whether it must survive from one call to the next."""
        return self in (Role.WEIGHT, Role.CACHED, Role.STATE)


class Buffer(NamedTuple):
    """A moment is one task of a compute phase, or one whole exchange."""

    node: int
    label: str
    role: Role
    size_bytes: Ints
    """By tile."""
    alignment: int
    interleaved: bool
    """Whether it must lie in interleaved memory. Any other buffer may lie there too."""
    first: int
    last: int
    """The moments between which it is live, both included."""
    stride_bytes: Ints | None = None
    """By tile, if each iteration of a Repeat has its own part: how far apart the parts lie."""


class CodeRoom(NamedTuple):
    """By tile: what a program's code takes from its buffers. The first element, scratch and stacks are set aside."""

    code_bytes: Ints
    """At the top of standard memory, above the rows."""
    constant_bytes: Ints
    """Descriptors and tables."""


class LiveBuffer(NamedTuple):
    node: int
    label: str
    role: Role
    size_bytes: int


class PeakMemory(NamedTuple):
    """One tile at one moment. If it needs more than there is, no placement can exist."""

    tile: int
    moment: int
    live: tuple[LiveBuffer, ...]
    row_bytes: int
    code_bytes: int
    capacity_bytes: int
    interleaved_only: bool

    @property
    def reserved_bytes(self) -> int:
        return self.row_bytes + self.code_bytes

    @property
    def needed_bytes(self) -> int:
        return self.reserved_bytes + sum(buffer.size_bytes for buffer in self.live)

    @property
    def excess_bytes(self) -> int:
        return self.needed_bytes - self.capacity_bytes


def row_room(row_bytes: Ints) -> Ints:
    """Rows and the code above them take whole elements, since nothing that is exchanged may share one with them."""
    return np.asarray(round_up(row_bytes + memory.LOOKAHEAD_BYTES, memory.STANDARD_ELEMENT_BYTES) * (row_bytes > 0))


def live_bytes(buffers: list[Buffer] | tuple[Buffer, ...], tile_count: int) -> Array:
    """By moment and tile."""
    change = np.zeros((max((it.last for it in buffers), default=0) + 2, tile_count), np.int64)
    for buffer in buffers:
        change[buffer.first] += buffer.size_bytes
        change[buffer.last + 1] -= buffer.size_bytes
    return change[:-1].cumsum(axis=0)


def peaks(buffers: tuple[Buffer, ...], row_bytes: Ints, code: CodeRoom) -> tuple[PeakMemory, PeakMemory]:
    """Where memory as a whole is fullest, and where interleaved memory is."""
    executable_bytes = row_room(row_bytes + code.code_bytes)
    # No buffer straddles the two kinds, so one that is larger than standard memory has to be interleaved too.
    standard_bytes = memory.INTERLEAVED_START - memory.DATA_START - executable_bytes
    interleaved = tuple(
        it if it.interleaved else it._replace(size_bytes=it.size_bytes * (it.size_bytes > standard_bytes))
        for it in buffers
    )
    rows, rest = executable_bytes - code.code_bytes, code.code_bytes + code.constant_bytes
    return (
        _fullest(buffers, rows, rest, memory.TILE_BUDGET_BYTES, interleaved_only=False),
        _fullest(interleaved, 0 * rows, 0 * rest, memory.INTERLEAVED_BYTES, interleaved_only=True),
    )


def _fullest(
    buffers: tuple[Buffer, ...], rows: Ints, code: Ints, capacity: int, *, interleaved_only: bool
) -> PeakMemory:
    reserved = rows + code
    moment, tile = divmod(int((live_bytes(buffers, len(reserved)) + reserved).argmax()), len(reserved))
    live = tuple(
        LiveBuffer(buffer.node, buffer.label, buffer.role, int(buffer.size_bytes[tile]))
        for buffer in buffers
        if buffer.first <= moment <= buffer.last and buffer.size_bytes[tile]
    )
    return PeakMemory(tile, moment, live, int(rows[tile]), int(code[tile]), capacity, interleaved_only)
