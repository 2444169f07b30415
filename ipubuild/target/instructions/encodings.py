"""The table as records, and the rules on which instructions may stand together."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ipubuild.target.instructions import table
from ipubuild.target.instructions.operands import Field, Kind, Piece, Register

BUNDLE_BIT = 1 << 31
"""Set in both words of a bundle."""

BRANCHES = frozenset({"br", "bri", "brz", "brnz", "brneg", "brpos", "brnzdec", "call"})
EXITS = frozenset({"exitz", "exitnz", "exitneg", "exitpos"})
NOT_IN_RPT = BRANCHES | EXITS | {"rpt", "get", "put", "uget", "uput", "trap"}

_KINDS = {
    "m": Kind.M,
    "mm": Kind.M_PAIR,
    "a": Kind.A,
    "aa": Kind.A_PAIR,
    "aaaa": Kind.A_QUAD,
    "aB": Kind.A_BROADCAST,
    "aBL": Kind.A_LOWER,
    "aBU": Kind.A_UPPER,
    "u": Kind.UNSIGNED,
    "s": Kind.SIGNED,
    "target": Kind.TARGET,
    "vertex": Kind.VERTEX,
}
_FIELD = re.compile(r"([=~]?)([a-zA-Z]+)(\d*)@([\d:+]+) ?([^,;]*)")


@dataclass(frozen=True, eq=False)
class Encoding:
    """One form of one instruction."""

    mnemonic: str
    opcode: int
    fields: tuple[Field, ...]
    is_aux: bool
    for_workers: bool
    for_supervisor: bool
    can_bundle: bool
    ignored_bits: int

    @functools.cached_property
    def mask(self) -> int:
        """The bits in which every word of this form equals `opcode`."""
        operand_bits = sum(field.pack(-1) for field in self.fields)
        return 0xFFFFFFFF & ~(operand_bits | self.ignored_bits | BUNDLE_BIT * self.can_bundle)

    def destinations(self, word: int) -> set[Register]:
        written = (Register(field.kind, field.unpack(word)) for field in self.fields if field.is_written)
        return {single for register in written for single in register.singles}


def _fields(text: str) -> Iterator[Field]:
    for role, kind, digits, places, suffix in _FIELD.findall(text):
        bits = int(digits or 4)
        spans = places if ":" in places else f"{places}:{bits}"
        pieces = tuple(Piece(*map(int, span.split(":"))) for span in spans.split("+"))
        yield Field(_KINDS[kind], bits, pieces, role != "=", role != "", suffix)


def _encodings(text: str) -> Iterator[Encoding]:
    for heading, operands, entries in re.findall(r"^(\w[\w ]*): (.*)\n((?: .*\n)+)", text, re.MULTILINE):
        pipeline, contexts, *alone = heading.split()
        fields = tuple(_fields(operands))
        for mnemonic, opcode in re.findall(r"(\w+)=(\w+)", entries):
            yield Encoding(
                mnemonic,
                int(opcode, 16),
                fields,
                is_aux=pipeline == "aux",
                for_workers=contexts != "supervisor",
                for_supervisor=contexts != "worker",
                can_bundle=not alone,
                ignored_bits=sum(1 << int(bit) for bit in re.findall(r"ignores bit (\d+)", operands)),
            )


DOCUMENTED = tuple(_encodings(table.DOCUMENTED))
EXCHANGE = tuple(_encodings(table.EXCHANGE))
ENCODINGS = DOCUMENTED + EXCHANGE


@functools.lru_cache(maxsize=1 << 16)
def encoding_of(word: int) -> Encoding | None:
    return next((encoding for encoding in ENCODINGS if word & encoding.mask == encoding.opcode), None)


@functools.lru_cache(maxsize=1 << 12)
def bundle_problem(first: int, second: int) -> str | None:
    """Why two words cannot form a bundle, if they cannot."""
    main, aux = encoding_of(first), encoding_of(second)
    if main is None or aux is None:
        return "a bundle holds two instructions"
    for half in main, aux:
        if not (half.can_bundle and half.for_workers):
            return f"{half.mnemonic} cannot be in a bundle; write it alone"
    if main.is_aux or not aux.is_aux:
        wrong = f"{main.mnemonic} is an aux one" if main.is_aux else f"{aux.mnemonic} is a main one here"
        return f"a bundle is a main instruction and then an aux one, but {wrong}"
    if shared := main.destinations(first) & aux.destinations(second):
        return f"both halves of the bundle write {min(map(str, shared))}; give them different destinations"
    return None
