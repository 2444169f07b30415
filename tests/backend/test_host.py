"""The known words are worked out by hand from the recipe of the peer (ipu-stack)."""

import numpy as np
import pytest

from ipubuild.backend.codegen import host_words
from ipubuild.backend.codegen.host import HostCode
from ipubuild.ir.host_transfers import HostTransfers, Slices, Stream
from ipubuild.ir.package.contents import Host
from ipubuild.target.topology import MAX_TILES
from ipubuild.verify.raw_files import read_answer

CLOSING = "41800007 19800640 438080a0 43a00000"


def text(words):
    return " ".join(f"{word:08x}" for word in words.flat().tolist()).removesuffix(" 19e00000")


def slices(*rows):
    """From rows of tile, address and size."""
    return Slices(*np.array(rows).T)


@pytest.mark.parametrize(
    ("part", "headers", "program"),
    [
        (
            host_words.Parts(67, False, False, 1024 + 128 + 12, 0x60000, 0x5000),
            "e021820c 80001400 e021822c 80001502 cc218230 80015203",
            f"19800601 438080a0 41800007 19800123 438080a6 782a0013 70200003 70200003 41800000 {CLOSING}",
        ),
        (
            host_words.Parts(8, True, True, 256 + 8, 0x80000, 0x2000),
            "a0040000 00000804 80040000 00008402 cc04020b 00000000",
            "19800608 438080a0 4180000f 19800001 438080a6 782a0003 782a0013 7ff00003 782a0023 78300203 40a0000f "
            f"782a0033 41800000 {CLOSING}",
        ),
        (host_words.Parts(9, False, True, 0, 0, 0), "", f"19800609 438080a0 4180000f 782a0003 {CLOSING}"),
        (host_words.Parts(70, True, False, 0, 0, 0), "", "40c00001 41800001 43a00000"),
    ],
    ids=["reader", "writer that requests", "requester", "idle"],
)
def test_a_tiles_part_has_the_known_words(part, headers, program):
    parts = host_words.Parts(*map(np.atleast_1d, part))
    assert (text(host_words.headers(parts)), text(host_words.programs(parts))) == (headers, program)


def test_each_of_32_requesters_has_a_bit_for_each_of_its_46_tiles():
    tiles = np.arange(MAX_TILES)
    requests = np.zeros(64, np.int64)
    np.add.at(requests, host_words.requester(tiles), host_words.request_bit(tiles))
    assert requests[requests != 0].tolist() == [0x003FFFFF_00FFFFFF] * 32
    assert (host_words.requester(130), host_words.request_bit(130)) == (0, 1 << 5)


def test_a_batch_takes_each_tiles_next_piece_in_physical_order():
    # Logical tiles 1, 2 and 46 are physical tiles 2, 64 and 1409.
    stream = Stream((slices((2, 0x80000, 4100), (46, 0x80000, 8)), slices((1, 0x60000, 12), (2, 0x60000, 16))))
    batch, tile, address, size_bytes, file_offset, _ = (column.tolist() for column in stream.pieces())
    assert (batch, tile, size_bytes) == ([0, 0, 0, 1, 2], [1, 2, 46, 2, 2], [12, 4096, 8, 4, 16])
    assert (address, file_offset) == ([0x60000, 0x80000, 0x80000, 0x81000, 0x60000], [4108, 0, 4100, 4096, 4120])
    assert (stream.batch_count, stream.size_bytes) == (3, 4136)
    assert HostTransfers(stream, Stream(()), Stream(())).host_addresses[[0, 1, 2, 46]].tolist() == [
        0,
        4096,
        8192,
        12288,
    ]


def test_host_code_grows_neither_with_a_weights_length_nor_with_its_address():
    def sizes(address, pieces):
        weights = Stream((slices((5, address, 4096 * pieces)),))
        code = HostCode(HostTransfers(weights, Stream(()), Stream((slices((5, address, 300)),))))
        return code.program_bytes.tolist(), code.table_bytes.tolist()

    assert sizes(0, 2) == sizes(0x80000, 100)


def test_cycles_run_between_the_latest_samples_even_if_the_counter_wraps():
    samples = np.array([[2**32 - 10, 700], [5, 900], [2**32 - 50, 800]], "<u4")
    assert read_answer(Host(3, (), (), ()), samples.tobytes()).cycles == 895
