"""Whether the indices of a package's machine code are all in range. `check` says whether it lies where it may."""

import numpy as np

from ipubuild.ir.footprint import repeats
from ipubuild.ir.machine_code import Block, MachineCode, Routine
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import Array, Ints
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES


def code_is_sound(code: MachineCode, contents: Contents) -> bool:
    tile_count, blocks = contents.host.tile_count, (code.control, *code.blocks)
    if not (code.routines and all(map(_routine_is_sound, code.routines)) and all(map(_block_is_sound, blocks))):
        return False
    last_word = code.control.size_bytes[:tile_count] // 4 - 1
    users = [link.call for link in code.exchanges] + [link.table for link in code.repeats]
    return (
        (len(code.exchanges), len(code.repeats)) == (len(contents.rows), len(repeats(contents.calls)))
        and all(_list_of(user, tile_count, -1, last_word) for user in users)
        and all(_list_of(link.base, tile_count, 0, memory.SRAM_END) for link in code.exchanges)
        and all(
            _list_of(column, link.operands.tile.size, 0, memory.SRAM_END)
            for link in code.repeats
            for column in link.operands
        )
        and all((link.operands.tile < tile_count).all() for link in code.repeats)
    )


def _routine_is_sound(routine: Routine) -> bool:
    code = routine.code
    pieces = (piece for use in code.relocations for piece in use.field.pieces)
    return (
        code.words.ndim == 1
        and _list_of(routine.address, MAX_TILES, 0, memory.SRAM_END)
        and all(0 <= use.offset < code.size_bytes for use in code.relocations)
        and all(0 <= position < position + bits <= 32 for position, bits in pieces)
        and all(0 < use.field.bits <= 32 and use.field.dropped_bits >= 0 for use in code.relocations)
    )


def _block_is_sound(block: Block) -> bool:
    return (
        block.words.ndim == 1
        and _list_of(block.end, MAX_TILES, 0, len(block.words))
        and _list_of(block.first, MAX_TILES, 0, block.end)
        and _list_of(block.address, MAX_TILES, 0, memory.SRAM_END - block.size_bytes)
    )


def _list_of(values: Array, count: int, low: int, high: Ints | int) -> bool:
    return values.shape == (count,) and values.dtype.itemsize >= 4 and bool(np.all((low <= values) & (values <= high)))
