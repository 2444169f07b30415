"""The form that a loop has before it is code: operations on values, each of which fills a pair of `$a` registers."""

import enum
import struct
from typing import NamedTuple

from ipubuild.target.precision import Precision


class Area(enum.Enum):
    OPERAND = enum.auto()
    CONSTANT = enum.auto()
    STACK = enum.auto()


class Place(NamedTuple):
    """Somewhere in memory."""

    area: Area
    which: int
    """The number of an operand or of a stack slot, or a constant's 64 bits."""
    size_bytes: int = 8
    position: int = 0
    """In an operand, counted in accesses of this size from the start of the pass."""

    @property
    def is_result(self) -> bool:
        return self.area is Area.OPERAND and self.which == 0


Value = int | Place
"""A number names what an operation made or, once registers are allocated, a pair. A place stands for its contents."""

ZERO = Place(Area.CONSTANT, 0)
"""It is never loaded, since the chip has a pair that is always zero."""


class Part(enum.Enum):
    PAIR = enum.auto()
    LOW = enum.auto()
    HIGH = enum.auto()
    QUAD = enum.auto()
    """The value lies in the first pair, and the instruction reads the second pair too."""
    QUAD_END = enum.auto()
    """The value lies in that second pair, which the instruction does not name."""


class Use(NamedTuple):
    value: Value
    part: Part = Part.PAIR


LOAD, STORE = "ld", "st"


class Operation(NamedTuple):
    """An aux instruction, or a load or a store."""

    mnemonic: str
    target: Use | None
    sources: tuple[Use, ...] = ()
    place: Place | None = None
    """What a load or a store accesses."""
    immediates: tuple[int, ...] = ()


Step = tuple[Operation, ...]
"""One operation, or two that each write half of one value. They are in an order that lets it replace a source."""


def constant_pair(precision: Precision, *lanes: float) -> Place:
    """The lanes are repeated to fill the pair."""
    packed = struct.pack(f"<{len(lanes)}{'f' if precision is Precision.F32 else 'e'}", *lanes)
    return Place(Area.CONSTANT, int.from_bytes(packed * (8 // len(packed)), "little"))
