"""The proof that a package obeys the chip: its rows are played, and its memory is searched for collisions."""

import numpy as np

from ipubuild.backend.scoring import ROW_ALIGNMENT, row_sizes
from ipubuild.engine.step import step
from ipubuild.ir.buffers import ROW_LOOKAHEAD_BYTES
from ipubuild.ir.calls import Calls
from ipubuild.ir.package.contents import BufferTable, CodeStep, PlacedRows, Played
from ipubuild.ir.phase import element_mask
from ipubuild.ir.repeat import Patches, SteppedPhase
from ipubuild.ir.rows import Rows
from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import memory
from ipubuild.verify.check.rows import check_rows


@step(layer="check")
def check(
    buffers: BufferTable,
    calls: tuple[CodeStep, ...],
    transfers: tuple[SteppedPhase, ...],
    rows: PlacedRows,
    check_handovers: bool = True,
) -> tuple[Played, ...]:
    """The byte moves that each exchange's rows really perform. Raises `CheckError` if a rule is broken."""
    reserved = _reserved_elements(rows)
    _check_buffers(buffers, reserved)
    for index, code_step in enumerate(calls):
        for batch in code_step.batches:
            for iteration in range(1 if batch.stride_bytes is None else code_step.cadence.iterations):
                _check_calls(batch.during(iteration), reserved, f"compute phase {index}, {batch.calls.variant.name}")
    found = []
    exchanges = zip(transfers, rows.exchanges, rows.patches, (it.cadence for it in calls if it.exchanges), strict=True)
    for index, (phase, words, patches, cadence) in enumerate(exchanges):
        try:
            moves, stride_bytes = played = _play(phase, words, patches, cadence.iterations, check_handovers)
        except CheckError as error:
            raise type(error)(f"exchange {index}, {error}") from None
        read_bytes = moves.size_bytes + (cadence.iterations - 1) * stride_bytes
        _check_data(moves.source_tile, moves.source_address, read_bytes, reserved, f"exchange {index}")
        _check_data(moves.target_tile, moves.target_address, moves.size_bytes, reserved, f"exchange {index}")
        found.append(played)
    return tuple(found)


def _play(phase: SteppedPhase, rows: Rows, patches: Patches, iterations: int, check_handovers: bool) -> Played:
    """The first iteration's timing is judged against the source addresses of all of them.

    Patches change only addresses, each by the same amount every time. So if the rows that they make for the
    last iteration send what that one should, then the rows of every iteration between do.
    """
    moves = check_rows(phase.during(range(iterations)), rows, check_handovers=check_handovers)
    last = iterations - 1
    if last == 0 or (phase.stride_bytes is None and not len(patches.word)):
        return Played(moves, 0)
    try:
        patched = patches.applied(rows, last)
        final = check_rows(phase.during(range(last, iterations)), patched, check_handovers=check_handovers)
    except CheckError as error:
        raise CheckError(f"iteration {last}, {error}") from None
    if not all(
        np.array_equal(getattr(moves, it), getattr(final, it))
        for it in ("source_tile", "target_tile", "target_address")
    ):
        raise CheckError(f"iteration {last}: its transfers depend on one another differently from the first's")
    return Played(moves, (final.source_address - moves.source_address) // last)


def _refuse(wrong: Bools, tile: Ints, place: str, rule: str) -> None:
    if wrong.any():
        raise CheckError(f"{place}, tile {np.broadcast_to(tile, wrong.shape).flat[wrong.argmax()]}: {rule}")


def _reserved_elements(rows: PlacedRows) -> Ints:
    """By tile, the mask of the elements that hold code or rows."""
    tile = np.arange(rows.address.shape[1])
    start = rows.address.astype(np.int64)
    size_bytes = row_sizes(rows.exchanges, len(tile))
    misplaced = (start < memory.DATA_START) | (start + size_bytes > memory.CODE_START) | (start % ROW_ALIGNMENT != 0)
    _refuse(misplaced, tile, "rows", "a row is misaligned, or lies outside the executable memory that is free")
    order = np.argsort(start, axis=0)
    ordered, ends = (np.take_along_axis(it, order, axis=0) for it in (start, start + size_bytes))
    _refuse(ordered[1:] < ends[:-1], tile, "rows", "two rows overlap")
    code = element_mask(np.array(memory.CODE_START), np.array(memory.CODE_BYTES))
    return np.asarray(np.bitwise_or.reduce(element_mask(start, size_bytes + ROW_LOOKAHEAD_BYTES), axis=0) | code)


def _check_data(tile: Ints, address: Ints, size_bytes: Ints, reserved: Ints, place: str) -> None:
    _refuse(address < memory.DATA_START, tile, place, "data lies in the runtime's memory")
    shares = element_mask(address, np.maximum(size_bytes, 1)) & reserved[tile] != 0
    _refuse(shares, tile, place, "data shares a memory element with code or rows")


def _check_buffers(table: BufferTable, reserved: Ints) -> None:
    held = table.size_bytes > 0
    _check_data(np.nonzero(held)[1], table.address[held], table.size_bytes[held], reserved, "buffers")
    check_overlaps(table.address, table.size_bytes, table.first, table.last)


def check_overlaps(start: Ints, size_bytes: Ints, first: Ints, last: Ints) -> None:
    """Buffers, by row, that are live at the same moment must share no byte on any tile."""
    held, end, tile = size_bytes > 0, start + size_bytes, np.arange(start.shape[1])
    for one in range(len(start)):
        others = np.flatnonzero((first[:one] <= last[one]) & (first[one] <= last[:one]))
        overlap = held[one] & held[others] & (start[one] < end[others]) & (start[others] < end[one])
        if overlap.any():
            other = others[overlap.any(axis=1).argmax()]
            _refuse(overlap, tile, f"buffers {other} and {one}", "they overlap while both are live")


def _check_calls(calls: Calls, reserved: Ints, place: str) -> None:
    kernel, tile = calls.variant.kernel, calls.tile[:, None]
    start, size_bytes = calls.operands.astype(np.int64), calls.operand_bytes
    _check_data(tile, start, size_bytes, reserved, place)
    _refuse(start % kernel.alignment != 0, tile, place, f"an operand is not aligned to {kernel.alignment} bytes")
    _refuse(start[:, kernel.interleaved] < memory.INTERLEAVED_START, tile, place, "an operand must be interleaved")
    end = start + size_bytes
    for result in range(kernel.results):
        overlaps = (start[:, [result]] < end) & (start < end[:, [result]]) & (size_bytes > 0)
        in_place = kernel.in_place & (start[:, [result]] == start) & (end[:, [result]] == end)
        _refuse((overlaps & ~in_place)[:, result + 1 :], tile, place, "a result overlaps another operand")
    elements = element_mask(start, np.maximum(size_bytes, 1))
    for first, second in kernel.apart:
        shared = elements[:, first] & elements[:, second] != 0
        _refuse(shared, calls.tile, place, f"operands {first} and {second} share a memory element")
