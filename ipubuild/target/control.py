"""What the control code around kernels and exchanges costs, in cycles."""

from typing import NamedTuple


class ControlCycles(NamedTuple):
    exchange: int
    """Beyond its horizon: preparing, the barrier, and entering and leaving the row."""
    iteration: int
    """Of a Repeat."""
    call: int


PHASE_OVERHEAD = 260
"""What the peer measured for an exchange."""
CONTROL_CYCLES = {
    "own": ControlCycles(exchange=150, iteration=21, call=90),
    "peer": ControlCycles(PHASE_OVERHEAD, 250, 0),
}
"""By price list. Ours are what the code of `backend/codegen/` takes on the emulator. The peer measured its own."""

# Ours.
SHORT_EXCHANGE = 12
"""Outside a Repeat, the preparation is a subroutine."""
BASE_LOAD = 8
IDLE_SAVING = 32
"""How much sooner an idle tile reaches the barrier."""
MOVING_WORDS_LAUNCH, SIX_MOVING_WORDS = 62, 36
"""At the start of an iteration, the workers set the words that move."""

# The peer's.
BASE_UPDATE, PATCH_PER_WORD = 13, 25
"""Before an exchange in a Repeat, a tile moves all its sends with one register, or patches the words of some."""
