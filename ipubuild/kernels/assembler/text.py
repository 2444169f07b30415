"""The assembler's face for plain text.

The syntax is Graphcore's, with no preprocessor. A file is UTF-8, of at most 16 MiB.
- A statement ends at a line's end or at `;`. Comments are `#`, `//` and `/* */`.
- A label is a name or a number: `1f` is the next `1:`, and `1b` the one before. Branch targets are byte addresses.
- Numbers are `12`, `0xc`, `0b1100`, and `1.5h` for the bits of an F16. Operators have the precedence of C.
- Registers include `$sp`, `$lr`, `$mzero`, `$azeros`, `$ap1`, `$aq1`, and control registers such as `$WSR`.
- The directives are `.long`, `.align BYTES`, and `.equ` or `.set`. With `.allow_optimizations`, `rpt` bodies align
  themselves. `.text`, `.globl`, `.global`, `.type`, `.size`, `.worker` and `.supervisor` do nothing.
A `rpt` with no bundle after it gets only a warning, so that a word that was disassembled alone still assembles.
"""

import collections
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipubuild.kernels.assembler.aliases import ALIASES, expand
from ipubuild.kernels.assembler.expressions import NAME, OperandError, evaluate, register_named
from ipubuild.kernels.assembler.instruction import FORMS, AssemblyError, Instruction, Operand
from ipubuild.kernels.assembler.program import Alignment, Data, Label, Program, Statement
from ipubuild.kernels.assembler.source import Definition, Item, Phrase, parse
from ipubuild.support.wording import suggestion
from ipubuild.target.instructions.control import AMP_NAMES
from ipubuild.target.instructions.operands import Kind
from ipubuild.target.memory import SRAM_START, STANDARD_ELEMENT_BYTES

_MAX_PASSES = 16
_SUFFIXED = re.compile(r"(\$.*?) ?(\+=|\+\+|>>|@)?")
_IGNORED = (".text", ".globl", ".global", ".type", ".size", ".worker", ".supervisor")
_DIRECTIVES = {
    ".long": "one or more numbers",
    ".align": f"a power of two up to {STANDARD_ELEMENT_BYTES}, in bytes",
    ".equ": "a name and a number",
    ".set": "a name and a number",
    ".allow_optimizations": "no operands",
}


class Assembled(NamedTuple):
    words: NDArray[np.uint32]
    symbols: dict[str, int]
    """The addresses of labels, and the values of `.equ`."""
    warnings: list[str]


def assemble(text: str, base: int = SRAM_START, file: str = "text") -> Assembled:
    """Words to be stored at `base`. The text is read again until every label keeps its address."""
    items = list(parse(text, file))
    symbols: dict[str, int] = {}
    for _ in range(_MAX_PASSES):
        reading = _Reading(items, base, symbols)
        if reading.symbols == symbols:
            if reading.unknown:
                raise reading.unknown
            words = reading.program.code().words
            emptiness = [] if len(words) else [f"{file}: there is no instruction or data in it"]
            return Assembled(words, symbols, reading.program.warnings + emptiness)
        symbols = reading.symbols
    raise AssemblyError(file, "the labels never settle; make no .equ, .align or ldconst depend on its own result")


