"""The memory that holds code and rows, which data must keep out of."""

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.phase import element_mask
from ipubuild.ir.rows import ROW_ALIGNMENT, ExchangeRows, row_bytes
from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import memory


@step(layer="check")
def reserved_elements(row_start: Ints, exchanges: tuple[ExchangeRows, ...]) -> Ints:
    """By tile, the mask of the elements from its first row to the end of its code.

    The rows' lengths do not change it, so a new schedule for one exchange checks nothing else again.
    """
    end = row_start + row_bytes(exchanges, len(row_start))
    misplaced = (row_start < memory.DATA_START) | (end > memory.CODE_START) | (row_start % ROW_ALIGNMENT != 0)
    rule = "a row is misaligned, or lies outside the executable memory that is free"
    refuse(misplaced, np.arange(len(row_start)), "rows", rule)
    return element_mask(row_start, memory.CODE_START + memory.CODE_BYTES - row_start)


def check_data(tile: Ints, address: Ints, size_bytes: Ints, reserved: Ints, place: str) -> None:
    refuse(address < memory.DATA_START, tile, place, "data lies in the runtime's memory")
    shares = element_mask(address, np.maximum(size_bytes, 1)) & reserved[tile] != 0
    refuse(shares, tile, place, "data shares a memory element with code or rows")


def refuse(wrong: Bools, tile: Ints, place: str, rule: str) -> None:
    if wrong.any():
        raise CheckError(f"{place}, tile {np.broadcast_to(tile, wrong.shape).flat[wrong.argmax()]}: {rule}")
