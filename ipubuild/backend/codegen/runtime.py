"""The code that is the same on every tile: start-up, the order of a call, completion, and some subroutines.

The steps and their order are the peer's (ipu-stack), which has run them on a chip. Those whose reason is not known are
kept as they are.
"""

import enum
import functools

from ipubuild.ir.code import Code
from ipubuild.ir.machine_code import CALLS
from ipubuild.kernels import abi
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.instruction import Symbol
from ipubuild.kernels.assembler.registers import (
    a0,
    a0_1,
    lr,
    m0,
    m1,
    m2,
    m3,
    m4,
    m5,
    m6,
    m8,
    mvertex_base,
    mworker_base,
    mzero,
    sp,
)
from ipubuild.target import fabric, memory
from ipubuild.target.instructions.control import Csr

WORKERS_DONE, BARRIER, HOST_BARRIER, ANNOUNCED_BARRIERS = 2, 3, 7, 1
"""What a `sync` waits for."""
HOST_ROUTINE = "host"
_HOST_MUX = 0x600
_DISCARDED_RANDOM_NUMBERS = 15


class Entry(enum.IntEnum):
    """The words of a tile's directory, which tells the runtime all that differs between tiles."""

    TILE = 0
    FIRST_CALL_STEPS = 1
    STEPS = 2
    WEIGHTS = 3
    INPUTS = 4
    OUTPUTS = 5


@functools.cache
def runtime() -> Code:
    """It lies at `memory.ENTRY`."""
    asm = Assembler()
    _start_up(asm)
    _serve_calls(asm)
    _complete(asm)
    _helpers(asm)
    _seed(asm)
    _sample(asm)
    _set_moving_words(asm)
    return asm.code()


def start_up_alone() -> Code:
    """The first program to try on a card. Of the directory, it reads only the tile's number."""
    asm = Assembler()
    _start_up(asm)
    _complete(asm)
    _seed(asm)
    return asm.code()


def prepare_exchange(asm: Assembler, exit_at_once: Symbol, base: Symbol | None = None) -> None:
    """What an active tile does before the barrier. `base` is where its outgoing base is, if its sources move."""
    asm.setzi(m0, exit_at_once)
    asm.setzi(m8, 1)
    if base:
        asm.setzi(m6, base)
    asm.put(Csr.INCOMING_BASE, mzero)
    if base:
        asm.ld32(m6, m6, 0)  # A switch inside the row reads $m6 again.
    asm.put(Csr.OUTGOING_BASE, m6 if base else mzero)
    asm.runall(m0, mzero, 0)
    asm.sync(WORKERS_DONE)
    asm.put(Csr.INCOMING_COUNT, m8)


def run_row(asm: Assembler, row: Symbol) -> None:
    """Any instruction between these two would shift this tile's events against the others'."""
    asm.sync(BARRIER)
    asm.call(lr, row)


def skip_exchange(asm: Assembler) -> None:
    """All that an idle tile does."""
    asm.put(Csr.INCOMING_BASE, mzero)
    asm.put(Csr.OUTGOING_BASE, mzero)
    asm.sans(0)
    asm.sync(ANNOUNCED_BARRIERS)


def _start_up(asm: Assembler) -> None:
    asm.setzi(m0, "start")
    asm.br(m0)
    asm.label("start")
    asm.sync(BARRIER)
    asm.sync(WORKERS_DONE)  # The bootloader's workers may still be running.
    _select(asm, fabric.DESELECTED)
    asm.put(Csr.OUTGOING_BASE, mzero)
    asm.put(Csr.FP_ICTL, mzero)
    for worker in range(abi.WORKERS):
        asm.setzi(m0, memory.STACKS + worker * abi.WORKER_STACK_BYTES)
        asm.put(Csr.WORKER0_BASE + worker, m0)
    asm.setzi(sp, memory.STACKS)
    _launch(asm, "seed", memory.DIRECTORY + 4 * Entry.TILE)
    _select(asm, _HOST_MUX)
    asm.sync(HOST_BARRIER)
    _select(asm, fabric.DESELECTED)


