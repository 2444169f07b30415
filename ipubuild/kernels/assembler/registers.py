"""The registers by name. `a0_1` is the pair `$a0:1`, and `a0_3` the quad `$a0:3`."""

from ipubuild.target.instructions.operands import Kind, Register

M = tuple(Register(Kind.M, number) for number in range(16))
A = tuple(Register(Kind.A, number) for number in range(16))
M_PAIRS = tuple(Register(Kind.M_PAIR, number) for number in range(0, 16, 2))
A_PAIRS = tuple(Register(Kind.A_PAIR, number) for number in range(0, 16, 2))
A_QUADS = tuple(Register(Kind.A_QUAD, number) for number in range(0, 16, 4))

m0, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, mworker_base, mvertex_base, m14, mzero = M
bp, fp, lr, sp = m8, m9, m10, m11
m0_1, m2_3, m4_5, m6_7, m8_9, m10_11 = M_PAIRS[:6]

a0, a1, a2, a3, a4, a5, a6, a7 = A[:8]
a0_1, a2_3, a4_5, a6_7 = A_PAIRS[:4]
a0_3, a4_7 = A_QUADS[:2]
azero, azeros, azero_quad = A[15], A_PAIRS[7], A_QUADS[3]

a_discard = A_PAIRS[5]
"""A pair that drops what is written to it, for when the other half of the bundle writes `azeros`."""
