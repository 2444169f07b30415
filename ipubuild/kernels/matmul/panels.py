"""What both forms of the GEMM share: the descriptor, the loads of a panel's weights, and each worker's rows.

A panel is 16 columns of the right operand by 32 bytes of the contraction. The supervisor loads each panel into the
matrix unit (AMP), and the workers then pass their rows of the left operand through it.
"""

from typing import Any

from ipubuild.ir.kernels import F32, FP8, Variant
from ipubuild.kernels.abi import WORKERS
from ipubuild.kernels.assembler.builder import AMP_F16, AMP_F32, Assembler, Emitted
from ipubuild.kernels.assembler.registers import a0, a0_1, a1, mvertex_base
from ipubuild.kernels.workers import get_worker_number
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

RESULT, LEFT, RIGHT, PANEL_BYTES, SHARE, EXTRA_ROWS, PANELS, GROUPS, OWN_WORDS = range(9)
"""Words of the descriptor."""

ROW_BYTES = 32
"""Of one row of a panel of the left operand, or of the result."""
CLEAR_ACCUMULATORS = 8
"""For `$FP_CLR`."""
_FP8_143_THROUGHOUT = 3


def shared_words(rows: Any, panels: Any, columns: Any) -> tuple[Any, ...]:
    """From `PANEL_BYTES` to `GROUPS`. A group is 16 columns. `brnzdec` wants its counts less one."""
    return rows * ROW_BYTES, rows // WORKERS, rows % WORKERS, panels - 1, columns // 16 - 1


def prepare_formats(asm: Assembler, variant: Variant, scale: Register, formats: Register) -> None:
    if variant.precision is FP8:
        asm.setzi(scale, variant.scale % 64)
        asm.setzi(formats, _FP8_143_THROUGHOUT)


def put_formats(asm: Assembler, variant: Variant, scale: Register, formats: Register) -> None:
    """Apart from `prepare_formats`, since the supervisor stalls on a register that it has just written."""
    if variant.precision is FP8:
        asm.put(Csr.FP_ISCL, scale)
        asm.put(Csr.FP_INFMT, formats)


def load_weights(asm: Assembler, variant: Variant) -> None:
    """The next panel. Each column goes to the unit whose results leave the AMP in that column's place."""
    is_interleaved = RIGHT in variant.kernel.interleaved
    for column in range(16):
        unit = column if variant.precision is F32 else 8 * (column // 2 % 2) + 2 * (column // 4) + column % 2
        for word in range(0, 4, 2 if is_interleaved else 1):
            asm.emit("ld128putcs" if is_interleaved else "ld64putcs", 4 * unit + word)


def share_rows(asm: Assembler, rows: Register, offset: Register, *temporaries: Register) -> None:
    """A worker's count of rows, and the bytes before them in a panel. The first few workers take one more."""
    number, extra, has_extra = temporaries
    get_worker_number(asm, number)
    asm.ld32(rows, mvertex_base, SHARE)
    asm.ld32(extra, mvertex_base, EXTRA_ROWS)
    asm.cmpult(has_extra, number, extra)
    asm.min(extra, number, extra)
    asm.mul(offset, number, rows)
    asm.add(offset, offset, extra)
    asm.mul(offset, offset, ROW_BYTES)
    asm.add(rows, rows, has_extra)


def amp(asm: Assembler, variant: Variant, slot: int, result: Register, partials: Register) -> Emitted:
    """One step of the AMP. The left operand's word is in `$a0:1`."""
    if variant.precision is F32:
        return asm.f32sisov2amp(result, a1 if slot % 2 else a0, partials, AMP_F32[slot % 8])
    mnemonic = "f8v8hihov4amp" if variant.precision is FP8 else "f16v4hihov4amp"
    return asm.emit(mnemonic, result, a0_1, partials, AMP_F16[slot % 4])
