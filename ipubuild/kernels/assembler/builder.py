"""The assembler's face for kernels: Python functions that read like the listing that they make.

asm = Assembler()
asm.ld64step(a0_1, mzero, source, 1)
with asm.rpt(count):
    asm.ld64step(a0_1, mzero, source, 1) | asm.f16v4acc(a0_1)
asm.exitz(mzero)
code = asm.code()

Every instruction and alias is a method; `and_`, `or_` and `not_` take an underscore. `main | aux` is a bundle. A string
operand names a label, and `asm.external("table") + 8` a symbol that is given when the code is placed. The `Code` may be
placed at any multiple of 8.
"""

import functools
import inspect
import operator
import struct
from collections.abc import Callable, Iterable
from typing import SupportsIndex

from ipubuild.ir.code import CODE_ALIGNMENT, Code
from ipubuild.kernels.assembler.aliases import ALIASES, expand
from ipubuild.kernels.assembler.instruction import FORMS, AssemblyError, Operand, Symbol
from ipubuild.kernels.assembler.program import Alignment, Data, Label, Program, Statement
from ipubuild.support.wording import suggestion
from ipubuild.target.instructions.control import AMP_F16_NAMES, AMP_F32_NAMES, AMP_NAMES
from ipubuild.target.instructions.operands import Register

AMP_F16 = tuple(map(Symbol, AMP_F16_NAMES))
"""The last operand of an F16 or FP8 AMP instruction, by phase."""
AMP_F32 = tuple(map(Symbol, AMP_F32_NAMES))

Argument = Register | Symbol | str | SupportsIndex
"""A string names a label."""


def f16_bits(low: float, high: float = 0.0) -> int:
    return int.from_bytes(struct.pack("<ee", low, high), "little")


def f32_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


class Emitted:
    """An instruction that was just emitted. `main | aux` makes a bundle of two, and `with` gives a `rpt` its body."""

    def __init__(self, program: Program, statements: list[Statement]) -> None:
        self._program = program
        self._statements = statements

    def __or__(self, aux: "Emitted") -> "Emitted":
        both = self._statements + aux._statements
        bundle = both[0]
        if sum(len(statement.halves) for statement in both) != 2 or self._program.lines[-2:] != both:
            raise AssemblyError(bundle.first.place, "a bundle joins two single instructions, emitted in that order")
        bundle.halves += both[1].halves
        self._program.lines.pop()
        return self

    def __enter__(self) -> None:
        if not self._statements[0].is_rpt:
            raise AssemblyError(self._statements[0].first.place, "only rpt takes a block")
        self._body_start = len(self._program.lines)

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            return
        body = [line for line in self._program.lines[self._body_start :] if isinstance(line, Statement)]
        statement = self._statements[0]
        rpt = statement.first
        if not 1 <= len(body) <= 256:
            raise AssemblyError(rpt.place, f"the rpt body has {len(body)} bundles, but must have 1 to 256")
        for bundle in body:
            bundle.fill()
        statement.halves[0] = rpt._replace(operands=(rpt.operands[0], len(body) - 1))


class Assembler:
    """Every mnemonic and alias is a method. Python's keywords take an underscore: `and_`, `or_` and `not_`."""

    def __init__(self) -> None:
        self._program = Program(aligns_rpt=True)
        self._external = set(AMP_NAMES)
        self._first_uses: dict[str, str] = {}
        self._label_count = 0

    def __getattr__(self, name: str) -> Callable[..., Emitted]:
        mnemonic = name.removesuffix("_")
        if mnemonic not in FORMS and mnemonic not in ALIASES:
            raise AttributeError(f"there is no instruction {name}; {suggestion(name, [*FORMS, *sorted(ALIASES)])}")
        return functools.partial(self.emit, mnemonic)

    def emit(self, mnemonic: str, *arguments: Argument) -> Emitted:
        place = _caller()
        operands = tuple(self._operand(argument, place) for argument in arguments)
        statements = [Statement([instruction]) for instruction in expand(mnemonic, operands, place)]
        self._program.lines += statements
        return Emitted(self._program, statements)

    def rpt(self, count: Register | SupportsIndex) -> Emitted:
        """For `with`. The block counts and aligns itself, and its lone instructions become bundles."""
        return self.emit("rpt", count, -1)

    def label(self, name: str | Symbol) -> Symbol:
        """Name the next address."""
        self._program.lines.append(Label(str(name), _caller()))
        return Symbol(str(name))

    def new_label(self, stem: str = "label") -> Symbol:
        """A name that is not yet taken, for code that is emitted more than once. `label` gives it its address."""
        self._label_count += 1
        return Symbol(f".{stem}{self._label_count}")

    def external(self, name: str) -> Symbol:
        """A symbol that is defined elsewhere, and given when the code is placed."""
        self._external.add(name)
        return Symbol(name)

    def align(self) -> None:
        """Pad with `nop` to a multiple of 8. A branch to a bundle that is not at one takes a slot more."""
        self._program.lines.append(Alignment(CODE_ALIGNMENT, _caller()))

    def long(self, values: Iterable[Symbol | str | SupportsIndex]) -> None:
        """Words of data."""
        place = _caller()
        self._program.lines += [Data(self._number(value, place), place) for value in values]

    def code(self) -> Code:
        code = self._program.code()
        for name, place in self._first_uses.items():
            if name not in code.symbols and name not in self._external:
                raise AssemblyError(place, f"there is no label {name}; {suggestion(name, code.symbols)}")
        return code

    def _operand(self, argument: Argument, place: str) -> Operand:
        return argument if isinstance(argument, Register) else self._number(argument, place)

    def _number(self, argument: Symbol | str | SupportsIndex, place: str) -> Symbol | int:
        if isinstance(argument, int):
            return argument
        if isinstance(argument, str | Symbol):
            symbol = Symbol(argument) if isinstance(argument, str) else argument
            self._first_uses.setdefault(symbol.name, place)
            return symbol
        if not isinstance(argument, SupportsIndex):
            raise AssemblyError(place, f"{argument!r} is no register, label or integer; for a float, use its bits")
        return operator.index(argument)


def _caller() -> str:
    """The file and line of the kernel."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "kernel"
