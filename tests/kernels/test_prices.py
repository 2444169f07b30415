"""The peer's price list: against cycles that the peer (ipu-stack) measured on a C600, and against its formulas."""

import pytest

from ipubuild.ir.expression import apply, operand, row
from ipubuild.ir.kernels import F16, F32, FP8, KERNELS, Variant
from ipubuild.kernels import prices
from ipubuild.target.chip import Target

PEER = Target(1, "peer")
X, Y = operand(0), operand(1)
BIAS_GELU = apply("gelu", apply("add", X, row(1)))


def plain(name, precision=F16, result=F16):
    return Variant(name, precision, result)


def flat(expression, precision=F16, result=F16):
    return Variant("elementwise", precision, result, expression=expression)


def with_row(expression, result=F16):
    return Variant("elementwise_rows", F16, result, expression=expression)


def norm(name, expression=X, result=F16):
    return Variant(name, F16, result, expression=expression, operator="layer_norm", vectors=2)


@pytest.mark.parametrize(
    ("variant", "arguments", "measured", "accuracy"),
    [
        (plain("gemm_interleaved"), (184, 288, 48, 0), 48_654, 0.02),
        (plain("gemm_interleaved", FP8), (82, 192, 160, 0), 29_508, 0.02),
        (plain("gemm_standard"), (8, 80, 768, 0), 54_744, 0.02),
        (plain("sum"), (2208, 4), 4_974, 0.002),
        (flat(apply("gelu", X)), (2208,), 10_956, 0),
        (flat(apply("gelu", X)), (98,), 942, 0),
        (flat(apply("add", X, Y)), (1152,), 1_368, 0),
        (with_row(BIAS_GELU), (3, 2152), 25_206, 0),
        (with_row(BIAS_GELU), (1, 98), 1_170, 0.005),
        (with_row(BIAS_GELU, FP8), (1, 2152), 13_776, 0),
        (norm("rowwise"), (3, 1152, 1152), 19_938, 0.05),
        (norm("rowwise", apply("add", X, Y)), (1, 576, 576), 4_992, 0.05),
        (norm("row_moments"), (1, 576, 576), 2_112, 0.05),
        (norm("row_apply"), (1, 576, 1, 576), 2_916, 0.05),
        (plain("softmax"), (7, 65, 80, 72), 3_330, 0.2),
        (plain("softmax"), (8, 729, 768, 72), 22_536, 0.2),
        (plain("pack_block_major"), (768, 16), 23_190, 0.01),
        (flat(X, F16, FP8), (8320,), 4_638, 0.05),
    ],
)
def test_a_price_is_as_near_the_hardware_as_the_docs_say(variant, arguments, measured, accuracy):
    assert prices.cycles(PEER, variant, *arguments) == pytest.approx(measured, rel=accuracy)


@pytest.mark.parametrize(
    ("variant", "arguments", "cycles"),
    [
        (plain("gemm_interleaved", F32, F32), (10, 32, 16, 0), 1_678),
        (flat(apply("gelu", X), F16, FP8), (400,), 3_516),
        (with_row(apply("add", X, row(1))), (3, 96), 1_188),
        (norm("rowwise", result=FP8), (2, 1152, 1152), 18_930),
        (flat(X, F32, F16), (120,), 810),
        (flat(X, FP8, F16), (80,), 41),
        (plain("attention_merge"), (8, 72, 1, 1), 2_898),
        (plain("attention_merge", F16, F32), (8, 72, 0, 0), 3_342),
        (plain("rearrange"), (100, 100, 0, 1), 1_011),
        (plain("copy"), (960,), 486),
        (plain("copy_strided64"), (7, 64, 64, 128), 558),
        (plain("copy_strided32"), (7, 64, 64, 128), 750),
        (plain("copy_supervisor"), (16,), 196),
        (plain("zero_fill"), (800,), 350),
    ],
)
def test_a_price_with_no_hardware_sample_is_what_the_peers_formula_gives(variant, arguments, cycles):
    assert prices.cycles(PEER, variant, *arguments) == cycles


def test_the_peer_has_only_its_own_fusions():
    assert prices.has_kernel(PEER, with_row(BIAS_GELU, FP8))
    assert not prices.has_kernel(PEER, flat(apply("gelu", apply("add", X, Y))))
    assert not prices.has_kernel(PEER, norm("rowwise", apply("add", X, Y), FP8))


def test_the_simulator_has_every_kernel_and_every_primitive():
    from ipubuild.ir.operators import OPERATORS, Family
    from ipubuild.verify.simulate import elementwise, kernels, rowwise

    assert kernels._MEANINGS.keys() == KERNELS.keys()
    own = {name for name, entry in OPERATORS.items() if entry.family in (Family.ELEMENTWISE, Family.ROWWISE)}
    primitives = {name for name in own if not OPERATORS[name].formula}
    assert primitives == {*elementwise.PRIMITIVES, *rowwise.NORMS, *rowwise.WHOLE_ROWS}
