"""One instruction: choosing its form by its operands, and making its word."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.instructions.encodings import ENCODINGS, Encoding
from ipubuild.target.instructions.operands import Field, Kind, Register


class AssemblyError(InputError):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(place, problem)

    def __str__(self) -> str:
        return ": ".join(self.args)


@dataclass(frozen=True, slots=True)
class Symbol:
    """An address or other number that is filled in when the code is placed."""

    name: str
    addend: int = 0

    def __add__(self, offset: int) -> "Symbol":
        return Symbol(self.name, self.addend + offset)

    def __sub__(self, offset: int) -> "Symbol":
        return self + -offset

    def __str__(self) -> str:
        return self.name


Operand = Register | Symbol | int


class Word(NamedTuple):
    bits: int
    symbol: Symbol | None = None
    field: Field | None = None
    """Where the symbol goes."""


def _preference(encoding: Encoding) -> tuple[bool, int]:
    """Signed before unsigned, as in Graphcore's own code; and low bits before high ones."""
    is_signed = any(field.kind is Kind.SIGNED for field in encoding.fields)
    return not is_signed, sum(field.bits for field in encoding.fields)


FORMS: dict[str, list[Encoding]] = {}
for _encoding in sorted(ENCODINGS, key=_preference):
    FORMS.setdefault(_encoding.mnemonic, []).append(_encoding)


class Instruction(NamedTuple):
    forms: tuple[Encoding, ...]
    """Those that take such operands, best first. They differ only in the range of their immediate."""
    operands: tuple[Operand, ...]
    place: str

    @property
    def form(self) -> Encoding:
        return self.forms[0]

    def word(self) -> Word:
        if word := _encode(self.forms, self.operands):
            return word
        for position, operand in enumerate(self.operands):
            fields = [form.fields[position] for form in self.forms]
            if not any(_fits(field, operand) for field in fields):
                legal = ", or ".join(dict.fromkeys(field.legal() for field in fields))
                problem = f"operand {position + 1} of {self.form.mnemonic} is {operand}, but must be {legal}"
                raise AssemblyError(self.place, problem)
        raise AssemblyError(self.place, f"{self.form.mnemonic} can take only one symbol")


def instruction(mnemonic: str, operands: tuple[Operand, ...], place: str) -> Instruction:
    if mnemonic not in FORMS:
        raise AssemblyError(place, f"there is no instruction {mnemonic}; {suggestion(mnemonic, FORMS)}")
    kinds = tuple(operand.kind if isinstance(operand, Register) else None for operand in operands)
    if forms := _forms_taking(mnemonic, kinds):
        return Instruction(forms, operands, place)
    given = ", ".join(map(str, operands)) or "no operands"
    legal = (", ".join(field.legal() for field in form.fields) for form in FORMS[mnemonic])
    raise AssemblyError(place, f"{mnemonic} does not take {given}; it takes " + " or ".join(f"({x})" for x in legal))


@functools.cache
def _forms_taking(mnemonic: str, kinds: tuple[Kind | None, ...]) -> tuple[Encoding, ...]:
    return tuple(
        form for form in FORMS[mnemonic] if kinds == tuple(f.kind if f.is_register else None for f in form.fields)
    )


def _fits(field: Field, operand: Operand) -> bool:
    if isinstance(operand, Symbol):
        return True
    return (operand.number if isinstance(operand, Register) else int(operand)) in field.values


@functools.lru_cache(maxsize=1 << 14)
def _encode(forms: tuple[Encoding, ...], operands: tuple[Operand, ...]) -> Word | None:
    for form in forms:
        if not all(map(_fits, form.fields, operands)):
            continue
        word = Word(form.opcode)
        for field, operand in zip(form.fields, operands, strict=True):
            if not isinstance(operand, Symbol):
                value = operand.number if isinstance(operand, Register) else int(operand)
                word = word._replace(bits=word.bits | field.pack(value))
            elif word.symbol:
                return None
            else:
                word = Word(word.bits, operand, field)
        return word
    return None
