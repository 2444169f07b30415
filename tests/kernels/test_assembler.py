"""Kernels written in Python, and their relocatable code."""

import numpy as np
import pytest

from ipubuild.engine.encoding import decode, encode
from ipubuild.kernels.assembler import registers as r
from ipubuild.kernels.assembler.builder import AMP_F16, Assembler
from ipubuild.kernels.assembler.text import assemble
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS


def assert_makes(asm, text):
    assert asm.code().linked(0x4C000).tolist() == assemble(text).words.tolist()


def test_a_rpt_block_counts_its_bundles_and_fills_lone_instructions():
    asm = Assembler()
    with asm.rpt(r.m0):
        asm.ld64step(r.a0_3.low, r.mzero, r.m1, np.int32(1)) | asm.f16v4mul(r.a2_3, r.a4.upper, r.a0_1)
        asm.and_(r.m2, r.m2, 7)
        asm.f16v4acc(r.a2_3)
    assert_makes(
        asm,
        """{ rpt $m0, 2; fnop }
        { ld64step $a0:1, $m1+=, 1; f16v4mul $a2:3, $a4:BU, $a0:1 }
        { and $m2, $m2, 7; fnop }
        { nop; f16v4acc $a2:3 }""",
    )


@pytest.mark.parametrize(
    ("has_label", "start"), [(False, "{ zero $m0; fnop }"), (True, "zero $m0; nop")], ids=["free", "after a label"]
)
def test_a_bundled_rpt_aligns_itself_without_changing_code_before_a_label(has_label, start):
    asm = Assembler()
    asm.zero(r.m0)
    if has_label:
        asm.label("worker")
    with asm.rpt(5) | asm.zero(r.a0):
        asm.nop()
    assert_makes(asm, start + "; { rpt 5, 0; zero $a0 }; { nop; fnop }")


def test_relocations_survive_storing_and_are_filled_in_turn():
    asm = Assembler()
    table = asm.external("table")
    asm.setzi(r.m0, table + 8)
    loop = asm.label(asm.new_label())
    asm.f16v4hihov4amp(r.a0_1, r.a2_3, r.azeros, AMP_F16[2])
    asm.brnzdec(r.m1, loop)
    asm.run(r.m0, r.mzero, table)
    asm.long([loop, 5])
    placed = decode(encode(asm.code()).data).placed(0x60000, {"table": 0x50000})
    assert [relocation.symbol for relocation in placed.relocations] == ["TAMP_F16V4_E4_P2"]
    with pytest.raises(InputError, match="not public"):
        placed.linked(0x60000)
    text = """setzi $m0, 0x50008; f16v4hihov4amp $a0:1, $a2:3, $azeros, 14
        brnzdec $m1, 0x60004; run $m0, $mzero, 0x1000; .long 0x60004, 5"""
    assert placed.linked(0x60000, STAND_IN_AMP_SYMBOLS).tolist() == assemble(text).words.tolist()
    with pytest.raises(InputError, match="table is 0x100000"):
        asm.code().placed(0x60000, {"table": 1 << 20})
    with pytest.raises(InputError, match="multiple of 8"):
        asm.code().placed(0x60004)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda asm: asm.bri("nowhere"), "no label nowhere"),
        (lambda asm: asm.shl(r.m0, r.m0, -1), "must be 0 to 4095"),
        (lambda asm: asm.setzi(r.a0, 1.5), "use its bits"),
        (lambda asm: asm.fnop() | asm.nop(), "a main instruction and then an aux one"),
        (lambda asm: asm.nop() | asm.fnop() | asm.fnop(), "two single instructions"),
    ],
)
def test_an_error_names_the_kernels_own_line(kernel, message):
    asm = Assembler()
    with pytest.raises(InputError, match=f"test_assembler.py:{kernel.__code__.co_firstlineno}: .*{message}"):
        kernel(asm)
        asm.code()
