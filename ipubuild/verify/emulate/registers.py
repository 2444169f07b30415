"""Reading and writing operands. A pair is one integer, its first register lowest."""

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.operands import Kind
from ipubuild.verify.emulate.state import WORD, Context

GENERAL_M, GENERAL_A = 12, 8
"""Writes to registers from these on are dropped."""

EACH_HALF = 0x0001_0001_0001_0001


@compiled(allocates=False)
def read(context: Context, kind: int, value: int) -> int:
    """An operand; of a quad, its low pair."""
    if kind >= Kind.UNSIGNED:
        return value
    number = value & 15
    if kind == Kind.M:
        return int(context.m[number])
    if kind == Kind.A_PAIR or kind == Kind.A_QUAD:
        return read_pair(context, number)
    single: int = context.a[number]
    if kind == Kind.A:
        return single
    if kind == Kind.A_BROADCAST:
        return single | single << 32
    return (single & 0xFFFF if kind == Kind.A_LOWER else single >> 16) * EACH_HALF


@compiled(allocates=False)
def read_pair(context: Context, number: int) -> int:
    return int(context.a[number & 14] | context.a[number & 14 | 1] << 32)


@compiled(allocates=False)
def write(context: Context, kind: int, number: int, value: int) -> None:
    """A register; of an $a pair or quad, two."""
    if kind == Kind.M:
        write_m(context, number, value)
    elif number < GENERAL_A:
        context.a[number & 7] = value & WORD
        if kind != Kind.A:
            context.a[number & 7 | 1] = value >> 32 & WORD


@compiled(allocates=False)
def write_m(context: Context, number: int, value: int) -> None:
    if number < GENERAL_M:
        context.m[number & 15] = value & WORD


@compiled(allocates=False)
def lane(value: int, index: int, bits: int) -> int:
    return value >> (index * bits & 63) & (1 << bits) - 1


@compiled(allocates=False)
def signed(value: int) -> int:
    """The low 32 bits, as a signed number."""
    return value << 32 >> 32
