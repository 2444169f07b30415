"""What both faces build: a list of lines, which is laid out, checked and encoded."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ipubuild.ir.code import Code, Relocation
from ipubuild.kernels.assembler.aliases import expand
from ipubuild.kernels.assembler.instruction import AssemblyError, Instruction, Symbol, Word
from ipubuild.target.instructions.encodings import BRANCHES, BUNDLE_BIT, NOT_IN_RPT, bundle_problem
from ipubuild.target.instructions.operands import WHOLE_WORD


@dataclass(eq=False)
class Statement:
    """An instruction or a bundle."""

    halves: list[Instruction]

    @property
    def first(self) -> Instruction:
        return self.halves[0]

    @property
    def is_bundle(self) -> bool:
        return len(self.halves) == 2

    @property
    def is_rpt(self) -> bool:
        return self.first.form.mnemonic == "rpt"

    def fill(self) -> None:
        """Make a lone instruction a bundle, which takes no longer."""
        if self.is_bundle:
            return
        if self.first.form.is_aux:
            self.halves = expand("nop", (), self.first.place) + self.halves
        else:
            self.halves = self.halves + expand("fnop", (), self.first.place)


@dataclass
class Label:
    name: str
    place: str


@dataclass
class Data:
    value: int | Symbol
    place: str


@dataclass
class Alignment:
    size_bytes: int
    place: str


Line = Statement | Label | Data | Alignment


@dataclass
class Program:
    base: int = 0
    aligns_rpt: bool = False
    """Whether a `rpt` body is moved to a multiple of 8, or is an error if it is not at one."""
    lines: list[Line] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def labels(self) -> dict[str, int]:
        """Their addresses."""
        return _addresses(self._lay_out())

    def code(self) -> Code:
        laid_out = self._lay_out()
        words: list[Word] = []
        for index, (address, line) in enumerate(laid_out):
            words += _encode(line, address)
            if isinstance(line, Statement) and line.is_rpt:
                self._check_body(line.first, address + _size(line, address), laid_out, index + 1)
        relocations = tuple(
            Relocation(4 * index, word.field, word.symbol.name, word.symbol.addend)
            for index, word in enumerate(words)
            if word.symbol and word.field
        )
        offsets = {name: address - self.base for name, address in _addresses(laid_out).items()}
        return Code(np.array([word.bits for word in words], np.uint32), offsets, relocations)

    def _lay_out(self) -> list[tuple[int, Line]]:
        address, laid_out = self.base, []
        for line in self._with_aligned_bodies() if self.aligns_rpt else self.lines:
            laid_out.append((address, line))
            address += _size(line, address)
        return laid_out

    def _with_aligned_bodies(self) -> Iterator[Line]:
        """Fills a lone instruction that runs straight into the `rpt`, and only failing that spends a slot on `nop`."""
        address, lines = self.base, list[Line]()
        spare: Statement | None = None
        for line in self.lines:
            address += _size(line, address)
            if not isinstance(line, Statement):
                spare = None
            elif line.is_rpt:
                spare = spare if line.is_bundle else line
                if address % 8 and spare:
                    spare.fill()
                elif address % 8:
                    lines.append(Statement(expand("nop", (), line.first.place)))
                address += address % 8
                spare = None
            elif line.first.form.mnemonic in BRANCHES or not line.first.form.can_bundle:
                spare = None
            elif not line.is_bundle:
                spare = line
            lines.append(line)
        return iter(lines)

    def _check_body(self, rpt: Instruction, address: int, laid_out: list[tuple[int, Line]], start: int) -> None:
        following = (laid_out[index] for index in range(start, len(laid_out)))
        body = (line for line_address, line in following if _size(line, line_address))
        bundles = rpt.form.fields[1].unpack(rpt.word().bits) + 1
        for count in range(bundles):
            line = next(body, None)
            if not (isinstance(line, Statement) and line.is_bundle):
                problem = f"this rpt repeats {bundles} bundle(s), but {count} follow it; a body holds only bundles"
                if count:
                    raise AssemblyError(rpt.place, problem)
                # A word that was disassembled alone has no body, and must still assemble.
                self.warnings.append(f"{rpt.place}: {problem}")
                return
            if address % 8:
                problem = f"the rpt body starts at {address:#x}, but must start at a multiple of 8"
                raise AssemblyError(rpt.place, f"{problem}; bundle the rpt with fnop, or put a nop before it")
            for half in line.halves:
                if half.form.mnemonic in NOT_IN_RPT:
                    problem = f"{half.form.mnemonic} cannot be in a rpt body; move it out, or loop with brnzdec"
                    raise AssemblyError(half.place, problem)


def _addresses(laid_out: list[tuple[int, Line]]) -> dict[str, int]:
    addresses: dict[str, int] = {}
    for address, line in laid_out:
        if isinstance(line, Label):
            if line.name in addresses:
                raise AssemblyError(line.place, f"the label {line.name} is defined twice; rename one")
            addresses[line.name] = address
    return addresses


def _size(line: Line, address: int) -> int:
    if isinstance(line, Statement):
        return 4 * len(line.halves)
    if isinstance(line, Alignment):
        return -address % line.size_bytes
    return 4 * isinstance(line, Data)


def _encode(line: Line, address: int) -> list[Word]:
    match line:
        case Statement([alone]):
            return [alone.word()]
        case Statement([first, second]):
            main, aux = first.word(), second.word()
            if problem := bundle_problem(main.bits, aux.bits):
                raise AssemblyError(first.place, problem)
            return [word._replace(bits=word.bits | BUNDLE_BIT) for word in (main, aux)]
        case Data(Symbol() as symbol):
            return [Word(0, symbol, WHOLE_WORD)]
        case Data(int(value)):
            if not -(1 << 31) <= value < 1 << 32:
                raise AssemblyError(line.place, f"{value} does not fit a word, which takes -0x80000000 to 0xffffffff")
            return [Word(value & 0xFFFFFFFF)]
        case Alignment():
            return [nop.word() for nop in expand("nop", (), line.place)] * (_size(line, address) // 4)
    return []
