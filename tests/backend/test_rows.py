"""The encoder and the decoder, against rows that Graphcore's compiler made."""

import numpy as np

from ipubuild.ir.rows import Rows
from ipubuild.target import fabric, topology
from ipubuild.verify.check.decoder import TILE_SHIFT, decode
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import A, B, Transfer, phase_of, rows_at, rows_for

RETURN = 0x43A00000


def events(controls, tile):
    return [time - (tile << TILE_SHIFT) for time in controls.time.tolist() if time >> TILE_SHIFT == tile]


def back_to_back(first_select, words, receivers, paired):
    """Four messages from different tiles that reach tile 2, physical 64, with no gap."""
    sources = (10, 12, 14, 16)
    transfers = [
        Transfer(source, A, words, [(tile, B + 0x1000 * i) for tile in receivers], paired)
        for i, source in enumerate(sources)
    ]
    phase = phase_of(128, transfers)
    mux = topology.route(topology.physical(np.array(sources)), 64).mux
    delay = 100  # So that no send starts before the barrier.
    rows = rows_at(phase, delay + first_select + (words >> paired) * np.arange(4) - mux - 1)
    check_rows(phase, rows)
    program = decode(rows, 128)
    controls = (program.muxes, program.pointers, program.formats)
    return [[event - delay for event in events(each, 2)] for each in controls]


def test_ordinary_messages_back_to_back():
    assert back_to_back(2, 52, [2], paired=False) == [[2, 54, 106, 158, 210], [56, 108, 160, 212], []]


def test_paired_messages_back_to_back():
    assert back_to_back(1, 352, [2, 3], paired=True) == [[1, 177, 353, 529, 705], [56, 232, 408, 584], [54, 758]]


def test_a_sendpicp_continues_a_message_and_carries_two_controls():
    send, send_off = 0x78000000 + (0x1401F << 3) + 1, 0x70000001
    words = np.array([send, send_off, 0xF54A0109, 0x19015000, RETURN], np.uint32)
    program = decode(Rows(np.array([0, 5], np.int32), words, 45), 1)
    assert [field.tolist() for field in program.messages] == [[0], [45], [4 * 0x1401F], [1]]
    assert [field.tolist() for field in program.muxes] == [[3], [fabric.DESELECTED]]
    assert [field.tolist() for field in program.pointers] == [[3], [4 * 0x15000]]


def test_an_idle_tile_only_returns():
    rows = rows_for(phase_of(3, []))
    assert (rows.words.tolist(), rows.horizon) == ([RETURN] * 3, 0)
    assert len(check_rows(phase_of(3, []), rows).size_bytes) == 0


def test_adjacent_messages_from_one_sender_need_no_controls_between_them():
    phase = phase_of(2, [Transfer(0, A + 400 * i, 100, [(1, B + 400 * i)]) for i in range(6)])
    program = decode(rows_for(phase), 2)
    assert (len(program.muxes.time), len(program.pointers.time)) == (2, 1)


def test_waits_longer_than_any_one_instruction():
    phase = phase_of(2, [Transfer(0, A, 4148, [(1, B)]), Transfer(1, A, 1, [(0, B)])])
    check_rows(phase, rows_at(phase, [3_000_000, 600_000]))
