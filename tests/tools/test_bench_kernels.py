"""`ipubuild bench kernels`."""

import pytest

from ipubuild.ir.kernels import KERNELS
from ipubuild.tools.bench.kernels import CASES


def test_every_kernel_has_a_legal_case():
    assert {case.variant.name for case in CASES} == KERNELS.keys()
    for variant, arguments, _ in CASES:
        assert variant.kernel.takes(variant)
        assert variant.kernel.legal(variant, *arguments)


def test_each_formula_is_near_the_emulated_cycles_and_above_its_floor(workspace):
    rows = workspace.run("bench", "kernels", "--json").json["rows"]
    assert len(rows) == len(CASES)
    for row in rows:
        assert row["formula"] == pytest.approx(row["emulated"], rel=0.02, abs=24), row
        assert 0 < row["floor"] < row["emulated"], row


def test_a_name_chooses_kernels(workspace):
    _, plain, to_fp8 = workspace.run("bench", "kernels", "bias_gelu").out.splitlines()
    assert plain.split()[:4] == ["bias_gelu", "f16", "R=1", "W=2152"]
    assert "13,776" in to_fp8
    assert "there is no kernel gleu; did you mean gelu?" in workspace.run("bench", "kernels", "gleu").err
