"""The emulated chip, on programs that are written by hand."""

import numpy as np
import pytest

from ipubuild.ir.image import Segment
from ipubuild.kernels.assembler.text import assemble
from ipubuild.support.errors import CheckError
from ipubuild.target import memory
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS
from ipubuild.target.topology import MAX_TILES
from ipubuild.verify.emulate.chip import BARRIER_CYCLES, Chip
from ipubuild.verify.emulate.faults import Fault

SOURCE, TARGET, PAGE = 0x60000, 0x70000, 4096
NUMBERS = np.arange(100, 116, dtype=np.uint32)
STOP = "setzi $m0, 0x58000; setzi $m1, 1; st32 $m1, $m0, 0; br $mzero"
IDLE = "sans 0; sync 1"


def image(text, data=NUMBERS):
    code = assemble(f"{text}; {STOP}", base=memory.ENTRY).words
    numbers = Segment(SOURCE, np.uint32(data).tobytes(), "data", executable=False)
    return Segment(memory.ENTRY, code.tobytes(), "program", executable=True), numbers


def run(images, others=IDLE, batches=0):
    """`images` is by tile. The host's first slot holds `NUMBERS` plus 100."""
    common = image(others)
    with Chip(STAND_IN_AMP_SYMBOLS, 2 * PAGE, 5000, 2) as chip:
        chip.load([images.get(tile, common) for tile in range(MAX_TILES)], {}, 3)
        chip.host.words[PAGE // 4 :][: len(NUMBERS)] = NUMBERS + 100
        for _ in range(batches):
            chip.host_phase(opens_batch=True)
            chip.host_phase()
        chip.finish()
    return chip


def words_at(chip, tile, address, count):
    return chip.words[tile, (address - memory.SRAM_START) // 4 :][:count].tolist()


def active(row, before="", between=""):
    prepare = "setzi $m8, 0x640; put 0xa0, $m8; setzi $m8, 1; put 0xa6, $m8"
    call = f"sync 3; {between}; call $lr, row; bri done"
    return image(f"{prepare}; {before}; {call}; .align 8; row: {row}; br $lr; done: nop")


def sender(address=SOURCE, **around):
    """Eight words, from event 40."""
    return active(f"delay 39; send 7, {address // 4}, 1", **around)


def receiver(address=TARGET, select=10, **around):
    """For tile 2, which hears tile 0 thirty events early, and writes 54 events after it selects."""
    row = f"delayxpic {select - 1}, 0, 0; delayxpic 7, 0, 0x640; delaypic 45, 0, {address // 4}; delay 12"
    return active(row, **around)


def test_a_row_moves_bytes_and_takes_its_events():
    sample = "setzi $m0, 1f; run $m0, $mzero, 0; sync 2; bri 2f"
    sample += f"; 1: get $m0, $COUNT_L; setzi $m1, {TARGET}; st32 $m0, $m1, 0; exitz $mzero; 2: nop"
    chip = run({0: sender(), 2: receiver(), 5: image(f"{IDLE}; {sample}")})
    assert words_at(chip, 2, TARGET, 8) == NUMBERS[:8].tolist()
    assert np.isnan(np.uint32(words_at(chip, 2, TARGET + 32, 1)).view(np.float32))
    # An idle tile waits for the barrier, but not for the rows.
    (arrival,), (counter,) = chip.exchange_starts, words_at(chip, 5, TARGET, 1)
    assert BARRIER_CYCLES < counter - arrival < BARRIER_CYCLES + 20


def test_both_base_registers_and_the_switch_inside_a_row():
    row = f"delay 39; send 3, 2, 1; put 0xa7, $mzero; send 3, {SOURCE // 4}, 1"
    selects = "delayxpic 9, 0, 0; delayxpic 3, 0, 0x640; delayxpic 12, 0, 0; delayxpic 3, 0, 0x640"
    sending = active(row, f"setzi $m6, {SOURCE + 32}; put 0xa7, $m6")
    receiving = active(f"{selects}; delaypic 32, 0, 1; delay 25", f"setzi $m6, {TARGET}; put 0xa4, $m6")
    assert words_at(run({0: sending, 2: receiving}), 2, TARGET + 4, 8) == [110, 111, 112, 113, 100, 101, 102, 103]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ({0: sender(), 2: receiver(select=11)}, r"EXCHANGE .* tile 2 .*\(program, .* does not catch whole messages"),
        ({0: sender(), 2: receiver(0x4D000)}, "EXCHANGE .* tile 2 .* written in a memory element that holds the row"),
        ({0: sender(0x4D000), 2: receiver()}, r"tile 0 at 0x4c\w+ .*, send 7, .* event 40: a send reads in a memory"),
        ({0: sender(0xF0000), 2: receiver()}, "tile 0 .* a send reads outside memory"),
        ({0: sender(between="nop")}, "EXCHANGE .* tile 0 .* delay 39: .* directly after sync 3"),
        ({0: active("delay 3; nop")}, "tile 0 .* event 4: unknown instruction"),
        ({0: sender(before="put 0xa6, $mzero")}, "tile 0 .* count of incoming words"),
        ({0: sender(before="setzi $m0, 1f; run $m0, $mzero, 0; bri 2f; 1: bri 1b; 2: nop")}, "still active"),
        ({7: image("nop")}, "DEADLOCK .* tile 0 .* sync 1: .* tile 7 has stopped"),
        ({7: image("sync 3"), 9: image("sync 7")}, "DEADLOCK .* tile 7 .* sync 3: .* tile 9 for the host"),
        ({9: image("sync 7")}, "DEADLOCK .* tile 9 .* the driver has finished"),
        ({9: image(f"{IDLE}; br $mzero")}, "INVALID_PC .* tile 9 .* completion word"),
        ({9: image("1: bri 1b"), 4: image("nop; 1: bri 1b")}, "TIMEOUT .* tile 4 .* budget of 5,000 cycles"),
        ({3: image("setzi $m0, 0x4d000; ld32 $m0, $m0, 0")}, "CONFLICT in the supervisor of tile 3 at 0x4c014"),
    ],
)
def test_a_fault_says_where_it_is(images, message):
    with pytest.raises(Fault, match=message):
        run(images)