def _serve_calls(asm: Assembler) -> None:
    _transfer(asm, Entry.WEIGHTS)
    asm.label("next_call")
    _transfer(asm, Entry.INPUTS)
    asm.setzi(m0, memory.CALLS_DONE)
    asm.ld32(m0, m0, 0)
    asm.brnz(m0, "first_call_done")
    _go_to_entry(asm, Entry.FIRST_CALL_STEPS)
    asm.label("first_call_done")
    # All tiles start together, so that the samples leave out the host's transfers and nothing else.
    asm.call(lr, "prepare_exchange")
    run_row(asm, Symbol("empty_row"))
    _launch(asm, "sample", memory.FIRST_SAMPLE)
    _go_to_entry(asm, Entry.STEPS)
    asm.label("steps_done")
    _launch(asm, "sample", memory.LAST_SAMPLE)
    _transfer(asm, Entry.OUTPUTS)
    asm.setzi(m0, memory.CALLS_DONE)
    asm.ld32(m1, m0, 0)
    asm.setzi(m2, asm.external(CALLS))
    asm.add(m1, m1, 1)
    asm.st32(m1, m0, 0)
    asm.cmpult(m2, m1, m2)
    asm.brnz(m2, "next_call")


def _complete(asm: Assembler) -> None:
    asm.setzi(m0, memory.COMPLETION)
    asm.setzi(m1, 1)
    asm.st32(m1, m0, 0)
    asm.br(mzero)


def _helpers(asm: Assembler) -> None:
    asm.label("prepare_exchange")
    prepare_exchange(asm, Symbol("exit_at_once"))
    asm.br(lr)
    asm.label("skip_exchange")
    skip_exchange(asm)
    asm.br(lr)
    # This stays out of the control program, which may share an element with the rows that the workers write.
    asm.label("start_iteration")
    asm.runall(m0, m1, 1)
    asm.sync(WORKERS_DONE)
    asm.br(lr)
    asm.align()
    asm.label("empty_row")
    asm.br(lr)
    asm.label("exit_at_once")
    asm.exitz(mzero)


def _seed(asm: Assembler) -> None:
    asm.label("seed")
    asm.get(m0, Csr.WSR)
    asm.and_(m0, m0, 7)
    asm.ld32(m1, mvertex_base, 0)
    asm.shl(m1, m1, 3)
    asm.add(m1, m1, m0)
    for _ in range(2):
        asm.st32(m1, mworker_base, 0)  # There is no move from an $m register to an $a register.
        asm.ld32(a0, mworker_base, 0)
        asm.uput(Csr.PRNG_SEED, a0)
        asm.add(m1, m1, 8)
    with asm.rpt(_DISCARDED_RANDOM_NUMBERS):
        asm.urand64(a0_1)
    asm.exitz(mzero)


def _sample(asm: Assembler) -> None:
    asm.label("sample")
    asm.get(m0, Csr.WSR)
    asm.and_(m0, m0, 7)
    asm.brnz(m0, "exit_at_once")
    asm.get(m0, Csr.COUNT_L)
    asm.st32(m0, mvertex_base, 0)
    asm.exitz(mzero)


def _set_moving_words(asm: Assembler) -> None:
    """Each worker reads one column of the table that `ir/moving_words.py` describes."""
    offset, left, count, address, value, stride = m0, m1, m2, m3, m4, m5
    asm.label("set_moving_words")
    asm.setzi(left, memory.ITERATIONS_LEFT)
    asm.ld32(left, left, 0)
    asm.ld32(count, mvertex_base, 0)
    asm.setzi(offset, 4 * abi.WORKERS)
    with asm.rpt(count):
        for register in (address, value, stride):
            asm.ld32step(register, mvertex_base, offset, abi.WORKERS)
        asm.mul(stride, stride, left)
        asm.sub(value, value, stride)
        asm.st32(value, address, 0)
    asm.exitz(mzero)


def _select(asm: Assembler, mux: int) -> None:
    asm.setzi(m8, mux)
    asm.put(Csr.INCOMING_MUX, m8)


def _launch(asm: Assembler, routine: str, argument: int) -> None:
    asm.setzi(m0, routine)
    asm.setzi(m1, argument)
    asm.runall(m0, m1, 0)
    asm.sync(WORKERS_DONE)


def _go_to_entry(asm: Assembler, entry: Entry) -> None:
    asm.setzi(m0, memory.DIRECTORY)
    asm.ld32(m0, m0, entry)
    asm.br(m0)


def _transfer(asm: Assembler, entry: Entry) -> None:
    asm.setzi(m0, memory.DIRECTORY)
    asm.ld32(m0, m0, entry)
    asm.call(lr, asm.external(HOST_ROUTINE))
