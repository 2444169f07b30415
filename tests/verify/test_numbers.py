"""The simulator's rounding, judged by numpy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, Random
from ipubuild.ir.data import generate
from ipubuild.ir.graph import TensorType
from ipubuild.target.precision import Precision
from ipubuild.verify.simulate.numbers import code_values, decoded, encoded

EXPECTED = [0.72705078125, 1.74609375, 0.5703125, -0.2174072265625]


def around(values):
    """Every representable value, every tie between two, and the neighbours of each tie."""
    ordered = np.unique(values[np.isfinite(values)])
    ties = (ordered[1:] + ordered[:-1]) / 2
    return np.concatenate((ordered, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)))


def test_f16_rounds_to_nearest_even():
    values = np.append(around(code_values(Precision.F16)), np.float32([65519, 65520, -1e9, np.inf]))
    with np.errstate(over="ignore"):
        assert np.array_equal(encoded(values, Precision.F16, 0)[0], values.astype(np.float16).view(np.uint16))
    assert np.isnan(decoded(encoded(np.float32([np.nan]), Precision.F16, 0)[0], Precision.F16, 0))


def test_fp8_matches_ml_dtypes_and_clips_instead_of_giving_nan():
    codes = np.arange(256, dtype=np.uint8)
    assert np.array_equal(code_values(Precision.FP8), codes.view(ml_dtypes.float8_e4m3fnuz).astype(np.float32), True)
    values = around(code_values(Precision.FP8))
    assert np.array_equal(
        encoded(values / 16, Precision.FP8, -4)[0], values.astype(ml_dtypes.float8_e4m3fnuz).view(np.uint8)
    )
    codes, clipped = encoded(np.float32([1e9, -16, 15, -1e-9]), Precision.FP8, -4)
    assert (decoded(codes, Precision.FP8, -4).tolist(), clipped) == ([15, -15, 15, 0], 2)


def run(graph, **inputs):
    return ipubuild.compile(graph.finish(), 1).start()(**inputs)["y"]


def test_a_gemm_rounds_to_f16_after_every_panel():
    graph, column = GraphBuilder(), np.zeros((48, 1))
    column[[0, 16, 32], 0] = 2048, 1, 1
    graph.output("y", graph.gemm(graph.input("x", (1, 48)), graph.weight("w", column)))
    assert run(graph, x=np.ones((1, 48))) == 2048


def test_gelu_survives_arguments_whose_cube_overflows():
    graph = GraphBuilder()
    graph.output("y", graph.gelu(graph.input("x", (4,))))
    assert run(graph, x=[-60_000, -50, 50, 60_000]).tolist() == [0, 0, 50, 60_000]


def test_random_weights_never_change():
    tensor = TensorType((4,), Precision.F16)
    assert generate(Random(), tensor, seed=0, stream=1).tolist() == EXPECTED
    assert generate(Random(), tensor._replace(shape=(2,)), seed=0, stream=1, skip=2).tolist() == EXPECTED[2:]
    many = generate(Random(0.5, 1), tensor._replace(shape=(300_000,)), seed=0, stream=1)
    assert (many.mean(), many.std()) == pytest.approx((1, 0.5), abs=0.005)
