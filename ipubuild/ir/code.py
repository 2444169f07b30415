"""Machine code that is not yet tied to an address."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipubuild.support.errors import InputError
from ipubuild.target.instructions.control import AMP_NAMES
from ipubuild.target.instructions.disassembler import listing
from ipubuild.target.instructions.operands import Field

CODE_ALIGNMENT = 8
"""Code is placed at a multiple of this, which keeps its `rpt` bodies aligned."""


@dataclass(frozen=True, slots=True)
class Relocation:
    """A field, zero so far, that is to hold the value of `symbol` plus `addend`."""

    offset: int
    """Of the word, in bytes."""
    field: Field
    symbol: str
    addend: int = 0

    def bits(self, symbol_value: int) -> int:
        value = self.field.of_address(int(symbol_value) + self.addend)
        if value not in self.field.values:
            raise InputError(f"{self.symbol} is {symbol_value:#x}, but its field takes {self.field.legal()}")
        return self.field.pack(value)


@dataclass(frozen=True)
class Code:
    words: NDArray[np.uint32]
    symbols: dict[str, int]
    """Its own labels, as byte offsets."""
    relocations: tuple[Relocation, ...] = ()
    """Uses of its own labels, of other symbols, and of the AMP's immediate."""

    @property
    def size_bytes(self) -> int:
        return self.words.nbytes

    def addresses(self, base: int) -> dict[str, int]:
        return {name: base + offset for name, offset in self.symbols.items()}

    def placed(self, base: int, symbols: Mapping[str, int] | None = None) -> "Code":
        """With its own labels and `symbols` filled in. The relocations of any other symbol remain."""
        if base % CODE_ALIGNMENT:
            raise InputError(f"code cannot be placed at {base:#x}; choose a multiple of {CODE_ALIGNMENT}")
        own, others = self.addresses(base), symbols or {}
        words, remaining = self.words.copy(), []
        for relocation in self.relocations:
            value = own.get(relocation.symbol, others.get(relocation.symbol))
            if value is None:
                remaining.append(relocation)
            else:
                words[relocation.offset // 4] |= relocation.bits(value)
        return Code(words, self.symbols, tuple(remaining))

    def linked(self, base: int, symbols: Mapping[str, int] | None = None) -> NDArray[np.uint32]:
        """The final words. `symbols` must give all that the code does not define, the AMP's immediates included."""
        code = self.placed(base, symbols)
        if missing := sorted({relocation.symbol for relocation in code.relocations}):
            note = "; the AMP's immediates are not public, so they must be given" * (missing[0] in AMP_NAMES)
            raise InputError(f"the code uses {', '.join(missing)}, which nothing defines{note}")
        return code.words

    def listing(self, base: int = 0) -> str:
        """Fields that wait for other symbols show as zero."""
        return listing(self.placed(base).words, base, self.addresses(base))
