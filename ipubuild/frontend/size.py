"""Refusing a hopeless model before its weights are read."""

from ipubuild.support.errors import InputError
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES


def require_room(weight_count: int) -> None:
    chip_bytes = MAX_TILES * (memory.SRAM_END - memory.SRAM_START)
    if weight_count > chip_bytes:
        raise InputError(
            f"the weights are too large, and do not fit the chip: they take {2 * weight_count:,} bytes in f16, and all "
            f"its tiles have {chip_bytes:,}. In fp8 they would need {weight_count:,}, which is still "
            f"{weight_count - chip_bytes:,} too many; use a smaller model"
        )
