"""What a Repeat costs beyond its body, and the relocations that it follows from."""

import dataclasses

import numpy as np
import pytest

import ipubuild
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.backend.scoring import update_cycles
from ipubuild.ir.phase import Phase
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.exchange import check_exchange
from tests.backend.phases import A, B, Transfer, all_to_all, phase_of, random_phase, rows_for


def moving(listed, strides, iterations=3):
    fields = {field.name: getattr(listed, field.name) for field in dataclasses.fields(Phase)}
    return Phase(**fields | {"stride_bytes": np.array(strides, np.int32), "iterations": iterations})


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


def test_a_call_pays_for_each_iteration_barrier_and_update():
    graph = ipubuild.GraphBuilder()
    weights = graph.weight("w", ipubuild.Random(0.1), shape=(7, 64, 64))
    (result,) = graph.repeat(7, lambda x: graph.gemm(x, graph.each(weights), "up"), graph.input("x", (32, 64)))
    graph.output("y", result)
    package = ipubuild.compile(graph.finish(), 8, settings={"diagnostics.gemm.up": "4x2x1", "search.weight_copies": 1})
    contents = package._contents
    runs = [code_step.cadence.per_call for code_step in contents.calls if code_step.exchanges]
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
    later = dataclasses.replace(phase, source_address=phase.source_address + 2 * phase.stride_bytes)
    assert np.array_equal(rows.patched(phase, 2).words, encode(later, starts).words)


def test_a_missing_relocation_is_found():
    phase = moving(phase_of(4, all_to_all(range(4), 8)), [256] * 12)
    rows, reserved = rows_for(phase), np.zeros(4, np.int32)
    assert set(check_exchange(phase, rows, reserved).stride_bytes) == {256}
    fewer = rows.relocations._make(field[1:] for field in rows.relocations)
    with pytest.raises(CheckError, match="iteration 2"):
        check_exchange(phase, dataclasses.replace(rows, relocations=fewer), reserved)


def test_a_patch_that_changes_a_receiver_is_found():
    phase = moving(phase_of(4, [Transfer(0, A, 8, [(2, B)])]), [256])
    rows = rows_for(phase)
    (pointer,) = np.flatnonzero(rows.words & 0x3FFFF == B >> 2)
    word, transfer = np.append(rows.relocations.word, pointer), np.append(rows.relocations.transfer, 0)
    stray = rows.relocations._replace(word=word, transfer=transfer)
    with pytest.raises(CheckError, match="iteration 2, patching the rows changes their pointers"):
        check_exchange(phase, dataclasses.replace(rows, relocations=stray), np.zeros(4, np.int32))
