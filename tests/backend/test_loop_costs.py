"""What a Repeat costs beyond its body, and the relocations that it follows from."""

import dataclasses
import json

import numpy as np
import pytest

import ipubuild
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.ir.phase import Phase
from ipubuild.kernels.cycles import address_update_cycles
from ipubuild.support.errors import CheckError
from ipubuild.tools.schedule.snapshot import rows_json
from ipubuild.verify.check.decoder import decode
from ipubuild.verify.check.exchange import check_exchange
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import A, B, Transfer, phase_of, random_phase, rows_at, rows_for


def moving(listed, strides, iterations=3):
    fields = {field.name: getattr(listed, field.name) for field in dataclasses.fields(Phase)}
    return Phase(**fields | {"stride_bytes": np.array(strides, np.int32), "iterations": iterations})


def update_cycles(phase, rows):
    """By the peer's prices."""
    if phase.stride_bytes is None:
        return 0
    transfer = rows.relocations.transfer
    return address_update_cycles(phase.source_tile[transfer], phase.stride_bytes[transfer], phase.tile_count)


@pytest.mark.parametrize(
    ("strides", "cycles"),
    [
        ((0, 0, 0, 256), 13),
        ((256, 256, 256, 512), 13),
        ((256, 0, 0, 256), 25),
        ((256, 256, 0, 0), 50),
        ((256, 256, 512, 256), 75),
    ],
)
def test_a_tile_sets_one_base_register_or_patches_each_moving_word(strides, cycles):
    """Tile 0 makes the first three sends, and tile 1 the last."""
    sends = [Transfer(index // 3, A + 4096 * index, 8, [(4 + index, B)]) for index in range(4)]
    phase = moving(phase_of(8, sends), strides)
    assert update_cycles(phase, rows_for(phase)) == cycles


def test_by_the_peers_prices_a_call_pays_for_each_iteration_barrier_and_update():
    graph = ipubuild.GraphBuilder()
    weights = graph.weight("w", ipubuild.Random(0.1), shape=(7, 64, 64))
    (result,) = graph.repeat(7, lambda x: graph.gemm(x, graph.each(weights), "up"), graph.input("x", (32, 64)))
    graph.output("y", result)
    settings = {"diagnostics.gemm.up": "4x2x1", "search.weight_copies": 1, "target.prices": "peer"}
    package = ipubuild.compile(graph.finish(), 8, settings=settings)
    contents = package._contents
    runs = [code_step.loop_context.per_call for code_step in contents.calls if code_step.exchanges]
    updates = list(map(update_cycles, contents.transfers, contents.rows))
    assert any(updates)
    exchanges = np.dot(runs, np.add(package.metrics["horizons"], updates) + 260)
    assert package.metrics["cycles"]["exchange"] == exchanges + 7 * 250


@pytest.mark.parametrize("seed", range(30))
def test_relocations_move_each_transfer_by_its_own_stride(seed):
    """Sources overlap here, so no word's address tells whose it is."""
    listed = random_phase(seed)
    strides = 8 * np.random.default_rng(seed).integers(3, size=len(listed.words))
    phase = moving(listed, strides, iterations=1)  # Later reads could make a random loopback illegal.
    starts = schedule(build_problem(phase), Effort.FAST)
    rows = encode(phase, starts)
    assert set(rows.relocations.transfer.tolist()) == set(range(len(phase.words)))
    first, later = (decode(rows.patched(phase, count), phase.tile_count).messages for count in (0, 2))
    by_time = np.lexsort((starts.start_event, phase.source_tile))
    assert np.array_equal(first.address, phase.source_address[by_time])
    assert np.array_equal(later.address, (phase.source_address + 2 * phase.stride_bytes)[by_time])
    check_rows(phase, rows)
    assert rows.horizon == encode(listed, starts).horizon


BASE_ON, BASE_OFF = 0x436080A7, 0x43F080A7


def one_sender(strides, gap_events):
    """Tile 0 sends eight words for each stride, and waits between them."""
    sends = [Transfer(0, A + 4096 * index, 8, [(1 + index, B)]) for index in range(len(strides))]
    phase = moving(phase_of(8, sends), strides)
    return phase, rows_at(phase, 100 + (8 + gap_events) * np.arange(len(strides)))


def check(phase, rows):
    return check_exchange(phase, rows, np.zeros(phase.tile_count, np.int32))


@pytest.mark.parametrize(
    ("strides", "gap_events", "base", "switches", "patches"),
    [
        ((256, 256, 256), 0, A, [], 0),
        ((256, 0, 256), 15, A, [BASE_OFF, BASE_ON], 0),
        ((0, 256, 256), 15, A + 4096, [BASE_OFF, BASE_ON], 0),
        ((512, 256, 256), 15, A + 4096, [BASE_OFF, BASE_ON], 1),
        ((256, 0, 256), 12, None, [], 2),
    ],
)
def test_sources_follow_the_base_where_a_switch_fits_and_are_patched_elsewhere(
    strides, gap_events, base, switches, patches
):
    phase, rows = one_sender(strides, gap_events)
    assert (rows.bases and rows.bases.address[0]) == base
    assert [word for word in rows.words.tolist() if word in (BASE_ON, BASE_OFF)] == switches
    assert len(rows.patches(phase).word) == patches
    assert tuple(check(phase, rows).stride_bytes) == strides
    assert json.loads(rows_json([rows]))["phases"][0].get("moving_bases") == (base and [base] + [0] * 7)


def test_a_missing_relocation_is_found():
    phase, rows = one_sender((256, 0, 256), 0)
    fewer = rows.relocations._make(field[1:] for field in rows.relocations)
    with pytest.raises(CheckError, match="iteration 2"):
        check(phase, dataclasses.replace(rows, relocations=fewer))


def test_a_wrong_base_stride_or_switch_is_found():
    phase, rows = one_sender((256, 0, 256), 15)
    wrong = [
        dataclasses.replace(rows, bases=None),
        dataclasses.replace(rows, bases=rows.bases._replace(address=rows.bases.address + 8)),
        dataclasses.replace(rows, bases=rows.bases._replace(stride_bytes=2 * rows.bases.stride_bytes)),
        dataclasses.replace(rows, words=np.where(rows.words == BASE_OFF, np.uint32(BASE_ON), rows.words)),
    ]
    for spoilt in wrong:
        with pytest.raises(CheckError):
            check(phase, spoilt)


def test_a_patch_that_changes_a_receiver_is_found():
    phase = moving(phase_of(4, [Transfer(0, A, 8, [(2, B)])]), [256])
    rows = rows_for(phase)
    (pointer,) = np.flatnonzero(rows.words & 0x3FFFF == B >> 2)
    stray = rows.relocations._make(map(np.append, rows.relocations, (pointer, 0, False)))
    with pytest.raises(CheckError, match="iteration 2, patching the rows changes their pointers"):
        check(phase, dataclasses.replace(rows, relocations=stray))
