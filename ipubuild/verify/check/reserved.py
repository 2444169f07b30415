"""The memory that holds code and rows, which data must keep out of.

Instruction fetch reads 64 bytes past the code, and a kernel may read as far past an operand, so the last 64 bytes of
each area stay free.
"""

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.footprint import row_end, row_limit
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.package.contents import BufferTable, CodeStep
from ipubuild.ir.phase import Phase, element_mask
from ipubuild.ir.rows import ROW_ALIGNMENT, ExchangeRows
from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import memory

_MISPLACED_ROW = "a row is misaligned, or lies outside the executable memory that is free"


@step(layer="check")
def reserved_elements(row_start: Ints) -> Ints:
    """By tile, the mask of the elements from its first row to the end of standard memory.

    The rows' lengths do not change it, so a new schedule for one exchange checks nothing else again.
    """
    misplaced = (row_start < memory.DATA_START) | (row_start > memory.INTERLEAVED_START)
    refuse(misplaced | (row_start % ROW_ALIGNMENT != 0), np.arange(len(row_start)), "rows", _MISPLACED_ROW)
    return element_mask(row_start, memory.INTERLEAVED_START - row_start)


@step(layer="check")
def check_row_room(
    program: tuple[BufferTable, tuple[CodeStep, ...]],
    code: MachineCode | None,
    row_start: Ints,
    phases: tuple[Phase, ...],
    exchanges: tuple[ExchangeRows, ...],
) -> None:
    _, code_steps = program
    end, tile_count = row_end(row_start, code_steps, code, phases, exchanges), len(row_start)
    refuse((end > row_limit(code, tile_count)) & (end > row_start), np.arange(tile_count), "rows", _MISPLACED_ROW)


def check_data(tile: Ints, address: Ints, size_bytes: Ints, reserved: Ints, place: str) -> None:
    refuse(address < memory.DATA_START, tile, place, "data lies in the runtime's memory")
    shares = element_mask(address, np.maximum(size_bytes, 1)) & reserved[tile] != 0
    refuse(shares, tile, place, "data shares a memory element with code or rows")


def refuse(wrong: Bools, tile: Ints, place: str, rule: str) -> None:
    if wrong.any():
        raise CheckError(f"{place}, tile {np.broadcast_to(tile, wrong.shape).flat[wrong.argmax()]}: {rule}")
