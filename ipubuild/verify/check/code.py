"""The proof that a package's code, descriptors and tables keep clear of each other and of its data."""

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.code import CODE_ALIGNMENT
from ipubuild.ir.footprint import Extent, extents
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.package.contents import BufferTable, CodeStep
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target import memory
from ipubuild.verify.check.reserved import refuse


@step(layer="check")
def check_code(program: tuple[BufferTable, tuple[CodeStep, ...]], code: MachineCode, row_start: Ints) -> None:
    """Raises `CheckError` if a rule is broken. Buffers are known to keep out of the elements from `row_start` on."""
    (table, code_steps), parts = program, extents(code)
    tile_count, tiles = len(row_start), np.arange(len(code.control.address))
    code_start = np.full(len(tiles), memory.INTERLEAVED_START - memory.MAX_CODE_BYTES)
    code_start[:tile_count] = row_start - row_start % memory.STANDARD_ELEMENT_BYTES
    refuse(code.routines[0].address != memory.ENTRY, tiles, "code", "the first routine is not at the entry")
    for index, part in enumerate(parts):
        held = part.end > part.start
        if part.executable:
            allowed = _within(part, memory.ENTRY, memory.FIRST_CODE_END) | _within(part, code_start, memory.CODE_END)
            allowed &= part.start % CODE_ALIGNMENT == 0
            refuse(held & ~allowed, tiles, part.name, "code is misaligned, or lies outside the memory kept for it")
        else:
            allowed = _in_data_memory(part, code_start) | _within(part, memory.COMPLETION, memory.DIRECTORY_END)
            refuse(held & ~allowed, tiles, part.name, "it shares a memory element with code, or lies on a stack")
            start, end = part.start[:tile_count], part.end[:tile_count]
            overlaps = (start < table.address + table.size_bytes) & (table.address < end) & (table.size_bytes > 0)
            refuse(overlaps & (end > start), tiles[:tile_count], part.name, "it overlaps a buffer")
        for other in parts[:index]:
            overlaps = held & (other.end > other.start) & (part.start < other.end) & (other.start < part.end)
            refuse(overlaps, tiles, part.name, f"it overlaps {other.name}")
    for index, code_step in enumerate(code_steps):
        for batch in code_step.batches:
            last, tile = batch.during(code_step.loop_context.iterations - 1), batch.calls.tile[:, None]
            read = Extent("", False, last.operands, last.operands + last.operand_bytes + memory.LOOKAHEAD_BYTES)
            place = f"compute phase {index}, {last.variant.label}"
            refuse(~_in_data_memory(read, code_start[tile]), tile, place, "reading past an operand leaves data memory")


def _within(part: Extent, start: Ints | int, end: Ints | int) -> Bools:
    return np.asarray((part.start >= start) & (part.end <= end))


def _in_data_memory(part: Extent, code_start: Ints) -> Bools:
    return _within(part, memory.DATA_START, code_start) | _within(part, memory.INTERLEAVED_START, memory.SRAM_END)
