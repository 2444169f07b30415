"""Instruction words as a table of text."""

from collections.abc import Mapping

from ipubuild.support.arrays import Array
from ipubuild.target.instructions.disassembler import listing


def statements(words: Array, base: int, labels: Mapping[str, int] | None = None) -> list[tuple[int | None, str]]:
    """Each line of the listing with its address. A label has none."""
    lines = (line.partition(" # ") for line in listing(words.tolist(), base, labels).splitlines())
    return [(int(address, 16) if address else None, text.rstrip()) for text, _, address in lines]
