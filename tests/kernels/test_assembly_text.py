"""Plain text to words, and `ipubuild asm`."""

import random

import pytest
from typer.testing import CliRunner

from ipubuild.cli.app import app
from ipubuild.kernels.assembler.text import assemble
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.disassembler import disassemble, listing
from ipubuild.target.instructions.encodings import ENCODINGS
from tests.target.test_instructions import KNOWN_WORDS


def words(text, base=0x4C000):
    return assemble(text, base, "k.S").words.tolist()


def test_known_words_assemble():
    assert words("\n".join(KNOWN_WORDS.values())) == list(KNOWN_WORDS)


def test_random_words_of_every_encoding_assemble_back():
    generator = random.Random(1)
    originals = [form.opcode | generator.getrandbits(31) & ~form.mask for form in ENCODINGS for _ in range(4)]
    texts = list(map(disassemble, originals))
    assert list(map(disassemble, words("\n".join(texts)))) == texts


@pytest.mark.parametrize(
    ("alias", "meaning"),
    [
        ("nop; fnop", ".long 0x19e00000, 0x1ad00000"),
        ("mov $fp, $sp; mov $m0, $a1", "or $m9, $m11, 0; atom $m0, $a1"),
        ("mov $ap0, $ap1; zero $a2", "or64 $a0:1, $a2:3, $a14:15; or $a2, $a15, $a15"),
        ("ldconst $a0, 0x3f800000; ldconst $m0, 7", "setzi $a0, 0; or $a0, $a0, 0x3f800000; setzi $m0, 7"),
        ("ldconst $m0, -2", "setzi $m0, 0xffffe; or $m0, $m0, 0xfff00000"),
        ("sub $m0, $m1, 5", "add $m0, $m1, -5"),
        ("addz $m0, $m0, 1; adds $m0, $m0, 1; add $m0, $m0, 65535", ".long 0x20000001, 0x22000001, 0x2000ffff"),
        (
            "get $m0, $WSR; put $FP_CLR, $a1; uget $a0, $TAS; get $a0, 8",
            "get $m0, 1; uput 1, $a1" + "; uget $a0, 8" * 2,
        ),
        ("swap16 $a0, $a1; movnz $m0, $m1, $m2; strap", "roll16 $a0, $a1, $a1; movz $m0, $m1, $m2; put 255, $m15"),
        ("ld64step $a0:1, $m2+=, 1; st32 $m0, $m1, 3", "ld64step $a0:1, $m15, $m2+=, 1; st32 $m0, $m15, $m1, 3"),
        ("setzi $a0, -1.0h; ld128putcs $CWEI_3_2", "setzi $a0, 0xbc00; ld128putcs 14"),
        (".equ N, 3\nadd $m0, $m0, (N << 2) - 7 / -2", "add $m0, $m0, 15"),
        ("run $m0, $m1, here; here:", "run $m0, $m1, 1"),
        ("1: brz $m0, 1f /* on\nward */\n1: bri 1b // back", "brz $m0, 0x4c004; bri 0x4c004"),
        (".allow_optimizations\nrpt 2, 0; {nop; fnop}", "{rpt 2, 0; fnop}; {nop; fnop}"),
    ],
)
def test_shorthands(alias, meaning):
    assert words(alias) == words(meaning)


def test_a_loop_with_labels_assembles_at_its_base_and_from_its_listing():
    text = """
        setzi $m0, table
        .align 8
        { rpt $m1, (2f - 1f) / 8 - 1
          fnop }
    1:  { ld64step $a0:1, $mzero, $m0+=, 1; f16v4acc $a0:1 }  # The only bundle.
    2:  exitz $mzero
    table: .long table, -1
    """
    expected = [0x1906001C, 0x19E00000, 0xC310A000, 0x9AD00000, 0x9EF00201, 0xD9008000, 0x43F04000, 0x6001C, 2**32 - 1]
    assert words(text, 0x60000) == expected
    assert words(listing(expected, 0x60000), 0x60000) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("add $m0, $m0, 65536", "operand 3 of add is 65536, but must be -32768 to 32767, or 0 to 65535"),
        ("bri 0x4c002", "a multiple of 0x4"),
        ("f16v4add $a0, $a1, $a2", r"it takes \(\$aN:N\+1, "),
        ("ld64 $a1:2, $m0, $m0, 0", "starts at a multiple of its size"),
        ("ld64step $a0:1, $m0, $m1, 1", r"needs \$m1\+="),
        ("f16v4ad $a0:1", "did you mean f16v4add"),
        ("start: bri strat", "no label strat; did you mean start"),
        ("x: x:", "defined twice"),
        ("{ fnop; nop }", "a main instruction and then an aux one"),
        ("{ exitz $m0; fnop }", "exitz cannot be in a bundle"),
        ("{ ld64 $a0:1, $m0, $m0, 0; not $a1, $a2 }", r"both halves of the bundle write \$a1"),
        ("{ ldconst $m0, 1; fnop }", "ldconst cannot be in a bundle"),
        ("{ nop; fnop", "never closed"),
        ("{ rpt 1, 0; fnop }; { nop; fnop }", "starts at 0x4c00c, but must start at a multiple of 8"),
        ("rpt 1, 1; { nop; fnop }; nop", "repeats 2 bundle"),
        ("rpt 1, 0; { get $m0, 1; fnop }", "get cannot be in a rpt body"),
        ("f32sisoamp $a0:1, $a2, $a4:5, TAMP_F32_E4_P0", "not public"),
        ("setzi $m0, 010", "no leading zero"),
        ("setzi $m0, 1 2", "cannot read the operand"),
        ("setzi $m0, 1 / 0", "divides by zero"),
        ("setzi $m0,", "cannot read the operand"),
        (".long 1 << 32", "does not fit a word"),
        (".align 6", "a power of two"),
        ("mov $a0, $m1", r"mov takes \(\$mN, \$mN\)"),
        ("get $m0, $FP_CTL", r"only through a register \$aN"),
        ("put $FP_ICTL, $a0", r"only through a register \$mN"),
        ("add $m0, $m0, $m1 3", "put commas between operands"),
        (".equ COUNT, $m0", "cannot name a register"),
        ("#define N 3", "no preprocessor"),
    ],
)
def test_an_error_gives_the_line_and_what_is_legal(text, message):
    with pytest.raises(InputError, match=f"^k.S:2: .*{message}"):
        words(f"nop\n{text}")


def test_a_rpt_with_no_body_and_an_empty_file_only_warn():
    assert assemble("# nothing").warnings == ["text: there is no instruction or data in it"]
    assert assemble("rpt 3, 0\nnop").warnings[0].startswith("text:1: this rpt repeats 1 bundle(s), but 0 follow")


def test_the_command_writes_words_and_keeps_them_if_it_fails(tmp_path):
    source, out = tmp_path / "k.S", tmp_path / "k.bin"

    def asm(data, *options):
        source.write_bytes(data)
        return CliRunner().invoke(app, ["asm", str(source), "--out", str(out), *options])

    assert asm(b"\xef\xbb\xbfnop # one\r\nhere:\tbri here\r\n", "--base=0x50000", "--cache=c").exit_code == 0
    for failed in asm(b"bri there"), asm(b"\xff\xfe"), asm(b"nop", "--base", "2"):
        assert (failed.exit_code, failed.output[:6]) == (2, "error:")
    assert out.read_bytes() == bytes.fromhex("0000e019 01408140")
