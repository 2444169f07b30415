"""All that a tile holds, as numpy records. Compiled functions take a record by reference.

Integers are held in 64 signed bits, whatever their width on the chip, so that numba never mixes signedness.
"""

import enum
import mmap
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import AMP_F16_NAMES, AMP_F32_NAMES, Csr

WORKERS = 6
SUPERVISOR = WORKERS
"""Its index among the contexts."""

MEMORY_END = 0xE8000
"""Of the chip's memory, which reaches a little past what the loader fills."""
MEMORY_WORDS = 624 * 256
WORD = 0xFFFFFFFF
"""The bits of a register."""
JUNK = 0xFF80FF80
"""Stands for what is not defined. It is not a number as F32 or F16, and in every other byte as FP8."""


class Reason(enum.IntEnum):
    """Why a context stopped. `faults.py` gives each its name and its message."""

    NONE = 0
    NO_INSTRUCTION = enum.auto()
    WRONG_CONTEXT = enum.auto()
    BAD_BUNDLE = enum.auto()
    SHARED_DESTINATION = enum.auto()
    NOT_IN_RPT = enum.auto()
    WORKER_ACTIVE = enum.auto()
    DESTINATION_TWICE = enum.auto()
    BAD_CSR = enum.auto()
    BAD_WEIGHT = enum.auto()
    BAD_RPT_BODY = enum.auto()
    BAD_LAUNCH = enum.auto()
    BAD_PC = enum.auto()
    BAD_ADDRESS = enum.auto()
    NOT_INTERLEAVED = enum.auto()
    ACCESSES_CLASH = enum.auto()
    FETCH_CLASHES = enum.auto()
    FLOAT_TRAP = enum.auto()
    TRAP = enum.auto()
    TWO_WRITERS = enum.auto()
    WEIGHTS_IN_USE = enum.auto()
    ABSENT_REGISTER = enum.auto()
    NOT_MODELLED = enum.auto()
    UNKNOWN_CSR = enum.auto()
    UNKNOWN_CHAIN = enum.auto()
    UNKNOWN_ROUNDING = enum.auto()
    BAD_AMP_IMMEDIATE = enum.auto()
    OUTSIDE_ROW = enum.auto()
    BAD_MUX = enum.auto()
    BAD_HOST_SEND = enum.auto()
    BAD_HEADER = enum.auto()
    PACKET_OUTSIDE = enum.auto()
    HEADER_TOO_SOON = enum.auto()
    AFTER_LAST_PACKET = enum.auto()
    WORDS_MISSING = enum.auto()
    OUT_OF_CYCLES = enum.auto()
    EXCHANGE = enum.auto()
    """Not a fault: the supervisor has reached a barrier or a row's instruction, which needs other tiles."""


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


CONTEXT = np.dtype(
    [
        *_integers("number is_active pc due"),  # `due` is the first cycle in which it may issue.
        *_integers("next_pc slots raised"),  # Of the instruction in hand: its successor, its time and its FP flags.
        *_integers("slow_functions"),  # How many instructions of 19/8 slots this launch has run.
        *_integers("reason detail"),
        # The accesses of the instruction in hand. A store is always the last.
        *_integers("access_count is_storing culprit"),
        ("addresses", np.int64, 3),
        ("sizes", np.int64, 3),
        ("m", np.int64, 16),
        ("a", np.int64, 16),
        ("ready", np.int64, 16),  # The cycle from which the supervisor can read each $m register without a stall.
        ("accumulators", np.float32, (2, 16)),  # The even ones, then the odd ones.
        ("csr", np.int64, max(Csr) + 1),
    ],
    align=True,
)

TILE = np.dtype(
    [
        *_integers("cycle until active_workers is_syncing"),
        *_integers("epoch"),  # Counts local syncs, and wraps.
        *_integers("has_launched amp_was_used weights_were_changed"),  # All since the last local sync.
        ("amp_phases", np.int64, (2, 64)),  # By immediate, for F16 and for F32; -1 where it is not known.
        ("weights", np.int64, 64),
        # The weights as numbers, by k and unit; and by phase and set, the flags that reading them raises.
        *_integers("factor_format"),
        ("factors", np.float64, (32, 16)),
        ("factor_flags", np.int64, (8, 2)),
        ("memory", np.uint32, MEMORY_WORDS),
        ("writers", np.uint8, MEMORY_WORDS),  # For each word, 8 * epoch + 1 + the context that last wrote it.
    ],
    align=True,
)

INSTRUCTION = np.dtype(
    [
        *_integers("word family operation pattern is_stepping"),
        *_integers("bits lanes"),  # Of one lane, and how many. For a load or a store, `bits` is the access's.
        *_integers("slots is_aux for_workers for_supervisor fits_rpt problem"),
        *_integers("is_usual_half"),  # Of a bundle that a worker may run anywhere, and so needs few checks.
        *_integers("reads writes"),  # One bit for each $m register, then one for each $a register.
        ("kinds", np.int64, 5),
        ("values", np.int64, 5),
    ],
    align=True,
)

Context: TypeAlias = Any
TileState: TypeAlias = Any
Instruction: TypeAlias = Any
Records: TypeAlias = Any


def new_tiles(count: int, amp_symbols: Mapping[str, int]) -> tuple[Records, Records]:
    """Tiles that are all zeros, and their contexts by tile. Memory that is never touched takes no room."""
    tiles = np.frombuffer(mmap.mmap(-1, count * TILE.itemsize, flags=mmap.MAP_PRIVATE), TILE)
    tiles["amp_phases"] = -1
    for table, names in enumerate((AMP_F16_NAMES, AMP_F32_NAMES)):
        tiles["amp_phases"][:, table, [amp_symbols[name] for name in names]] = range(len(names))
    contexts = np.zeros((count, SUPERVISOR + 1), CONTEXT)
    contexts["number"] = range(SUPERVISOR + 1)
    return tiles, contexts


@compiled(allocates=False)
def fail(context: Context, reason: Reason) -> bool:
    """Keeps the first reason. Returns False, so that a check can return it."""
    if context.reason == 0:
        context.reason = reason.value
    return False
