"""A small GEMM in machine code, to drive the AMP as a real kernel does."""

import ml_dtypes
import numpy as np

from ipubuild.kernels.assembler import registers as r
from ipubuild.kernels.assembler.builder import AMP_F16, Assembler
from ipubuild.target.instructions.control import Csr

LEFT, RIGHT, OUT = 0x60000, 0x90000, 0xA0000
SPARE_ROWS = 3
UNITS = (0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
TYPES = {"f16v4hihov4amp": np.float16, "f8v8hihov4amp": ml_dtypes.float8_e4m3fnuz}


def gemm(mnemonic, rows, panels):
    """out += left @ right. Each worker has `rows` rows, with spare ones on each side in `out` for stray stores."""
    asm = Assembler()
    asm.setzi(r.m0, RIGHT)
    asm.put(Csr.CCCSLOAD, r.m0)
    asm.setzi(r.m0, 3)
    asm.put(Csr.FP_INFMT, r.m0)
    asm.setzi(r.m0, "worker")
    asm.setzi(r.m1, LEFT)
    asm.setzi(r.m2, panels - 1)
    asm.label("panel")
    for unit in UNITS:
        asm.ld128putcs(4 * unit)
        asm.ld128putcs(4 * unit + 2)
    asm.runall(r.m0, r.m1, 8 * rows)
    asm.sync(2)
    asm.add(r.m1, r.m1, 6 * 32 * rows)
    asm.brnzdec(r.m2, "panel")
    asm.br(r.lr)

    asm.label("worker")
    asm.get(r.m0, Csr.WSR)
    asm.mul(r.m0, r.m0, 32 * (rows + 2 * SPARE_ROWS))
    asm.setzi(r.m1, OUT + 32 * SPARE_ROWS)
    asm.add(r.m1, r.m1, r.m0)
    asm.sub(r.m2, r.mvertex_base, 32)
    asm.sub(r.m3, r.m1, 88)
    asm.tapack(r.m4_5, r.m2, r.m1, r.m3)
    asm.ld2xst64pace(r.a0_3, r.azeros, r.m4_5, r.mzero, 0)
    with asm.rpt(rows + 3):
        for phase, result in enumerate((r.a4_5, r.a6_7) * 2):
            asm.ld2xst64pace(r.a0_3, result, r.m4_5, r.mzero, 0) | asm.emit(
                mnemonic, result, r.a0_1, r.a2_3, AMP_F16[phase]
            )
    asm.exitz(r.mzero)
    return asm.code()


def result(tile, rows):
    padded = tile.read(OUT, np.float16, (6, rows + 2 * SPARE_ROWS, 16))
    return padded[:, SPARE_ROWS:-SPARE_ROWS].reshape(-1, 16)
