"""Packages that are well formed but wrong."""

import dataclasses

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder
from ipubuild.backend.codegen.encoder import encode
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.ir.model import Tolerance
from ipubuild.ir.package.contents import Owner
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
    phase = contents.transfers[0]
    end = phase.destination_first[-2]
    fields = {name: value[:-1] for name, value in vars(phase).items() if isinstance(value, np.ndarray)}
    fields |= {name: getattr(phase, name)[:end] for name in ("destination_tile", "destination_address")}
    shorter = dataclasses.replace(phase, **fields)
    rows = encode(shorter, schedule(build_problem(shorter), Effort.FAST))
    return shorter, dataclasses.replace(contents, rows=(rows, *contents.rows[1:]))


@pytest.mark.parametrize("bit", [2, 5, 21])
def test_a_changed_row_word(failure, bit):
    def change(contents):
        words = contents.rows[0].words
        words[np.flatnonzero(words >> 27 == 0x0F)[0]] ^= 1 << bit

    assert failure(change)["broken_rule"].startswith("exchange 0, ")


def test_a_transfer_dropped_from_the_rows(failure):
    assert failure(lambda contents: without_last_transfer(contents)[1])["broken_rule"].startswith("exchange 0, ")


def test_a_transfer_dropped_from_the_rows_and_the_list_leaves_nan(failure):
    def change(contents):
        shorter, changed = without_last_transfer(contents)
        owners = (Owner(0, len(shorter.words)),), *contents.owners[1:]
        return dataclasses.replace(changed, transfers=(shorter, *contents.transfers[1:]), owners=owners)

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
        (
            2,
            lambda it: memory.INTERLEAVED_START - memory.STANDARD_ELEMENT_BYTES + 0 * it,
            "shares a memory element with code or rows",
        ),
    ],
)
def test_a_kernel_that_breaks_its_constraints(failure, operand, address, rule):
    def change(contents):
        operands = batches(contents, "gemm")[0].calls.operands
        operands[:, operand] = address(operands[:, operand])

    assert rule in failure(change)["broken_rule"]


def test_rows_in_an_element_with_data(failure):
    def change(contents):
        contents.row_start[:] = memory.DATA_START

    assert "shares a memory element with code or rows" in failure(change)["broken_rule"]


def test_a_relocation_of_the_wrong_word(failure):
    def change(contents):
        rows = next(rows for rows in contents.rows if len(rows.relocations.word))
        rows.relocations.word[:] = rows.relocations.word[0]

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


@pytest.mark.parametrize(
    ("cosine", "gain", "passed"),
    [(0.999, 1.044, True), (0.999, 1.046, False), (0.999, 0.75, False), (0.99, 0.87, True), (0.99, 1000, False)],
)
def test_a_cosine_limit_bounds_the_error_of_each_item_however_small(cosine, gain, passed):
    wanted = np.array([[3000.0, 4000], [0.003, 0.004]])
    verdict = judge(wanted * [[1], [gain]], wanted, Tolerance(cosine=cosine))
    assert (verdict["passed"], verdict["cosine"], verdict["first_failed_item"]) == (passed, 1, None if passed else 1)
    assert verdict["error_norm"] == pytest.approx(abs(gain - 1), rel=0.01)


def test_the_worst_row_is_given_even_if_its_item_passes():
    wanted = np.ones((2, 400, 4))
    got = wanted.copy()
    got[1, 7] = 1.5
    verdict = judge(got, wanted, Tolerance(cosine=0.999))
    assert (verdict["passed"], verdict["error_norm"]) == (True, 0.025)
    assert verdict["worst_row"] == {"index": [1, 7], "error_norm": 0.5}


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_a_reference_of_zeros_allows_only_zeros(shape):
    zeros, tolerance = np.zeros(shape), Tolerance(cosine=0.999)
    assert judge(zeros, zeros, tolerance)["passed"]
    verdict = judge(zeros + 1, zeros, tolerance)
    assert (verdict["passed"], verdict["error_norm"], verdict["worst_row"]["error_norm"]) == (False, None, None)


def test_outputs_that_are_a_thousand_times_too_large_fail_a_cosine_limit(workspace):
    graph = GraphBuilder()
    graph.output("y", graph.gelu(graph.input("x", (2, 8))))
    ipubuild.compile(graph.finish(Tolerance(cosine=0.999)), 1).save("p.ipupkg")
    workspace.run("run", "p.ipupkg", "--outputs", "out.npz")
    np.savez("loud.npz", y=np.load("out.npz")["y"] * [[1], [1000]])
    assert workspace.run("validate", "p.ipupkg", "--outputs", "out.npz", "--backend", "card").status == 0
    failed = workspace.run("validate", "p.ipupkg", "--outputs", "loud.npz", "--backend", "card")
    assert failed.status == 1
    assert "item 1 of y does not have a cosine above 0.999 with an error norm within 0.045" in failed.out
    assert "1000 at [1]" in failed.out
    assert "largest error norm 1000" in workspace.run("inspect", "p.ipupkg").out
