"""Registers, and the fields of an instruction word that hold operands."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.target.memory import SRAM_START


class Kind(enum.IntEnum):
    """Of operand. Registers come first."""

    M = 0
    M_PAIR = 1
    A = 2
    A_PAIR = 3
    A_QUAD = 4
    A_BROADCAST = 5
    A_LOWER = 6
    A_UPPER = 7
    UNSIGNED = 8
    SIGNED = 9
    TARGET = 10
    VERTEX = 11


BROADCAST_SUFFIXES = {Kind.A_BROADCAST: "B", Kind.A_LOWER: "BL", Kind.A_UPPER: "BU"}
_COUNTS = {Kind.M_PAIR: 2, Kind.A_PAIR: 2, Kind.A_QUAD: 4}


def register_count(kind: Kind) -> int:
    return _COUNTS.get(kind, 1)


@dataclass(frozen=True, slots=True)
class Register:
    """One register, or a pair or a quad from `number` on."""

    kind: Kind
    number: int

    @property
    def file(self) -> str:
        return "m" if self.kind <= Kind.M_PAIR else "a"

    @property
    def singles(self) -> tuple["Register", ...]:
        kind = Kind.M if self.file == "m" else Kind.A
        return tuple(Register(kind, self.number + offset) for offset in range(register_count(self.kind)))

    @property
    def low(self) -> "Register":
        """The first register of a pair, or the first pair of a quad."""
        return self._half(0)

    @property
    def high(self) -> "Register":
        return self._half(1)

    @property
    def broadcast(self) -> "Register":
        """`:B`, this register's F32 in every lane."""
        return self._spread(Kind.A_BROADCAST)

    @property
    def lower(self) -> "Register":
        """`:BL`, this register's low F16 in every lane."""
        return self._spread(Kind.A_LOWER)

    @property
    def upper(self) -> "Register":
        """`:BU`, this register's high F16 in every lane."""
        return self._spread(Kind.A_UPPER)

    def _half(self, index: int) -> "Register":
        if self.kind not in _COUNTS:
            raise ValueError(f"{self} has no halves; only a pair or a quad has")
        return Register(Kind.A_PAIR, self.number + 2 * index) if self.kind is Kind.A_QUAD else self.singles[index]

    def _spread(self, kind: Kind) -> "Register":
        if self.kind is not Kind.A:
            raise ValueError(f"{self} cannot be broadcast; only a single $a register can")
        return Register(kind, self.number)

    def __str__(self) -> str:
        name = f"${self.file}{self.number}"
        if self.kind in _COUNTS:
            return f"{name}:{self.number + _COUNTS[self.kind] - 1}"
        return f"{name}:{BROADCAST_SUFFIXES[self.kind]}" if self.kind in BROADCAST_SUFFIXES else name


class Piece(NamedTuple):
    """A run of bits in a word."""

    position: int
    bits: int


@dataclass(frozen=True, slots=True)
class Field:
    """Where a word holds one operand of `bits` bits."""

    kind: Kind
    bits: int
    pieces: tuple[Piece, ...]
    """Low part first."""
    is_read: bool = True
    is_written: bool = False
    suffix: str = ""

    @property
    def is_register(self) -> bool:
        return self.kind < Kind.UNSIGNED

    @property
    def dropped_bits(self) -> int:
        """The operand's low bits that the word does not hold."""
        return self.bits - sum(piece.bits for piece in self.pieces)

    @property
    def values(self) -> range:
        first = -(1 << self.bits - 1) if self.kind is Kind.SIGNED else 0
        return range(first, first + (1 << self.bits), max(1 << self.dropped_bits, register_count(self.kind)))

    def of_address(self, address: int) -> int:
        """The operand that stands for an address."""
        if self.kind is not Kind.VERTEX:
            return address
        return -1 if address % 4 else (address - SRAM_START) // 4

    def pack(self, value: int) -> int:
        word = 0
        value >>= self.dropped_bits
        for position, bits in self.pieces:
            word |= (value & (1 << bits) - 1) << position
            value >>= bits
        return word

    def unpack(self, word: int) -> int:
        value = 0
        for position, bits in reversed(self.pieces):
            value = value << bits | word >> position & (1 << bits) - 1
        value <<= self.dropped_bits
        if self.kind is Kind.SIGNED:
            return value - (value >> self.bits - 1 << self.bits)
        return value - value % register_count(self.kind)  # The chip ignores the low bits of a pair's or quad's number.

    def legal(self) -> str:
        """What may be written here, for a message."""
        if self.is_register:
            return (
                f"{Register(self.kind, 0)}{self.suffix}".replace("0:1", "N:N+1")
                .replace("0:3", "N:N+3")
                .replace("0", "N")
            )
        values = self.values
        if values.step == 1:
            return f"{values.start} to {values[-1]}"
        return f"a multiple of {values.step:#x} up to {values[-1]:#x}"


WHOLE_WORD = Field(Kind.UNSIGNED, 32, (Piece(0, 32),))
