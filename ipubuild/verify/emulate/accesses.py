"""Loads and stores."""

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import Csr
from ipubuild.verify.emulate.memory import are_allowed, load, may_access, store
from ipubuild.verify.emulate.operations import Op
from ipubuild.verify.emulate.registers import read, read_pair, signed, write, write_m
from ipubuild.verify.emulate.state import WORD, Context, Instruction, Reason, TileState, fail

_POINTER = (1 << 21) - 1


@compiled(allocates=False)
def access(tile: TileState, context: Context, instruction: Instruction) -> None:
    kinds, values, operation = instruction.kinds, instruction.values, instruction.operation
    size = instruction.bits >> 3
    base, offset = context.m[values[1]], context.m[values[2]]
    if operation == Op.STORE_INDEXED:
        address, moving, step = base, values[1], size * signed(offset)
    else:
        address, moving, step = base + offset, values[2], size * signed(read(context, kinds[3], values[3]))
    address = (address if instruction.is_stepping else address + step) & WORD
    is_storing = operation == Op.STORE or operation == Op.STORE_INDEXED
    if not may_access(context, address, size, is_storing):
        return
    if is_storing:
        store(tile, context, address, size, read(context, kinds[0], values[0]))
    else:
        write(context, kinds[0], values[0], _extended(load(tile, address, size), operation, instruction.bits))
        if size == 16:
            write(context, kinds[0], values[0] + 2, load(tile, address + 8, size))
    if instruction.is_stepping:
        write_m(context, moving, context.m[moving] + step)


@compiled(allocates=False)
def _extended(value: int, operation: int, bits: int) -> int:
    if operation == Op.LOAD_SIGNED:
        return value << 64 - bits >> 64 - bits
    if operation == Op.LOAD_SPREAD:
        return value * (0x01010101 if bits == 8 else 0x00010001)
    return value


@compiled(allocates=False)
def pace(tile: TileState, context: Context, instruction: Instruction) -> None:
    kinds, values, operation = instruction.kinds, instruction.values, instruction.operation
    if operation == Op.TAPACK:
        _pack(context, values[0], context.m[values[1]], context.m[values[2]], context.m[values[3]])
        return
    only_stores = operation == Op.ST64PACE
    loads = 0 if only_stores else 1 if operation == Op.LDST64PACE else 2
    context.is_storing = only_stores or operation == Op.LDST64PACE or operation == Op.LD2XST64PACE
    context.access_count = loads + context.is_storing
    context.sizes[0] = context.sizes[2] = 8
    context.sizes[1] = 4 if operation == Op.LD64A32PACE else 2 if operation == Op.LD64B16PACE else 8
    pair = 1 if only_stores else 2
    _advance(context, values[pair], context.m[values[pair + 1]], values[pair + 2], loads)
    if not are_allowed(context):
        return
    stored = read_pair(context, values[pair - 1])
    if loads:
        write(context, kinds[0], values[0], load(tile, context.addresses[0], context.sizes[0]))
    if loads == 2:
        second = load(tile, context.addresses[1], context.sizes[1])
        if operation == Op.LD2XST64PACE:
            write(context, kinds[0], values[0] + 2, second)
        else:
            write(context, kinds[1], values[1], second * 0x00010001 if operation == Op.LD64B16PACE else second)
    if context.is_storing:
        store(tile, context, context.addresses[loads], context.sizes[loads], stored)


@compiled(inline=True, allocates=False)
def _advance(context: Context, pair: int, strides: int, selectors: int, loads: int) -> None:
    """List the addresses that a packed pair holds, and move each on. Loads use P0 and P1, and a store P2."""
    low, high = context.m[pair & 14], context.m[pair & 14 | 1]
    first, second, third = low & _POINTER, high & _POINTER, low >> 21 | (high >> 21 & 0x3FF) << 11
    context.addresses[0], context.addresses[1] = first, second
    if loads >= 1:
        first += _step(strides, selectors) * context.sizes[0]
    if loads == 2:
        second += _step(strides, selectors >> 2) * context.sizes[1]
    if context.is_storing:
        context.addresses[loads] = third
        third += _step(strides, selectors >> 2 * loads) * context.sizes[loads]
    _pack(context, pair, first, second, third)


@compiled(allocates=False)
def _step(strides: int, selectors: int) -> int:
    selector = selectors & 3
    return strides << 64 - 10 * selector >> 54 if selector else 1


@compiled(allocates=False)
def _pack(context: Context, pair: int, first: int, second: int, third: int) -> None:
    write_m(context, pair, first & _POINTER | (third & 0x7FF) << 21)
    write_m(context, pair + 1, second & _POINTER | (third >> 11 & 0x3FF) << 21)


@compiled(allocates=False)
def load_weights(tile: TileState, context: Context, instruction: Instruction) -> None:
    index, size, address = instruction.values[0], instruction.bits >> 3, context.csr[Csr.CCCSLOAD.value]
    if index >= len(tile.weights) or (size == 16 and index & 1):
        fail(context, Reason.BAD_WEIGHT)
    elif tile.amp_was_used:
        fail(context, Reason.WEIGHTS_IN_USE)
    elif may_access(context, address, size, False):
        for part in range(size >> 3):
            tile.weights[index + part] = load(tile, address + 8 * part, size)
        context.csr[Csr.CCCSLOAD.value] = address + size
        tile.factor_format = 0
        tile.weights_were_changed |= tile.active_workers > 0
