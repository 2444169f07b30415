"""Refusing a hopeless model before its weights are read."""

from ipubuild.support.errors import InputError
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES


def require_room(weight_count: int) -> None:
    chip_bytes = MAX_TILES * (memory.SRAM_END - memory.SRAM_START)
    if weight_count > chip_bytes:
        raise InputError(
            f"the weights are too large, and do not fit the chip: there are {weight_count:,}, of a byte each in fp8, "
            f"and all its tiles have {chip_bytes:,} bytes; use a smaller model"
        )
