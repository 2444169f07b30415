"""What the control code around kernels and exchanges costs, in cycles. The peer (ipu-stack) measured these."""

PHASE_OVERHEAD = 260
"""What an exchange costs beyond its horizon: the barrier, and entering and leaving the row."""
LOOP_OVERHEAD = 250
"""For each iteration of a Repeat."""
BASE_UPDATE = 13
PATCH_PER_WORD = 25
"""Before an exchange in a Repeat, a tile moves all its sends with one register, or patches the words of some."""
