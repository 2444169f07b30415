"""The instruction table and the disassembler."""

import itertools

import pytest

from ipubuild.target.instructions.disassembler import disassemble, listing
from ipubuild.target.instructions.encodings import DOCUMENTED, ENCODINGS

KNOWN_WORDS = {
    # Seen in Graphcore's bootloader and in the peer's code.
    0x22BBFFE0: "add $m11, $m11, -32",
    0x44804642: "sub $m4, $m4, $m8",
    0x39190012: "sub $m9, 18, $m1",
    0x4255C43A: "or $m5, $m5, 0x43a00000",
    0x13013040: "brz $m0, 0x4c100",
    0x18A100B7: "call $m10, 0x402dc",
    0x4D09F080: "ld32 $m8, $m0, $m15, $m9",
    0x4EFF8001: "st32step $m15, $m15, $m8+=, 1",
    0x438080A0: "put 160, $m8",
    0x1500F000: "runall $m0, $m15, 0",
    0x41800003: "sync 3",
    0x61D14000: "delaypic 58, 0, 81920",
    0x766FC001: "sendoff 4083, 0, 1",
    0x782A03CB: "send 1, 82041, 3",
    # From the encodings of Graphcore's LLVM fork: split fields, swapped sources and broadcasts.
    0x5C3FB12E: "st64step $a2:3, $m3, $m11+=, -17",
    0x5F123546: "st64 $a4:5, $m1, $m3, 1318",
    0x56F04A6B: "ld2xst64pace $a0:3, $a6:7, $m4:5+=, $m15, 43",
    0x14E5D66D: "run $m14, $m13, 22125",
    0x5840220A: "f16v4absmax $a0:1, $a2:3, $a4:5",
    0x58ECB305: "f16v2sub $a0, $a14:BU, $a11",
    0x5B240F5F: "f32sisov2amp $a4:5, $a0, $a2:3, 31",
}


def test_the_table_has_every_documented_encoding_and_no_word_matches_two():
    assert len(DOCUMENTED) == 359
    assert all(form.opcode & ~form.mask == 0 for form in ENCODINGS)
    assert all(
        (one.opcode ^ other.opcode) & one.mask & other.mask for one, other in itertools.combinations(ENCODINGS, 2)
    )


@pytest.mark.parametrize(("word", "text"), KNOWN_WORDS.items())
def test_known_words_disassemble(word, text):
    assert disassemble(word) == text


def test_bits_that_the_chip_ignores_are_not_shown():
    assert disassemble(0x18A900B7) == "call $m10, 0x402dc"
    assert disassemble(0x59F08500) == "f16v8absacc $a12:15"


def test_a_listing_joins_bundles_and_shows_other_marked_words_as_data():
    words = [0x99E00000, 0x9AD00000, 0x9AD00000, 0, 0xF54A0109, 0x19015000]
    lines = [line.split("#")[0].strip() for line in listing(words, 0x4C000, {"odd": 0x4C008}).splitlines()]
    assert lines == [
        "{ setzi $m14, 0; setzi $a13, 0 }",
        "odd:",
        ".long 0x9ad00000",
        ".long 0x00000000",
        "sendpicp 42, 81953, 1, 0",
        ".long 0x19015000",
    ]
