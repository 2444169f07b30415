"""The proof that a package's buffers and kernel calls obey the chip's memory."""

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls
from ipubuild.ir.package.contents import BufferTable, CodeStep
from ipubuild.ir.phase import element_mask
from ipubuild.support.arrays import Ints
from ipubuild.target import memory
from ipubuild.verify.check.reserved import check_data, refuse


@step(layer="check")
def check_memory(program: tuple[BufferTable, tuple[CodeStep, ...]], reserved: Ints) -> None:
    """Raises `CheckError` if a rule is broken."""
    table, code_steps = program
    tile = np.broadcast_to(np.arange(len(reserved)), table.address.shape)
    held = table.size_bytes > 0
    check_data(tile[held], table.address[held], table.size_bytes[held], reserved, "buffers")
    check_overlaps(table.address, table.size_bytes, table.first, table.last)
    for index, code_step in enumerate(code_steps):
        for batch in code_step.batches:
            for iteration in range(1 if batch.stride_bytes is None else code_step.loop_context.iterations):
                _check_calls(batch.during(iteration), reserved, f"compute phase {index}, {batch.calls.variant.label}")


def check_overlaps(start: Ints, size_bytes: Ints, first: Ints, last: Ints) -> None:
    """Buffers, by row, that are live at the same moment must share no byte on any tile."""
    held, end, tile = size_bytes > 0, start + size_bytes, np.arange(start.shape[1])
    for one in range(len(start)):
        others = np.flatnonzero((first[:one] <= last[one]) & (first[one] <= last[:one]))
        overlap = held[one] & held[others] & (start[one] < end[others]) & (start[others] < end[one])
        if overlap.any():
            other = others[overlap.any(axis=1).argmax()]
            refuse(overlap, tile, f"buffers {other} and {one}", "they overlap while both are live")


def _check_calls(calls: Calls, reserved: Ints, place: str) -> None:
    kernel, tile = calls.variant.kernel, calls.tile[:, None]
    start, size_bytes = calls.operands.astype(np.int64), calls.operand_bytes
    check_data(tile, start, size_bytes, reserved, place)
    refuse(start % kernel.alignment != 0, tile, place, f"an operand is not aligned to {kernel.alignment} bytes")
    refuse(start[:, kernel.interleaved] < memory.INTERLEAVED_START, tile, place, "an operand must be interleaved")
    end = start + size_bytes
    for result in range(kernel.results):
        overlaps = (start[:, [result]] < end) & (start < end[:, [result]]) & (size_bytes > 0)
        in_place = kernel.in_place & (start[:, [result]] == start) & (end[:, [result]] == end)
        refuse((overlaps & ~in_place)[:, result + 1 :], tile, place, "a result overlaps another operand")
    elements = element_mask(start, np.maximum(size_bytes, 1))
    for first, second in kernel.apart:
        shared = elements[:, first] & elements[:, second] != 0
        refuse(shared, calls.tile, place, f"operands {first} and {second} share a memory element")
