"""Packages that are well formed but wrong."""

import dataclasses

import numpy as np
import pytest

from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import pose
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.ir.model import Tolerance
from ipubuild.ir.repeat import SteppedPhase
from ipubuild.target import memory
from ipubuild.verify.verdict import judge
from tests.verify.tampering import batches, tamper


@pytest.fixture
def failure(workspace):
    def validate(change, *options, build=()):
        workspace.build(*build)
        tamper(workspace.package, change)
        outcome = workspace.validate(*options)
        assert outcome.status == 1
        log = outcome._replace(status=0).json
        assert not log["passed"]
        return log

    return validate


def without_last_transfer(contents):
    phase = contents.transfers[0].first
    end = phase.destination_first[-2]
    fields = {name: value[:-1] for name, value in vars(phase).items() if name != "tile_count"}
    fields |= {name: getattr(phase, name)[:end] for name in ("destination_tile", "destination_address")}
    shorter = dataclasses.replace(phase, **fields)
    rows = encode(shorter, schedule(pose(shorter), Effort.FAST))
    placed = dataclasses.replace(
        contents.rows, exchanges=(rows, *contents.rows.exchanges[1:]), address=contents.rows.address.copy()
    )
    placed.address[0] += 0x2000
    return shorter, dataclasses.replace(contents, rows=placed)


@pytest.mark.parametrize("bit", [2, 5, 21])
def test_a_changed_row_word(failure, bit):
    def change(contents):
        words = contents.rows.exchanges[0].words
        words[np.flatnonzero(words >> 27 == 0x0F)[0]] ^= 1 << bit

    assert failure(change)["broken_rule"].startswith("exchange 0, ")


def test_a_transfer_dropped_from_the_rows(failure):
    assert failure(lambda contents: without_last_transfer(contents)[1])["broken_rule"].startswith("exchange 0, ")


def test_a_transfer_dropped_from_the_rows_and_the_list_leaves_nan(failure):
    def change(contents):
        shorter, changed = without_last_transfer(contents)
        return dataclasses.replace(changed, transfers=(SteppedPhase(shorter, None), *contents.transfers[1:]))

    log = failure(change)
    assert log["broken_rule"] is None
    assert log["outputs"][0]["not_finite"] > 0


def test_two_live_buffers_that_overlap(failure):
    def change(contents):
        contents.buffers.address[1] = contents.buffers.address[0]

    assert "they overlap while both are live" in failure(change)["broken_rule"]


def test_an_overlap_that_the_buffer_table_hides_spoils_the_values(failure):
    def change(contents):
        first, second = contents.host.weights
        second.address[0] = first.address[list(first.tile).index(second.tile[0])]

    log = failure(change)
    assert log["broken_rule"] is None
    assert not log["outputs"][0]["passed"]


def test_a_wrong_kernel_address_is_found_with_its_operator_tile_and_element(failure):
    def change(contents):
        calls = batches(contents, "gemm")[-1].calls
        calls.operands[calls.tile == 5, 1] += 32

    log = failure(change, "--checkpoints", build=["--set", "diagnostics.gemm.down=2x6x1"])
    wrong = log["checkpoints"]["first_wrong"]
    assert (wrong["operator"], wrong["iteration"], wrong["tile"]) == ("down", 0, 5)
    assert wrong["element"] == log["outputs"][0]["first_failure"]
    assert log["checkpoints"]["compared"] == 3


@pytest.mark.parametrize(
    ("operand", "address", "rule"),
    [
        (0, lambda it: it + 8, "not aligned to 32"),
        (0, lambda it: memory.DATA_START + 0 * it, "must be interleaved"),
        (2, lambda it: memory.CODE_START + 0 * it, "shares a memory element with code or rows"),
    ],
)
def test_a_kernel_that_breaks_its_constraints(failure, operand, address, rule):
    def change(contents):
        operands = batches(contents, "gemm")[0].calls.operands
        operands[:, operand] = address(operands[:, operand])

    assert rule in failure(change)["broken_rule"]


def test_rows_in_an_element_with_data(failure):
    def change(contents):
        contents.rows.address[0] = memory.DATA_START

    assert "shares a memory element with code or rows" in failure(change)["broken_rule"]


def test_a_patch_with_the_wrong_stride(failure):
    def change(contents):
        next(it for it in contents.rows.patches if len(it.word)).step[0] += 16

    assert (
        "iteration 2"
        in failure(change, build=["--set=models.mlp.blocks=3", "--set=diagnostics.gemm.up=3x7x1"])["broken_rule"]
    )


def test_a_kernel_that_does_not_follow_the_loop_goes_wrong_in_its_second_iteration(failure):
    def change(contents):
        next(it for it in batches(contents, "gemm") if it.stride_bytes is not None).stride_bytes[:] = 0

    log = failure(change, "--checkpoints", build=["--set=models.mlp.blocks=3", "--set=diagnostics.gemm.up=1x21x1"])
    assert (log["checkpoints"]["first_wrong"]["operator"], log["checkpoints"]["first_wrong"]["iteration"]) == ("up", 1)


def test_nan_fails_and_leaves_no_flattering_error():
    verdict = judge(np.array([1.0, np.nan]), np.ones(2), Tolerance(0.1, 0.1))
    assert (verdict["passed"], verdict["not_finite"], verdict["max_error"]) == (False, 1, None)


def test_the_cosine_is_taken_for_each_image():
    wanted = np.array([[100.0, 100], [1, 0]])
    verdict = judge(np.array([[100.0, 100], [0, 1]]), wanted, Tolerance(cosine=0.99))
    assert (verdict["passed"], verdict["cosine"]) == (False, 0)
