"""The usual ways in which a kernel starts its workers and shares a loop among them."""

from typing import Any

from ipubuild.kernels.abi import WORKERS
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import lr, m0, m1, mvertex_base
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

LOCAL_SYNC = 2


def launch_once(asm: Assembler) -> None:
    """The whole of the supervisor's part. The workers run what follows, with the descriptor at `$mvertex_base`."""
    asm.setzi(m1, "worker")
    asm.runall(m1, m0, 0)
    asm.sync(LOCAL_SYNC)
    asm.br(lr)
    asm.label("worker")


def get_worker_number(asm: Assembler, number: Register) -> None:
    asm.get(number, Csr.WSR)
    asm.and_(number, number, 7)


def dealt(items: Any) -> Any:
    """The descriptor's word for items that are dealt to the workers in turn. `load_share` reads it."""
    return items // WORKERS * 8 + items % WORKERS + 7


def load_share(asm: Assembler, count: Register, number: Register, word: int) -> None:
    """How many of the dealt items are this worker's."""
    asm.ld32(count, mvertex_base, word)
    asm.sub(count, count, number)
    asm.shrs(count, count, 3)