class _Reading:
    """One pass over the text, with the symbols that the pass before found."""

    def __init__(self, items: list[Item], base: int, earlier: dict[str, int]) -> None:
        self.program = Program(base)
        self.unknown: AssemblyError | None = None
        self._earlier = earlier
        self._constants: dict[str, int] = {}
        self._numbered: collections.Counter[str] = collections.Counter()
        for item in items:
            self._read(item)
        self.symbols = self._constants | self.program.labels()

    def _read(self, item: Item) -> None:
        lines = self.program.lines
        if isinstance(item, Definition):
            self._refuse_constant(item.name, item.place)
            self._numbered[item.name] += 1
            name = f"{item.name}#{self._numbered[item.name]}" if item.name.isdigit() else item.name
            lines.append(Label(name, item.place))
        elif isinstance(item, list):
            halves = [instruction for phrase in item for instruction in self._instructions(phrase)]
            if len(halves) > 2 or any(phrase.name == "ldconst" for phrase in item):
                raise AssemblyError(halves[0].place, "ldconst cannot be in a bundle; use setzi, then or")
            lines.append(Statement(halves))
        elif not item.name.startswith("."):
            lines += [Statement([instruction]) for instruction in self._instructions(item)]
        elif item.name not in _IGNORED:
            self._directive(item)

    def _directive(self, phrase: Phrase) -> None:
        name, operands, place = phrase
        match name, operands:
            case ".long", (_, *_):
                self.program.lines += [Data(self._number(operand, place) or 0, place) for operand in operands]
            case ".align", (text,) if _is_alignment(size := self._number(text, place)):
                self.program.lines.append(Alignment(size or 1, place))
            case ".equ" | ".set", (symbol, text) if re.fullmatch(NAME, symbol):
                self._refuse_constant(symbol, place)
                if symbol in self._numbered:
                    raise AssemblyError(place, f"{symbol} is a label already; rename one")
                if (value := self._number(text, place)) is not None:
                    self._constants[symbol] = value
            case ".allow_optimizations", ():
                self.program.aligns_rpt = True
            case _ if name in _DIRECTIVES:
                raise AssemblyError(place, f"{name} takes {_DIRECTIVES[name]}")
            case _:
                raise AssemblyError(place, f"there is no directive {name}; {suggestion(name, _DIRECTIVES)}")

    def _refuse_constant(self, name: str, place: str) -> None:
        if name in self._constants:
            raise AssemblyError(place, f"{name} is defined twice; rename one")

    def _instructions(self, phrase: Phrase) -> list[Instruction]:
        name, texts, place = phrase
        if name not in FORMS and name not in ALIASES:
            raise AssemblyError(
                place, f"there is no instruction {name}; {suggestion(name, [*FORMS, *sorted(ALIASES)])}"
            )
        instructions = expand(name, tuple(self._operand(text, place) for text in texts), place)
        _check_suffixes(phrase, instructions[0])
        return [_with_vertex_address(instruction) for instruction in instructions]

    def _operand(self, text: str, place: str) -> Operand:
        if not (register := _SUFFIXED.fullmatch(text)):
            return self._number(text, place) or 0
        try:
            return register_named(register[1])
        except OperandError as error:
            raise AssemblyError(place, str(error)) from None

    def _number(self, text: str, place: str) -> int | None:
        """None if it needs a symbol that is not known yet."""
        try:
            return evaluate(text, self._symbol)
        except OperandError as error:
            raise AssemblyError(place, str(error)) from None
        except _UnknownSymbolError as error:
            self.unknown = self.unknown or AssemblyError(place, self._missing(str(error)))
            return None

    def _symbol(self, name: str) -> int:
        key = name
        if name[0].isdigit():  # `1b` is the nearest `1:` before, and `1f` the nearest after.
            key = f"{name[:-1]}#{self._numbered[name[:-1]] + name.endswith('f')}"
        value = self._constants.get(key, self._earlier.get(key))
        if value is None:
            raise _UnknownSymbolError(name)
        return value

    def _missing(self, name: str) -> str:
        if name in AMP_NAMES:
            return f"the AMP's immediates are not public; take this one from the SDK, and write .equ {name}, VALUE"
        known = [symbol for symbol in self._earlier if "#" not in symbol]
        return f"there is no label {name}; " + (suggestion(name, known) if known else "define it, or use a number")


class _UnknownSymbolError(Exception):
    pass


def _is_alignment(size: int | None) -> bool:
    return size is None or (0 < size <= STANDARD_ELEMENT_BYTES and size.bit_count() == 1)


def _check_suffixes(phrase: Phrase, instruction: Instruction) -> None:
    """An alias may have left out a register, so operands are matched from the end."""
    for text, field in zip(reversed(phrase.operands), reversed(instruction.form.fields), strict=False):
        register = _SUFFIXED.fullmatch(text)
        if register is None or (suffix := register[2] or "") == field.suffix:
            continue
        if not (phrase.name == "stm32step" and field.is_written and suffix == "+="):
            raise AssemblyError(phrase.place, f"{phrase.name} needs {register[1]}{field.suffix} in place of {text}")


def _with_vertex_address(instruction: Instruction) -> Instruction:
    """The last operand of `run` is an address or a count of words. No count is as large as an address."""
    *others, last = instruction.operands
    field = instruction.form.fields[-1]
    if field.kind is Kind.VERTEX and isinstance(last, int) and last >= SRAM_START and last % 4 == 0:
        return instruction._replace(operands=(*others, field.of_address(last)))
    return instruction
