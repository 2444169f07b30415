"""The tile emulator. Cycle counts follow from the timing rules, and agree with an independent emulator's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ipubuild.kernels.assembler import registers as r
from ipubuild.kernels.assembler.builder import Assembler, f16_bits, f32_bits
from ipubuild.kernels.assembler.text import assemble
from ipubuild.target.instructions.encodings import DOCUMENTED
from ipubuild.verify.emulate.faults import Fault
from ipubuild.verify.emulate.operations import Family, meaning_of
from ipubuild.verify.emulate.tile import Tile
from tests.verify import gemm

START, DATA = 0x4C000, 0x90000
INVALID, DIVIDE, OVERFLOW = 1, 2, 4
NAN_ON_OVERFLOW = "ldconst $a7, 1 << 20; uput $FP_CTL, $a7; "


def on_workers(text, launch="run"):
    """With $m9 at DATA."""
    return f"setzi $m0, w; {launch} $m0, $mzero, 0; sync 2; br $lr; w: setzi $m9, {DATA}; {text}; exitz $mzero"


def loaded(text):
    tile = Tile()
    tile.write(START, assemble(text).words)
    return tile


@pytest.mark.parametrize(
    ("text", "cycles"),
    [
        ("br $lr", 6),
        ("setzi $m0, 1; setzi $m1, 1; br $lr", 8),
        ("setzi $m0, 1; add $m1, $m0, 1; br $lr", 14),
        ("setzi $m0, 1; nop; nop; nop; nop; nop; add $m1, $m0, 1; br $lr", 13),
        ("get $m0, $FP_ICTL; br $lr", 12),
        (on_workers("nop"), 43),
        (on_workers("nop", "runall"), 44),
        (on_workers("get $m0, $WSR"), 49),
        (on_workers("{ nop; f32ln $a0, $a1 }"), 73),
        (on_workers("f16v2exp $a0, $a1"), 43),
        (on_workers("setzi $a1, 1.0h" + "; f16v2exp $a0, $a1" * 8), 43 + 6 * 19),
        (on_workers("bri 1f; nop; 1: { nop; fnop }"), 55),
        (on_workers("rpt 10, 0; { nop; fnop }"), 103),
        (on_workers("rpt 0, 0; { nop; fnop }"), 43),
    ],
)
def test_cycles(text, cycles):
    assert loaded(text).call(START) == cycles


@pytest.mark.parametrize(
    ("text", "b", "c", "result", "flags"),
    [
        ("f16v2add $a0, $a1, $a2", f16_bits(2048, 2050), f16_bits(1, 1), f16_bits(2048, 2052), 0),
        ("f16v2mul $a0, $a1:BU, $a2", f16_bits(0, -300), f16_bits(300, 2**-24), 0x812CFBFF, OVERFLOW),
        (NAN_ON_OVERFLOW + "f16v2add $a0, $a1, $a2", 0x7BFF, f16_bits(16), 0x7ECE, OVERFLOW | INVALID),
        ("f16v2add $a0, $a1, $a2", 0x7C00, 0, 0x7ECE, INVALID),
        ("f16v2max $a0, $a1, $a2", 0x7E007C00, f16_bits(1, 2), 0x40007C00, 0),
        ("f16v2min $a0, $a1, $a2", 0, 0x8000, 0x8000, 0),
        ("f16v2clamp $a0, $a1, $a2", f16_bits(-5, 5), f16_bits(-1, 2), f16_bits(-1, 2), 0),
        ("f16v2cmplt $a0, $a1, $a2", 0x7E000000, f16_bits(1, 1), 0xFFFF, INVALID),
        ("f16v2sum $a0, $a1", f16_bits(2048, 1), 0, f32_bits(2049), 0),
        ("f16v2ln $a0, $a1", f16_bits(0, 1), 0, 0xFBFF, DIVIDE),
        ("f16v2exp $a0, $a1", f16_bits(1, 12), 0, f16_bits(np.e, 65504), OVERFLOW),
        ("f32mul $a0, $a1, $a2", f32_bits(-(2**-126)), f32_bits(0.5), 1 << 31, 0),
        ("f32div $a0, $a1, $a2", f32_bits(-1), 0, f32_bits(-np.inf), DIVIDE),
        ("f32sqrt $a0, $a1", f32_bits(-1), 0, 0x7FD9C07E, INVALID),
        ("f32toi32 $a0, $a1", f32_bits(-2.5), 0, 2**32 - 2, 0),
        ("f32tof16 $a0, $a1", f32_bits(1.5), 0, f16_bits(1.5, 1.5), 0),
        ("uput $FP_NFMT, $a2; f16v2tof8 $a0, $a1", f16_bits(248, -(2**-12)), 2, 0x007F007F, OVERFLOW),
        ("uput $FP_SCL, $a2; f8v2tof16 $a0, $a1", 0x8040, 63, 0x7ECE3800, INVALID),
        ("f32mac $a1, $a2; f32mac $a1, $a2; f32v2gina $a0:1, $azeros, 0", f32_bits(3), f32_bits(2), f32_bits(12), 0),
        (
            "uput $TAS, $a1; f16v4mix $a4:5, $a2:3, $a2:3; f16v4gacc $a0:1",
            *(f16_bits(2, 3), f16_bits(1, -2), f16_bits(5, -10), 0),
        ),
        ("shuf8x8hi $a0, $a1, $a2", 0x03020100, 0x13121110, 0x13031202, 0),
        ("{ ld32 $a1, $m9, $mzero, 1; not $a0, $a1 }", 0xFF, 0, 0xFFFFFF00, 0),
        ("atom $m0, $a1; cms $m0, $m0; st32 $m0, $m9, 0; ld32 $a0, $m9, 0", 0xFFF00000, 0, 11, 0),
        ("lds8 $m0, $m9, 1; shrs $m0, $m0, 33; st32 $m0, $m9, 0; ldb16 $a0, $m9, 0", 0x8000, 0, 0xFFC0FFC0, 0),
        ("uput $PRNG_0_0, $a1; uput $PRNG_1_0, $a2; urand32 $a0", 3, 1, 2 ^ 6, 0),
    ],
)
def test_results_and_flags(text, b, c, result, flags):
    tile = loaded(on_workers(f"ld32 $a1, $m9, 0; ld32 $a2, $m9, 1; {text}; uget $a1, $FP_STS; st64 $a0:1, $m9, 1"))
    tile.write(DATA, np.uint32([b, c]))
    tile.call(START)
    assert tile.read(DATA + 8, np.uint32, 2).tolist() == [result, flags]


def test_a_block_is_transposed_through_the_accumulators():
    tile = loaded(
        on_workers("""ld128 $a0:3, $m9, 0; ld128 $a4:7, $m9, 1
            f16v4istacc $azeros, $a0:1, $a2:3, 0; f16v4istacc $azeros, $a4:5, $a6:7, 1
            f16v4stacc $a0:1, 0; f16v4stacc $a2:3, 1
            f16v4istacc $a4:5, $azeros, $azeros, 0; f16v4istacc $a6:7, $azeros, $azeros, 1
            st64 $a0:1, $m9, 0; st64 $a2:3, $m9, 1; st64 $a4:5, $m9, 2; st64 $a6:7, $m9, 3""")
    )
    block = np.arange(16, dtype=np.uint16).reshape(4, 4)
    tile.write(DATA, block)
    tile.call(START)
    assert (tile.read(DATA, np.uint16, (4, 4)) == block.T).all()


def run_gemm(mnemonic):
    """The result, the right answer, and the cycles."""
    rows, panels, kind = 5, 3, gemm.TYPES[mnemonic]
    depth = 32 // np.dtype(kind).itemsize
    generator = np.random.default_rng(0)
    left = generator.normal(size=(panels, 6 * rows, depth)).astype(kind)
    right = generator.normal(size=(panels, 16, depth)).astype(kind)
    tile = Tile()
    tile.load(gemm.gemm(mnemonic, rows, panels))
    tile.write(gemm.LEFT, left)
    tile.write(gemm.RIGHT, right)
    cycles = tile.call(START)
    expected = np.zeros((6 * rows, 16), np.float16)
    for rows_panel, weights in zip(left.astype(float), right.astype(float), strict=True):
        sums = expected.astype(np.float32)
        for lanes in np.split(np.arange(depth), 4):
            sums += (rows_panel[:, lanes] @ weights[:, lanes].T).astype(np.float32)
        expected = sums.astype(np.float16)
    return gemm.result(tile, rows), expected, cycles


def test_gemms_on_threads_give_the_right_bits_in_the_known_cycles():
    with ThreadPoolExecutor(2) as pool:
        for result, expected, cycles in pool.map(run_gemm, gemm.TYPES):
            np.testing.assert_array_equal(result, expected)
            assert cycles == 960


PACKED = "setzi $m0, 0x60000; setzi $m1, {}; setzi $m2, {}; tapack $m0:1, $m0, $m1, $m2; "
TWO_LOADS_AND_A_STORE = "ld2xst64pace $a0:3, $a4:5, $m0:1+=, $mzero, 0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".long 0", "INVALID_INSTR in the supervisor at 0x4c000, .long 0x00000000"),
        ("fnop", "INVALID_INSTR .* cannot run it"),
        (on_workers("sync 2"), "INVALID_INSTR in worker 0"),
        (on_workers(".long 0x99e00000; fnop"), "INVALID_INSTR .* both marked"),
        (on_workers(".long 0x8890f000, 0x9a000000"), "INVALID_INSTR .* write one register"),
        (on_workers("rpt 1, 0; nop; nop"), "INVALID_INSTR .* rpt body"),
        ("setzi $m0, 1f; run $m0, $m1, 0; runall $m0, $m1, 0; 1: bri 1b", "INVALID_INSTR .* still active"),
        (on_workers("ld32step $m9, $m9+=, 1"), "INVALID_OP .* twice"),
        (on_workers("get $m0, 7"), "INVALID_OP .* control register"),
        (on_workers("nop; rpt 1, 0"), "INVALID_OP .* multiple of 8"),
        ("ld128putcs 1", "INVALID_OP .* weight"),
        ("runall $m0, $m0, 0", "INVALID_OP .* entry"),
        ("brnz $mzero, 0x80000", "INVALID_PC .* 0x80000"),
        (on_workers("add $m9, $m9, 4; st64 $a0:1, $m9, 0"), "INVALID_ADDR .* store of 8 bytes at 0x90004"),
        (on_workers("setzi $m0, 0x60000; ld128 $a0:3, $m0, 0"), "INVALID_ADDR .* interleaved"),
        (on_workers(PACKED.format(0x60000, DATA) + TWO_LOADS_AND_A_STORE), "INVALID_ADDR .* interleaved"),
        (
            on_workers(PACKED.format(DATA, DATA + 80) + TWO_LOADS_AND_A_STORE),
            "CONFLICT .* load of 8 bytes at 0x90000 and the store of 8 bytes at 0x90050 .* element 17",
        ),
        ("setzi $m0, 0x4fffc; ld32 $m0, $m0, 0", "CONFLICT .* at 0x4fffc and the fetch of code at 0x4c008"),
        (on_workers("setzi $a0, 2; uput $FP_CTL, $a0; f32oox $a0, $azero"), "FP .* division by zero"),
        ("trap 0", "TRAP"),
        (on_workers("st32 $m0, $m9, 0", "runall"), r"RACE in worker \d .* worker \d also wrote the word at 0x90000"),
        (
            """setzi $m0, 0x90000; put $CCCSLOAD, $m0; setzi $m0, 1f; runall $m0, $mzero, 0; ld64putcs 0
            1: f32sisoamp $a0:1, $a2, $a4:5, 24; exitz $mzero""",
            "RACE .* weights",
        ),
        (
            """setzi $m9, 0x90000; setzi $m0, 1f; run $m0, $m9, 0; st32 $m0, $m9, 0; sync 2
            1: setzi $m9, 0x90000; st32 $m0, $m9, 0; exitz $mzero""",
            "RACE in worker 0 .* the supervisor also wrote",
        ),
        ("add $m0, $m14, 0", "UNDEFINED"),
        (on_workers("f32class $a0, $a0"), "UNMODELLED"),
        (on_workers("f32sisoamp $a0:1, $a2, $a4:5, 0"), "UNMODELLED .* immediate"),
        (on_workers("f32int $a0, $a0, 5"), "UNDEFINED .* roundings"),
        (on_workers("f16v2gina $a0, $a0, 4"), "UNMODELLED .* chains"),
        ("sync 3", "UNMODELLED .* other tiles"),
        (on_workers("1: bri 1b"), "TIMEOUT in worker 0 .* 1,000 cycles"),
    ],
)
def test_faults(text, message):
    with pytest.raises(Fault, match=f"^{message}"):
        loaded(text).call(START, budget=1000)


def test_a_fault_names_the_kernel_and_the_label():
    asm = Assembler()
    asm.label("body")
    asm.nop()
    asm.ld32(r.m0, r.m2, r.mzero, 0)
    tile = Tile()
    labels = tile.load(asm.code(), 0x50000, name="copy")
    with pytest.raises(Fault, match=r"0x50004 \(copy, body \+ 4\), ld32 \$m0, \$m2, \$m15, 0: .* at 0x123"):
        tile.call(labels["body"], {r.m2: 0x123})


def test_workers_may_write_one_word_with_a_sync_between_however_many_syncs():
    """Worker 0 writes it in the first launch and worker 1 in the 33rd, when the count of syncs has wrapped."""
    tile = loaded("""setzi $m0, w; 1: runall $m0, $mzero, 0; sync 2; brnzdec $m3, 1b; br $lr
        w: add $m1, $m1, 1; get $m0, $WSR; shl $m0, $m0, 5; add $m0, $m0, 1; cmpeq $m0, $m0, $m1
        brz $m0, 2f; setzi $m9, 0x90000; st32 $m1, $m9, 0; 2: exitz $mzero""")
    tile.call(START, {r.m3: 32})
    assert tile.read(DATA, np.uint32, 1) == 33


def test_a_run_stops_at_what_needs_other_tiles_and_goes_on_with_patched_code():
    tile = loaded("setzi $m0, 9; put $OUTGOING_BASE, $m0; sync 3; setzi $m1, 1; delay 4; bri 0")
    assert (tile.run(START), tile.cycle) == (START + 8, 20)
    assert (tile.run(START + 12, cycle=100), tile.cycle, tile.supervisor["m"][1]) == (START + 16, 101, 1)
    tile.write(START + 12, assemble("setzi $m1, 2; nop").words)
    assert (tile.run(START + 12, until=0), tile.supervisor["m"][1], tile.supervisor["csr"][167]) == (0, 2, 9)


def test_only_the_stated_instructions_are_left_out():
    left_out = {form.mnemonic for form in DOCUMENTED if meaning_of(form.mnemonic).family is Family.NOT_MODELLED}
    stated = {name for name in left_out if name.endswith(("slic", "class", "grand", "rmask")) or name[:3] == "ldd"}
    assert left_out - stated == {"ldb16b16", "ld64a32"}
