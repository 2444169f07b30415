"""The shorthands of Graphcore's assembler."""

import re

from ipubuild.kernels.assembler.instruction import AssemblyError, Instruction, Operand, Symbol, instruction
from ipubuild.kernels.assembler.registers import A, azero, azeros, m14, mzero
from ipubuild.target.instructions.control import UPPER_CSRS, Csr
from ipubuild.target.instructions.operands import Kind, Register

_RENAMED = {"movnz": "movz", "f16v4sisov2amp": "f16v4sisoamp", "f16v4sisov2slic": "f16v4sisoslic"}
_CHOSEN_IMMEDIATES = {
    mnemonic + letter: kind
    for mnemonic in ("add", "cmpeq", "max", "min", "sub")
    for letter, kind in (("s", Kind.SIGNED), ("z", Kind.UNSIGNED))
}
_USAGE = {
    "nop": "no operands",
    "fnop": "no operands",
    "strap": "no operands",
    "mov": "($mN, $mN), ($aN, $aN), ($mN, $aN) or two $a pairs; for a number, use setzi or ldconst",
    "zero": "a register or an $a pair",
    "swap16": "two registers",
    "ldconst": "a register and a number of 32 bits",
}
_PLAIN_ACCESS = re.compile(r"(ld[bsz]?|st)(8|16|32|64|128)(step)?")

ALIASES = frozenset({*_RENAMED, *_CHOSEN_IMMEDIATES, *_USAGE})


def expand(mnemonic: str, operands: tuple[Operand, ...], place: str) -> list[Instruction]:
    """The instructions that a mnemonic stands for. Only `ldconst` can give two."""
    match mnemonic, operands:
        case "ldconst", (Register() as register, int(value)) if -(1 << 31) <= value < 1 << 32:
            low = instruction("setzi", (register, value & 0xFFFFF), place)
            high = value & 0xFFF00000
            return [low, instruction("or", (register, register, high), place)] if high else [low]
        case _ if mnemonic in _CHOSEN_IMMEDIATES:
            return [_with_immediate(instruction(mnemonic[:-1], operands, place), _CHOSEN_IMMEDIATES[mnemonic])]
        case ("get" | "uget", (Register(kind), Csr() as csr)) | ("put" | "uput", (Csr() as csr, Register(kind))):
            if kind is not (wanted := Kind.A if csr >= UPPER_CSRS else Kind.M):
                legal = "$aN" if wanted is Kind.A else "$mN"
                raise AssemblyError(place, f"this control register is reached only through a register {legal}")
    name, spelled = _spell_out(_RENAMED.get(mnemonic, mnemonic), operands)
    if name in _USAGE:
        raise AssemblyError(place, f"{name} takes {_USAGE[name]}")
    return [instruction(name, spelled, place)]


def _with_immediate(chosen: Instruction, kind: Kind) -> Instruction:
    forms = tuple(form for form in chosen.forms if any(field.kind is kind for field in form.fields))
    if not forms:
        raise AssemblyError(chosen.place, f"this form takes an immediate; for registers write {chosen.form.mnemonic}")
    return chosen._replace(forms=forms)


def _spell_out(mnemonic: str, operands: tuple[Operand, ...]) -> tuple[str, tuple[Operand, ...]]:
    match mnemonic, operands:
        case "nop", ():
            return "setzi", (m14, 0)
        case "fnop", ():
            return "setzi", (A[13], 0)
        case "strap", ():
            return "put", (255, mzero)
        case "mov", (Register(Kind.M), Register(Kind.A)):
            return "atom", operands
        case "mov", (Register(Kind.M), Register(Kind.M)) | (Register(Kind.A), Register(Kind.A)):
            return "or", (*operands, 0)
        case "mov", (Register(Kind.A_PAIR), Register(Kind.A_PAIR)):
            return "or64", (*operands, azeros)
        case "zero", (Register(Kind.M),):
            return "or", (*operands, mzero, mzero)
        case "zero", (Register(Kind.A),):
            return "or", (*operands, azero, azero)
        case "zero", (Register(Kind.A_PAIR),):
            return "or64", (*operands, azeros, azeros)
        case "ldconst", (Register(), Symbol()):
            return "setzi", operands
        case "swap16", (target, source):
            return "roll16", (target, source, source)
        case "sub", (target, Register() as source, int(value)):
            return "add", (target, source, -value)
        case "get" | "uget", (Register(Kind.A) as target, number):
            return "uget", (target, _upper(number))
        case "put" | "uput", (number, Register(Kind.A) as source):
            return "uput", (_upper(number), source)
        case _, (data, address, offset) if _PLAIN_ACCESS.fullmatch(mnemonic):
            return mnemonic, (data, mzero, address, offset)
    return mnemonic, operands


def _upper(number: Operand) -> Operand:
    return number - UPPER_CSRS if isinstance(number, Csr) else number
