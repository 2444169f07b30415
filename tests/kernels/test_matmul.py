"""GEMMs and sums on the emulator, against numpy, the simulator and their formulas."""

import numpy as np
import pytest

from ipubuild.ir.kernels import F16, F32, FP8, Variant
from ipubuild.kernels import own
from ipubuild.target.memory import INTERLEAVED_ELEMENT_BYTES, INTERLEAVED_START
from ipubuild.tools.kernels.trial import codes_of, try_call, values_of

DRAINED = [(name, precision) for name in ("gemm_interleaved", "gemm_standard") for precision in (F16, FP8, F32)]
STREAMED = [("gemm_streamed", F16), ("gemm_streamed", FP8)]
SUMS = [Variant("sum", F16, F16), Variant("sum", F32, F32), Variant("sum_interleaved", F16, F16)]
SCALE = -3


def gemm(name, precision):
    return Variant(name, precision, F16, 2 * SCALE) if precision is FP8 else Variant(name, precision, precision)


def result_of(variant, arguments, operands, **placement):
    trial = try_call(variant, arguments, operands, **placement)
    emulated, simulated = (values_of(data, variant.result) for (data,) in (trial.emulated, trial.simulated))
    assert trial.strays == []
    np.testing.assert_array_equal(emulated, simulated)
    assert own.cycles(variant, *arguments) == pytest.approx(trial.cycles, rel=0.02, abs=24), arguments
    assert own.floor(variant, *arguments) < trial.cycles
    return emulated, trial


def left_order(matrix, precision):
    return matrix.reshape(len(matrix), -1, precision.panel).swapaxes(0, 1).ravel()


def right_order(matrix, precision):
    return matrix.reshape(-1, precision.panel, matrix.shape[1] // 16, 16).transpose(2, 0, 3, 1).ravel()


def random_values(rng, shape, precision):
    scale = SCALE * (precision is FP8)
    return values_of(codes_of(rng.normal(size=shape), precision, scale), precision, scale)


def check_gemm(rng, variant, rows, depth, columns, accumulate, **placement):
    precision, scale = variant.precision, variant.scale // 2
    left, right = (random_values(rng, shape, precision) for shape in ((rows, depth), (depth, columns)))
    before = random_values(rng, (rows, columns), variant.result)
    operands = [
        codes_of(left_order(before, variant.result), variant.result) if accumulate else None,
        codes_of(left_order(left, precision), precision, scale),
        codes_of(right_order(right, precision), precision, scale),
    ]
    found, trial = result_of(variant, (rows, depth, columns, accumulate), operands, **placement)
    expected = left_order(left.astype(float) @ right + accumulate * before, variant.result)
    np.testing.assert_allclose(found, expected, atol=1e-4 if precision is F32 else 0.06)
    return trial.cycles


@pytest.mark.parametrize(("name", "precision"), DRAINED)
def test_a_drained_gemm_takes_any_rows(name, precision):
    rng = np.random.default_rng(1)
    for rows in [*range(1, 21), *rng.integers(21, 300, 4).tolist()]:
        for accumulate in (0, 1):
            depth, columns = (rng.integers(1, 5, 2) * (precision.contraction_grain, 16)).tolist()
            check_gemm(rng, gemm(name, precision), rows, depth, columns, accumulate, interleaved=rows % 2 == 0)


@pytest.mark.parametrize(("name", "precision"), STREAMED)
def test_a_streamed_gemm_takes_its_rows(name, precision):
    rng = np.random.default_rng(2)
    for rows in [*range(18, 26), *rng.integers(26, 400, 4).tolist(), 768]:
        depth, columns = (rng.integers((2, 1), 5) * (precision.panel, 16)).tolist()
        check_gemm(rng, gemm(name, precision), rows, depth, columns, 0)


@pytest.mark.parametrize(("name", "precision"), [*DRAINED[:3], *STREAMED])
@pytest.mark.parametrize("rows", [1, 8, 18])
def test_a_gemm_reads_nothing_in_the_element_of_its_neighbour(name, precision, rows):
    """Each of the result and the left operand ends where the other's element starts."""
    rng, variant, edge = np.random.default_rng(3), gemm(name, precision), INTERLEAVED_START + INTERLEAVED_ELEMENT_BYTES
    for accumulate in (0, 1):
        arguments = rows, 64, 32, accumulate
        if variant.kernel.legal(variant, *arguments):
            result_bytes, left_bytes, _ = variant.kernel.operand_bytes(variant, *arguments)
            for addresses in ((edge - result_bytes, edge), (edge, (edge - left_bytes) // 32 * 32)):
                check_gemm(rng, variant, *arguments, addresses=[*addresses, INTERLEAVED_START])


@pytest.mark.parametrize(
    ("name", "precision", "sizes", "cycles"),
    [
        ("gemm_interleaved", FP8, (82, 192, 160), 27_730),
        ("gemm_interleaved", F16, (120, 80, 272), 52_072),
        ("gemm_streamed", FP8, (82, 192, 160), 24_317),
        ("gemm_streamed", F16, (120, 80, 272), 47_124),
    ],
)
def test_known_cycles_of_gemms(name, precision, sizes, cycles):
    assert check_gemm(np.random.default_rng(4), gemm(name, precision), *sizes, 0) == cycles


def test_a_gemm_saturates_after_each_panel_and_that_is_counted():
    left = np.repeat([5000, -1000], 16)
    operands = [None, codes_of(left, F16), codes_of(np.ones(32 * 16), F16)]
    found, trial = result_of(gemm("gemm_interleaved", F16), (1, 32, 16, 0), operands)
    assert (found.tolist(), trial.overflows) == ([65504 - 16000] * 16, 16)


@pytest.mark.parametrize("variant", SUMS, ids=str)
def test_a_sum_is_rounded_once(variant):
    rng = np.random.default_rng(5)
    for count in [*range(2, 12), 40]:
        for n in (8, *(8 * rng.integers((2, 7), (14, 200))).tolist()):
            partials = random_values(rng, (count, n), variant.precision)
            first, *others = codes_of(partials, variant.precision)
            host = rng.choice([None, 1, 2] if count == 2 else [None, 1])
            found, _ = result_of(variant, (n, count), [host, first, np.array(others)])
            expected = codes_of(partials.cumsum(axis=0)[-1], variant.result)
            np.testing.assert_array_equal(found, values_of(expected, variant.result))


@pytest.mark.parametrize("name", ["sum", "sum_interleaved"])
def test_only_a_final_sum_saturates(name):
    first, *others = codes_of([[60000] * 8, [60000] * 8, [-60000] * 5 + [0] * 3], F16)
    found, trial = result_of(Variant(name, F16, F16), (8, 3), [None, first, np.array(others)])
    assert (found.tolist(), trial.overflows) == ([60000] * 5 + [65504] * 3, 3)


@pytest.mark.parametrize(("n", "count", "cycles"), [(2208, 4, 2151), (592, 15, 1665)])
def test_known_cycles_of_sums(n, count, cycles):
    operands = [None, np.zeros(n, np.uint16), np.zeros((count - 1, n), np.uint16)]
    _, trial = result_of(Variant("sum_interleaved", F16, F16), (n, count), operands)
    assert trial.cycles == cycles