def test_a_loop_of_barriers_ends_at_the_budget():
    with pytest.raises(Fault, match="TIMEOUT"):
        run({}, others=f"1: {IDLE}; bri 1b")


def test_segments_must_not_overlap():
    code, data = image(IDLE)
    with pytest.raises(CheckError, match="tile 3: data, at 0x4c014, overlaps program"):
        run({3: (code, data._replace(address=0x4C014))})


READ = 0xCC000000 + 0x4180 // 32
"""The first word of tile 0's last header: a short read, to 0x50180."""
FOUR_WORDS = PAGE // 4 << 4 | 4


def transfer(data, words=4, mux=0x600):
    """Tile 0, which is its own requester, sends `data`."""
    opening = f"setzi $m8, {mux}; put 0xa0, $m8; sync 15; setzi $m8, {words}; put 0xa6, $m8"
    text = f"{opening}; send {len(data) - 1}, {SOURCE // 4}, 3; sync 0; sync 7"
    return run({0: image(text, data)}, others="sans 1; sync 1", batches=1)


def test_packets_read_and_write_the_hosts_memory():
    assert words_at(transfer([1, 0, READ, FOUR_WORDS]), 0, 0x50180, 5) == [200, 201, 202, 203, 0]
    chip = transfer([1, 0, 0xA0000000, PAGE // 64 << 4 | 2, *range(32), READ, 0], words=1)
    assert chip.host.words[chip.host.written].tolist() == list(range(32))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([0, 0, READ, FOUR_WORDS], {}, "HOST .* no request names this tile"),
        ([3, 0, READ, FOUR_WORDS], {}, "HOST .* tile 1 .* sends no packet"),
        ([1 << 30 | 1, 0, READ, FOUR_WORDS], {}, "does not serve"),
        ([1, 0, READ, FOUR_WORDS], {"mux": 0x601}, "the mux is 0x601"),
        ([1, 0, READ, FOUR_WORDS], {"words": 5}, "DEADLOCK .* sync 0: .* stays at 1,"),
        ([1, 0, READ | 1 << 15, FOUR_WORDS], {}, "0xcc00820c00004004 is no header"),
        ([1, 0, READ ^ 3 << 26, FOUR_WORDS], {}, "none of its headers is marked as the last"),
        ([1, 0, READ, FOUR_WORDS, READ], {}, "after the header that is marked as the last"),
        ([1, 0, READ, FOUR_WORDS - 16], {}, "0xffc leaves its page"),
        ([1, 0, READ, FOUR_WORDS << 1], {}, "0x2000 leaves its page"),
        ([1, 0, 1 << 31, FOUR_WORDS, 1, 2, 3, 4, READ, 0], {"words": 1}, "less than 20 events"),
        ([1, 0, 1 << 31, FOUR_WORDS, 1], {"words": 0}, "cut short"),
    ],
)
def test_a_wrong_packet_is_a_fault(data, options, message):
    with pytest.raises(Fault, match=message):
        transfer(data, **options)
