"""Integer arithmetic, bit operations and permutations. Results are cut to size when they are written."""

from ipubuild.engine.jit import compiled
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import signed
from ipubuild.verify.emulate.state import WORD, Instruction


@compiled(allocates=False)
def integer(operation: int, old: int, b: int, c: int) -> int:
    if operation == Op.ADD:
        return b + c
    if operation == Op.SUB:
        return b - c
    if operation == Op.MUL:
        return signed(b) * signed(c)
    if operation == Op.MIN:
        return min(signed(b), signed(c))
    if operation == Op.MAX:
        return max(signed(b), signed(c))
    if operation == Op.SHL:
        return b << (c & 31)
    if operation == Op.SHR:
        return b >> (c & 31)
    if operation == Op.SHRS:
        return signed(b) >> (c & 31)
    if operation == Op.CMPEQ:
        return int(b == c & WORD)
    if operation == Op.CMPNE:
        return int(b != c)
    if operation == Op.CMPSLT:
        return int(signed(b) < signed(c))
    if operation == Op.CMPULT:
        return int(b < c)
    if operation == Op.MOVZ:
        return c if b else old
    return _unary(operation, b)


@compiled(allocates=False)
def _unary(operation: int, b: int) -> int:
    if operation == Op.ATOM:
        return b
    if operation == Op.ABS:
        return abs(signed(b)) & 0x7FFFFFFF  # The least number gives 0.
    result = 0
    if operation == Op.POPC:
        for bit in range(32):
            result += b >> bit & 1
    elif operation == Op.BITREV8:
        for bit in range(32):
            result |= (b >> bit & 1) << (bit ^ 7)
    else:
        counted = b if operation == Op.CLZ else (b ^ b << 1) & WORD | 1
        while result < 32 and not counted >> 31 - result & 1:
            result += 1
    return result


@compiled(allocates=False)
def bitwise(instruction: Instruction, b: int, c: int) -> int:
    operation = instruction.operation
    if operation == Op.SETZI:
        return b
    if operation == Op.OR:
        return b | c
    if operation == Op.AND:
        return b & c
    if operation == Op.ANDC:
        return b & ~c
    if operation == Op.XOR:
        return b ^ c
    if operation == Op.XNOR:
        return ~(b ^ c)
    if operation == Op.NOT:
        return ~b
    result = 0
    for byte in range(instruction.lanes):
        source = instruction.pattern >> 4 * byte & 15
        result |= ((b if source < 8 else c) >> 8 * (source & 7) & 0xFF) << 8 * byte
    return result
