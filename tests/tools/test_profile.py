import csv
import json
from pathlib import Path

import pytest

import ipubuild
from ipubuild.target.control import CONTROL_CYCLES
from ipubuild.tools.profile.changes import changes_between
from ipubuild.tools.profile.files import profile_stage
from ipubuild.tools.reports.evidence import read_evidence
from ipubuild.tools.show.memory import fullest_tile
from tests.random_graphs import random_case
from tests.tools.profiled import NAME, looped, named, profiled


@pytest.fixture
def oddly_named():
    named(NAME).save("odd.ipupkg")
    return Path("odd.ipupkg")


@pytest.mark.parametrize("seed", range(8))
def test_a_profiles_figures_add_up_to_the_metrics(seed):
    model, tiles, settings = random_case(seed)
    package = ipubuild.compile(model, tiles, settings=settings)
    profile, metrics = profiled(package), package.metrics
    assert sum(it.cycles for it in profile.operators) + profile.loop_cycles == metrics["cycles"]["total"]
    assert profile.loop_cycles == CONTROL_CYCLES["own"].call or model.graph.loops
    assert profile.peak_bytes.max() == metrics["peak_tile_bytes"]
    assert [profile.fullest_tile] == list(fullest_tile(profile.contents)[0].columns["tile"])
    assert all(sum(kernel.cycles for kernel in it.kernels) == it.compute for it in profile.operators)
    assert [it.figures.horizon for it in profile.exchanges] == metrics["horizons"]
    assert all(it.figures.endpoint_bound <= it.figures.lower_bound <= it.figures.horizon for it in profile.exchanges)
    assert all(0 < it.share_of_peak <= 1 for it in profile.operators if it.share_of_peak is not None)


def test_against_shows_what_moved(workspace):
    before = workspace.build("--out", "old", "--set", "diagnostics.gemm.up=1x2x1").json["cycles"]["total"]
    after = workspace.build().json["cycles"]["total"]
    assert workspace.run("profile", "mlp", "--against", "old/mlp.ipupkg").status == 0
    page = workspace.package.with_name("profile.html").read_text()
    assert f">{after - before:+,}<" in page
    assert "<del>1x2x1</del>" in page


def test_a_profile_overwrites_no_package_and_needs_one(workspace, oddly_named):
    assert "would overwrite" in workspace.run("profile", oddly_named, "--out", oddly_named).refusal
    assert "run `ipubuild build mlp` first" in workspace.run("profile", "mlp").refusal


def test_names_stay_text_in_html_csv_and_the_terminal(workspace, oddly_named):
    validated = workspace.run("validate", oddly_named, "--log", "validation.json", "--set", "validate.cosine=1")
    profile_stage(oddly_named, Path("validation.json"))
    page = Path("profile.html").read_text()
    assert (page.count("</script>"), "<img" in page, "{{7*7}}" in page) == (2, False, True)
    with Path("operators.csv").open() as file:
        assert any(row["operator"].startswith("'=</script>") for row in csv.DictReader(file))
    for outcome in (
        validated,
        workspace.run("inspect", oddly_named),
        workspace.run("run", oddly_named, "--outputs", "o"),
    ):
        assert "\\x1b[2J" in outcome.out
        assert "\x1b" not in outcome.out


@pytest.mark.parametrize("seed", range(2))
def test_changes_add_up_whatever_the_two_packages_are(seed):
    before, after = (
        profiled(ipubuild.compile(model, tiles, settings=it)) for model, tiles, it in map(random_case, (seed, seed + 1))
    )
    changes = changes_between(before, after)
    assert changes.operators.total.difference == after.cycles - before.cycles
    for table in (changes.operators, changes.exchanges):
        differences = [it.difference for it in table.moved]
        assert sum(differences) + table.looping.difference == table.total.difference
        assert differences == sorted(differences, key=abs, reverse=True)


def test_exchanges_are_matched_by_purpose_and_count_every_run():
    whole, cut = profiled(looped("4x2x1")), profiled(looped("2x2x2"))
    moved = {it.name: it for it in changes_between(whole, cut).exchanges.moved}
    added = moved["up: partial sums"]
    (phase,) = added.phases_after
    assert (added.before, added.after) == (None, 5 * cut.phases[phase].exchange.cycles)
    displaced = moved["first/yield_0: operands"]
    assert (displaced.phases_before, displaced.phases_after) == ((phase,), (phase + 1,))
    assert changes_between(cut, cut).exchanges.moved == []


@pytest.mark.parametrize(
    "damage",
    [{"tolerance": {"cosine": "x"}}, {"tolerance": {"cosine": 10**400}}, {"reference": []}, {"inputs": {"seed": 0}}],
)
def test_a_log_that_garbles_what_it_was_held_against_is_unreadable(damage):
    log = {"format": 1, "package": "it", "backend": "simulator", "passed": False, "outputs": []}
    Path("sound.json").write_text(json.dumps(log))
    Path("damaged.json").write_text(json.dumps(log | damage))
    assert [it.status for it in read_evidence([Path("sound.json"), Path("damaged.json")], "it")] == [
        "FAIL",
        "UNREADABLE",
    ]
