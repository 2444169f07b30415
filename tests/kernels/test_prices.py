"""The price list against cycles that the peer (ipu-stack) measured on a C600, one or two for each formula."""

import numpy as np
import pytest

from ipubuild.ir.calls import make_calls
from ipubuild.ir.kernels import F16, FP8, KERNELS, Variant


@pytest.mark.parametrize(
    ("name", "precisions", "arguments", "measured", "accuracy"),
    [
        ("gemm_interleaved", (F16, F16), (184, 288, 48, 0), 48_654, 0.02),
        ("gemm_interleaved", (FP8, F16), (82, 192, 160, 0), 29_508, 0.02),
        ("gemm_standard", (F16, F16), (8, 80, 768, 0), 54_744, 0.02),
        ("sum", (F16, F16), (2208, 4), 4_974, 0.002),
        ("gelu", (F16, F16), (2208,), 10_956, 0),
        ("gelu", (F16, F16), (98,), 942, 0),
        ("add", (F16, F16), (1152,), 1_368, 0),
        ("bias_gelu", (F16, F16), (3, 2152), 25_206, 0),
        ("bias_gelu", (F16, F16), (1, 98), 1_170, 0.005),
        ("bias_gelu", (F16, FP8), (1, 2152), 13_776, 0),
        ("layernorm", (F16, F16), (3, 1152), 19_938, 0.05),
        ("add_layernorm", (F16, F16), (1, 576), 4_992, 0.05),
        ("layernorm_moments", (F16, F16), (1, 576), 2_112, 0.05),
        ("layernorm_apply", (F16, F16), (1, 576, 1), 2_916, 0.05),
        ("softmax", (F16, F16), (7, 65, 80, 72), 3_330, 0.2),
        ("softmax", (F16, F16), (8, 729, 768, 72), 22_536, 0.2),
        ("pack_block_major", (F16, F16), (768, 16), 23_190, 0.01),
        ("cast", (F16, FP8), (8320,), 4_638, 0.05),
    ],
)
def test_a_price_is_as_near_the_hardware_as_the_docs_say(name, precisions, arguments, measured, accuracy):
    calls = make_calls(Variant(name, *precisions), np.zeros(1), arguments, (0,))
    assert calls.cycles[0] == pytest.approx(measured, rel=accuracy)


def test_every_kernel_has_a_meaning():
    from ipubuild.verify.simulate.kernels import _MEANINGS

    assert _MEANINGS.keys() == KERNELS.keys()
