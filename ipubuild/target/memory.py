"""A tile's SRAM: its address map and its memory elements. All addresses and sizes are bytes."""

from typing import Any

SRAM_START = 0x4C000
SRAM_END = 0xE7BB0
"""The first address that a program may not use."""

INTERLEAVED_START = 0x80000
STANDARD_ELEMENT_BYTES = 0x4000
INTERLEAVED_ELEMENT_BYTES = 0x8000
INTERLEAVED_BYTES = SRAM_END - INTERLEAVED_START

ENTRY = 0x4C010
"""Where the loader starts a tile. The first element holds code from here on."""
HOST_WINDOW = 0x50000
"""Host transfers pass through the element that starts here."""
SCRATCH = 0x54000
"""The kernels' scratch has an element to itself."""

COMPLETION, FIRST_SAMPLE, LAST_SAMPLE = 0x58000, 0x58004, 0x58008
"""The words that a loader may read, at the peer's addresses."""
ITERATIONS_LEFT, CALLS_DONE, DIRECTORY, DIRECTORY_END = 0x5800C, 0x58010, 0x58014, 0x58030
"""The runtime's own words."""
STACKS = 0x580E0
"""The supervisor's stack grows down from here, and the workers' lie above."""

DATA_START = 0x58000 + 1760

LOOKAHEAD_BYTES = 64
"""Instruction fetch reads this far past the code, and a kernel may read as far past an operand."""

FIRST_CODE_END = HOST_WINDOW - LOOKAHEAD_BYTES
CODE_END = INTERLEAVED_START - LOOKAHEAD_BYTES
"""Code that the first element has no room for lies at the top of standard memory, with the rows below it."""

MAX_CODE_BYTES = (INTERLEAVED_START - DATA_START) // STANDARD_ELEMENT_BYTES * STANDARD_ELEMENT_BYTES
"""For the rows and that code together. Only standard memory is executable."""
MAX_ROW_BYTES = MAX_CODE_BYTES - 3 * STANDARD_ELEMENT_BYTES
"""What the search lets rows take. Code needs the rest in a program that long."""

TILE_BUDGET_BYTES = SRAM_END - DATA_START
"""What buffers, descriptors, rows and that code share."""


def element(address: Any) -> Any:
    """The memory element of an address, or of each in an array. An element serves one access at a time."""
    return (address >> 14) - (address >= INTERLEAVED_START) * ((address - INTERLEAVED_START + 0x4000) >> 15)
