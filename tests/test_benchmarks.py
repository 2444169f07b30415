import pytest

from benchmarks import pages, peer, tables
from ipubuild.driver.settings.params import load_settings, parse_overrides
from ipubuild.tools.archive.contents import Archive, Measurement
from ipubuild.tools.archive.recipe import read_recipe


@pytest.mark.parametrize("name", peer.ON_HARDWARE)
def test_a_build_beside_the_peer_has_the_conditions_that_its_row_states(name):
    build = read_recipe(pages.ROOT / "benchmarks/recipe.yaml").builds[name]
    settings = load_settings(pages.ROOT / "params.yaml", parse_overrides(build.options[1::2]))
    search, stated = settings.params.search, peer.ON_HARDWARE[name].conditions
    assert {1: "one copy", 46: "at most 46 copies"}[search.weight_copies] in stated
    assert {1: "the input once", None: "free copies of the input"}[search.input_copies] in stated
    assert ("fused QKV" in stated) == getattr(settings.model(build.model), "fused_qkv", False)
    assert ("materialized" in stated) == (search.attention == "materialized")


def test_the_peers_figure_stands_only_beside_the_build_with_its_conditions():
    measurements = {
        name: Measurement(figures={"modelled cycles": cycles}, timings={"build seconds": [1]})
        for name, cycles in (("mlp-fp8", 111), ("mlp-fp8-one-copy", 222))
    }
    stated = peer.ON_HARDWARE["mlp-fp8-one-copy"].conditions
    (row,) = tables.headline(Archive(pages.KEPT, None, measurements)).splitlines()[2:]
    assert [cell.strip() for cell in row.split("|")[1:5]] == ["MLP, FP8", stated, "222", "127,872"]
