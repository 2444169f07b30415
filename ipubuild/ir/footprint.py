"""The memory that a package's code takes on each tile."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.ir.buffers import row_room
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.moving_words import table_bytes
from ipubuild.ir.package.contents import VERSION_1_CODE_START, CodeStep
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows, row_bytes
from ipubuild.support.arrays import Ints
from ipubuild.target import memory


class Extent(NamedTuple):
    """Where one routine or block lies, by tile."""

    name: str
    executable: bool
    start: Ints
    end: Ints


class Repeat(NamedTuple):
    iterations: int
    exchanges: range


def extents(code: MachineCode) -> list[Extent]:
    found = []
    for routine in code.routines:
        end = routine.address + routine.code.size_bytes * (routine.address > 0)
        found.append(Extent(routine.name, True, routine.address, end))
    for block in (code.control, *code.blocks):
        found.append(Extent(block.name, block.executable, block.address, block.address + block.size_bytes))
    return found


def constants(code: MachineCode) -> list[Extent]:
    """The descriptors and tables, which lie among the buffers."""
    return [part for part in extents(code) if not part.executable and part.start.max() >= memory.DATA_START]


def row_limit(code: MachineCode | None, tile_count: int) -> Ints:
    """By tile: where the room for rows ends, and the code at the top of standard memory starts."""
    if code is None:
        return np.full(tile_count, VERSION_1_CODE_START)
    tops = [
        np.where(part.start >= memory.DATA_START, part.start, memory.CODE_END)
        for part in extents(code)
        if part.executable
    ]
    return np.asarray(np.min(tops, axis=0)[:tile_count])


def budget_parts(code: MachineCode | None, rows: Sequence[ExchangeRows], tile_count: int) -> dict[str, Ints]:
    """By tile: what code and rows take of `memory.TILE_BUDGET_BYTES`. Rows get the rest of the elements they share."""
    own_bytes, limit = row_bytes(rows, tile_count), row_limit(code, tile_count)
    if code is None:
        return {"code": memory.INTERLEAVED_START - limit, "rows": row_room(own_bytes)}
    code_bytes = memory.CODE_END - limit
    sizes = ((part.end - part.start)[:tile_count] for part in constants(code))
    return {"code": sum(sizes, code_bytes), "rows": row_room(own_bytes + code_bytes) - code_bytes}


def repeats(steps: Sequence[CodeStep]) -> list[Repeat]:
    found, first = [], 0
    for loop_context, group in itertools.groupby(steps, lambda step: step.loop_context):
        exchanges = range(first, first := first + sum(step.exchanges for step in group))
        found += [Repeat(loop_context.iterations, exchanges)] * (loop_context.loop is not None)
    return found


def row_end(
    row_start: Ints,
    steps: Sequence[CodeStep],
    code: MachineCode | None,
    phases: Sequence[Phase],
    rows: Sequence[ExchangeRows],
) -> Ints:
    """By tile: where its rows end, with the tables of moving words that follow them."""
    end = row_start + row_bytes(rows, len(row_start))
    for repeat, link in zip(repeats(steps), code.repeats, strict=True) if code else ():
        operands = np.bincount(link.operands.tile, minlength=len(row_start))
        end += table_bytes(sum((rows[index].moving_words(phases[index]) for index in repeat.exchanges), operands))
    return end
