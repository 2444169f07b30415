"""`show` prints what each layer made, why a plan won, and a tile's program."""

import contextlib
import re
import shlex

import pytest

from ipubuild.driver.files import open_package
from ipubuild.driver.layers import Layer
from ipubuild.ir.image import images
from ipubuild.tools.device.sdk import STAND_IN, amp_flags_of
from ipubuild.tools.show.report import Table, difference, report_text
from tests.harness import Workspace


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("show"))
    with contextlib.chdir(workspace.folder):
        workspace.figures = workspace.build("--cache", "cache").json
    return workspace


@pytest.fixture
def show(built, monkeypatch):
    monkeypatch.chdir(built.folder)

    def tables(*arguments):
        return {table["title"]: table["rows"] for table in built.run("show", *arguments, "--json").json["tables"]}

    return tables


@pytest.mark.parametrize("layer", list(Layer))
def test_every_listed_step_can_be_shown(built, show, layer):
    run = built.figures["run"]
    labels = [row["label"] for rows in show(run, layer).values() for row in rows]
    assert labels
    for label in dict.fromkeys([*labels[:3], *labels[-3:]]):
        outcome = built.run("show", run, f"{layer}/{label}")
        assert (outcome.status, outcome.out.count("\n\n") > 0) == (0, True), outcome
    assert built.run("show", run, layer, "--against", run).out == "No difference\n"


def test_the_figures_are_those_of_the_package(built, show):
    run, figures = built.figures["run"], built.figures
    (won,) = (row for row in show(run, "score")["score: score"] if row["outcome"] == "won")
    assert won["cycles"] == figures["cycles"]["total"]
    for number, horizon in enumerate(figures["horizons"]):
        assert show(run, f"schedule/{won['label']}/{number}")["The transfers that end last"][0]["end"] == horizon
    assert sum(row["bytes"] for row in show(built.package)["What fills it"]) == figures["peak_tile_bytes"]


def test_a_plan_that_lost_is_forced_by_its_line(built, show):
    plans, forcing = show(built.figures["run"], "plan/up").values()
    assert [plan["outcome"] == "chosen" for plan in plans] == [True] + [False] * (len(plans) - 1)
    assert all(plan["cycles"] == plan["kernels"] + plan["exchanges"] for plan in plans)
    assert any(plan["outcome"].startswith("dropped") for plan in plans)
    rival = next(plan for plan in plans if "grid=" in plan["differs by"] and plan["outcome"].startswith("with it"))
    option = forcing[rival["plan"]]["option"]
    forced = built.build("--until", "plan", *shlex.split(option)).json["run"]
    (only,), (line,) = show(forced, "plan/up").values()
    assert (line["option"], only["cycles"]) == (option, rival["cycles"])
    changed = show(forced, "plan", "--against", built.figures["run"])["Chosen plans. An operator's label shows why"]
    assert [row["change"] for row in changed if row["label"] == "mlp/up"] == ["-", "+"]


def test_a_tile_s_program_is_all_its_words_with_their_owners(built, show):
    contents, _ = open_package(built.package)
    text = built.run("show", built.package, "--tile", 3).out
    for segment in images(contents, amp_flags_of(STAND_IN, None).symbols)[3]:
        assert f" # {segment.address:#x}" in text
    calls = [
        (contents.names.nodes[batch.node], batch.calls.variant.label)
        for step in contents.calls
        for batch in step.batches
        for tile in batch.calls.tile
        if tile == 3
    ]
    assert re.findall(r"call .* phase \d+, (\w+): (\w+) .*writes \w+ \(", text) == calls
    sends = re.findall(r"^ +send .*", text.partition("\n# row ")[2], re.MULTILINE)
    assert len(sends) == sum(int((phase.source_tile == 3).sum()) for phase in contents.transfers)
    assert all(re.search(r"\w+: sends \w+ \(.* to tile \d+", line) for line in sends)


def test_unknown_names_list_the_near_ones(built, show):
    run = built.figures["run"]
    assert "did you mean schedule?" in built.run("show", run, "shedule").refusal
    assert "the nearest are mlp/up," in built.run("show", run, "plan/upp").refusal
    assert "the nearest are" in built.run("show", "nothing", "plan").refusal
    assert "has tiles 0 to 23" in built.run("show", built.package, "--tile", 24).refusal
    assert "has no emulate step" in built.run("show", run, "emulate").refusal
    assert "did you mean up?" in built.build("--set", "diagnostics.plan.upp=rounds=1").refusal
    assert "rounds is 'x'" in built.build("--set", "diagnostics.plan.up=rounds=x").refusal


def test_a_run_is_not_compared_with_a_package(built):
    assert "is a run, so give another run" in built.run("show", "last", "--against", built.package).refusal
    assert "is a package, so give another" in built.run("show", built.package, "--against", "last").refusal


def test_a_collected_result_says_how_to_make_it_again(workspace):
    workspace.build("--until", "graph")
    workspace.run("gc", "--max-size", "0B")
    assert "was collected; make it again with `ipubuild build mlp`" in workspace.run("show", "last", "graph").refusal


@pytest.mark.parametrize("length", [5, 5000])
def test_a_difference_has_only_the_rows_that_changed(length):
    old = Table("t", {"n": list(range(length)), "name": ["a"] * length})
    new = old._replace(columns={**old.columns, "name": ["a", "a", "\x1b[2J"] + ["a"] * (length - 3)})
    (changed,) = difference([old], [new])
    assert changed.rows() == [("-", 2, "a"), ("+", 2, "\x1b[2J")]
    assert "\x1b" not in report_text([changed], whole=True)
