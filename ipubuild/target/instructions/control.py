"""The control registers, and the AMP's immediate."""

import enum
from collections.abc import Sequence

UPPER_CSRS = 256
"""`uget` and `uput` reach the control registers from this one on."""


class Csr(enum.IntEnum):
    """Workers and the supervisor have different registers, some with the same number."""

    PC = 0
    DBG_DATA = 112
    DBG_BRK_ID = 113

    # A worker's.
    WSR = 1
    VERTEX_BASE = 2
    WORKER_BASE = 3
    REPEAT_COUNT = 4
    REPEAT_FIRST = 5
    REPEAT_END = 6
    COUNT_L = 96
    COUNT_U = 97
    FP_STS = 256
    FP_CLR = 257
    FP_CTL = 258
    PRNG_0_0 = 259
    PRNG_0_1 = 260
    PRNG_1_0 = 261
    PRNG_1_1 = 262
    PRNG_SEED = 263
    TAS = 264
    FP_NFMT = 265
    FP_SCL = 266

    # The supervisor's.
    SSR = 1
    CR = 2
    FP_ICTL = 32
    WORKER0_BASE = 33
    WORKER1_BASE = 34
    WORKER2_BASE = 35
    WORKER3_BASE = 36
    WORKER4_BASE = 37
    WORKER5_BASE = 38
    FP_INFMT = 49
    FP_ISCL = 51
    CCCSLOAD = 80
    CTXT_STS = 114

    # The supervisor's, for the exchange. The numbers are the peer's, and the names are ours.
    INCOMING_MUX = 160
    INCOMING_BASE = 164
    INCOMING_COUNT = 166
    OUTGOING_BASE = 167


LAST_EXCHANGE_CSR = 168

AMP_F16_NAMES = tuple(f"TAMP_F16V4_E4_P{phase}" for phase in range(4))
"""The AMP's immediate for F16 and FP8 with four engines, by phase. Its values are not public, so it is a symbol."""
AMP_F32_NAMES = tuple(f"TAMP_F32_E4_P{phase}" for phase in range(8))
AMP_NAMES = AMP_F16_NAMES + AMP_F32_NAMES


def amp_symbols(values: Sequence[int]) -> dict[str, int]:
    """From twelve values: the four phases of F16 and FP8, then the eight of F32."""
    return dict(zip(AMP_NAMES, values, strict=True))


STAND_IN_AMP_SYMBOLS = amp_symbols([*range(12, 16), *range(24, 32)])
"""For emulators only. Code that holds these must not run on a chip."""
