"""Operands in text: registers, control registers, and integer expressions with the operators of C."""

import ast
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

from ipubuild.kernels.assembler import registers
from ipubuild.kernels.assembler.builder import f16_bits
from ipubuild.support.wording import suggestion
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

NAME = r"[A-Za-z_.][\w.]*"

_SPREAD = [spread for single in registers.A for spread in (single.broadcast, single.lower, single.upper)]
_NUMBERED = [*registers.M, *registers.M_PAIRS, *registers.A, *registers.A_PAIRS, *registers.A_QUADS, *_SPREAD]
_NAMED = ("bp", "fp", "lr", "sp", "mworker_base", "mvertex_base", "mzero", "azero", "azeros")
_REGISTERS: dict[str, Register | int] = {
    **{str(register).lower(): register for register in _NUMBERED},
    **{f"${name}": getattr(registers, name) for name in _NAMED},
    **{str(spread).lower().replace("a15", "azero"): spread for spread in _SPREAD[-3:]},
    **{f"$ap{index}": pair for index, pair in enumerate(registers.A_PAIRS)},
    **{f"$aq{index}": quad for index, quad in enumerate(registers.A_QUADS)},
    **{f"${name.lower()}": number for name, number in Csr.__members__.items()},
    **{f"$cwei_{unit}_{phase}": 4 * unit + phase for unit in range(16) for phase in range(4)},
}

_HALF = re.compile(r"([-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?)h", re.IGNORECASE)
_ATOM = re.compile(r"[\w.]+")
_SYMBOL = re.compile(rf"{NAME}|\d+[bf]")
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: abs(left) // abs(right) * (-1 if left * right < 0 else 1),
    ast.Mod: lambda left, right: abs(left) % abs(right) * (-1 if left < 0 else 1),
    ast.LShift: lambda left, right: left << min(right, 128),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


class OperandError(Exception):
    """The text is no operand. The caller knows its place."""


def register_named(text: str) -> Register | int:
    name = text.lower().replace(" ", "")
    if re.search(r"\w [\w$]", text):
        raise OperandError(f"cannot read the operand '{text}'; put commas between operands")
    if name in _REGISTERS:
        return _REGISTERS[name]
    if re.fullmatch(r"\$[am][\d:]+", name):
        legal = (
            "they run from 0 to 15, and a pair such as $a2:3 or a quad such as $a4:7 starts at a multiple of its size"
        )
    else:
        legal = suggestion(name, _REGISTERS)
    raise OperandError(f"there is no register {text}; {legal}")


def evaluate(text: str, value_of: Callable[[str], int]) -> int:
    if "$" in text:
        raise OperandError(f"'{text}' must be a number or a label, and cannot name a register")
    if half := _HALF.fullmatch(text):
        try:
            return f16_bits(float(half[1]))
        except OverflowError:
            raise OperandError(f"{text} is too large for F16, whose largest value is 65504") from None

    def digits(atom: re.Match[str]) -> str:
        return f"({value_of(atom[0]) if _SYMBOL.fullmatch(atom[0]) else _integer(atom[0])})"

    try:
        return _arithmetic(_ATOM.sub(digits, text))
    except ZeroDivisionError:
        raise OperandError(f"{text} divides by zero") from None
    except OverflowError:
        raise OperandError(f"{text} needs more than 64 bits") from None
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        legal = "write a register such as $m0, or numbers and labels joined by + - * / % << >> & | ^ ~"
        raise OperandError(f"cannot read the operand '{text}'; {legal}, with commas between operands") from None


def _integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise OperandError(
            f"{text} is no number; write 12 (with no leading zero), 0xc, 0b1100, or 1.5h for F16"
        ) from None


@functools.lru_cache(maxsize=1 << 12)
def _arithmetic(text: str) -> int:
    if re.search(r"[\d)]\s*\(", text):
        raise SyntaxError
    return _value(ast.parse(text, mode="eval").body)


def _value(node: Any) -> int:
    match node:
        case ast.Constant(int(value)):
            result = value
        case ast.UnaryOp():
            result = _OPERATORS[type(node.op)](_value(node.operand))
        case ast.BinOp():
            result = _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
        case _:
            raise SyntaxError
    if result.bit_length() > 64:
        raise OverflowError
    return result
