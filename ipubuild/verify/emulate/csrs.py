"""Control registers, and the random state that some of them hold."""

import numpy as np
from numpy.typing import NDArray

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.control import LAST_EXCHANGE_CSR, UPPER_CSRS, Csr
from ipubuild.verify.emulate.state import SUPERVISOR, WORD, WORKERS, Context, Reason, Records, TileState, fail

ADDRESS = 0xFFFFF
_MODES = 0x180007
_CLEARS_ACCUMULATORS, _CLEARS_WEIGHTS = 8, 4
EXCHANGE_PUT_CYCLES = 13


def _by_number(writable: dict[int, int], read_only: list[int]) -> NDArray[np.int64]:
    bits = np.full(2 * UPPER_CSRS, -1, np.int64)
    for number, mask in (dict.fromkeys(read_only, 0) | {Csr.DBG_DATA: WORD, Csr.DBG_BRK_ID: WORD} | writable).items():
        bits[number] = mask
    return bits


_WORKER_BITS = _by_number(
    {Csr.FP_CTL: _MODES, Csr.FP_NFMT: 2, Csr.FP_SCL: 0x3F, Csr.TAS: WORD}
    | dict.fromkeys(range(Csr.PRNG_0_0, Csr.PRNG_SEED), WORD),
    [*range(Csr.REPEAT_END + 1), Csr.COUNT_L, Csr.COUNT_U, Csr.FP_STS, Csr.FP_CLR, Csr.PRNG_SEED],
)
"""The bits that a write reaches, or -1 where there is no such register."""
_SUPERVISOR_BITS = _by_number(
    {Csr.SSR: 1, Csr.FP_ICTL: _MODES, Csr.FP_INFMT: 3, Csr.FP_ISCL: 0x3F, Csr.CCCSLOAD: ADDRESS}
    | dict.fromkeys(range(Csr.WORKER0_BASE, Csr.WORKER5_BASE + 1), ADDRESS)
    | dict.fromkeys(range(Csr.INCOMING_MUX, LAST_EXCHANGE_CSR + 1), WORD),
    [Csr.PC, Csr.CR, Csr.CTXT_STS],
)


@compiled(allocates=False)
def _writable_bits(context: Context, number: int) -> int:
    bits: int = _SUPERVISOR_BITS[number] if context.number == SUPERVISOR else _WORKER_BITS[number]
    if bits < 0:
        fail(context, Reason.UNKNOWN_CSR if context.number == SUPERVISOR else Reason.BAD_CSR)
    return bits


@compiled(allocates=False)
def get(tile: TileState, contexts: Records, context: Context, number: int) -> int:
    if _writable_bits(context, number) < 0:
        return 0
    if number == Csr.PC:
        return int(context.pc)
    if number == Csr.COUNT_L or number == Csr.COUNT_U:
        return int(tile.cycle >> 32 * (number == Csr.COUNT_U))
    if number == Csr.CTXT_STS:
        states = 1
        for worker in range(WORKERS):
            states |= contexts[worker].is_active << 2 * worker + 2
        return states
    return int(context.csr[number])


@compiled(allocates=False)
def put(tile: TileState, contexts: Records, context: Context, number: int, value: int) -> None:
    bits = _writable_bits(context, number)
    if bits < 0:
        return
    context.csr[number] = context.csr[number] & ~bits | value & bits
    if number == Csr.FP_CLR:
        context.csr[Csr.FP_STS.value] &= ~value
        for index in range(32 if value & _CLEARS_ACCUMULATORS else 0):
            context.accumulators[index >> 4, index & 15] = 0
    elif number == Csr.PRNG_SEED:
        seed = np.uint64(value | ~value << 32)
        _set_random_state(context, seed, _rotated(seed, np.uint64(13)))
    elif number == Csr.CR and context.number == SUPERVISOR and value & _CLEARS_WEIGHTS:
        for index in range(len(tile.weights)):
            tile.weights[index] = tile.factor_format = 0
    elif Csr.WORKER0_BASE <= number <= Csr.WORKER5_BASE:
        if contexts[number - Csr.WORKER0_BASE.value].is_active:
            fail(context, Reason.WORKER_ACTIVE)
    elif Csr.INCOMING_MUX <= number <= LAST_EXCHANGE_CSR:
        context.slots = EXCHANGE_PUT_CYCLES


@compiled(allocates=False)
def random_word(context: Context) -> int:
    csr = context.csr
    x = np.uint64(csr[Csr.PRNG_0_0.value] | csr[Csr.PRNG_0_1.value] << 32)
    y = np.uint64(csr[Csr.PRNG_1_0.value] | csr[Csr.PRNG_1_1.value] << 32)
    differing, common = x ^ y, x & y
    next_x = _rotated(x, np.uint64(55)) ^ differing ^ differing << np.uint64(14)
    _set_random_state(context, next_x, _rotated(differing, np.uint64(36)))
    word = differing ^ (_rotated(common, np.uint64(1)) | _rotated(common, np.uint64(2)))
    return np.int64(word)  # type: ignore[return-value]


@compiled(allocates=False)
def _rotated(value: np.uint64, places: np.uint64) -> np.uint64:
    return value << places | value >> np.uint64(64) - places


@compiled(allocates=False)
def _set_random_state(context: Context, x: np.uint64, y: np.uint64) -> None:
    for index in range(4):
        context.csr[Csr.PRNG_0_0.value + index] = np.int64(x if index < 2 else y) >> 32 * (index & 1) & WORD
