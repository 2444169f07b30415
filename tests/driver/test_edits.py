"""What each kind of edit reruns, and that the package after it is a cold build's."""

import random

import pytest

import ipubuild
from ipubuild.driver.files import open_package
from ipubuild.driver.layers import Layer
from ipubuild.driver.settings.params import load_settings
from ipubuild.engine.history.runs import History
from ipubuild.tools.bench import edits

LOOPED = "--set", "models.mlp.blocks=3"


def two_gemms(order):
    graph = ipubuild.GraphBuilder()
    x, products = graph.input("x", (16, 64)), {}
    for name in order:
        weight = graph.weight(f"w_{name}", ipubuild.Random(), shape=(64, {"wide": 96, "narrow": 32}[name]))
        products[name] = graph.gemm(x, weight, name)
    for name in sorted(products):
        graph.output(f"y_{name}", products[name])
    return graph.finish()


def test_each_kind_of_edit_reruns_only_its_layers(checkout):
    first = checkout.build().json
    checkout.validate()

    checkout.replace("ipubuild/support/wording.py", "did you mean", "perhaps you mean")
    assert checkout.build().layers_that_ran == checkout.validate().layers_that_ran == set()
    assert "perhaps you mean mlp?" in checkout.run("build", "mpl").refusal

    checkout.append("ipubuild/backend/place/placement.py", "UNUSED = 1\n")
    assert checkout.build().layers_that_ran == {"place"}

    contents, _ = open_package(checkout.package)
    price_edit, *_ = edits.price_edits(contents)
    price_edit.apply(checkout.folder)
    repriced = checkout.build()
    assert repriced.json["cycles"]["compute"] > first["cycles"]["compute"]
    assert repriced.layers_that_ran == {"plan", "link", "score", "package"}
    assert checkout.validate().layers_that_ran == set()


def test_declaring_two_operators_in_the_other_order_reruns_nothing_from_plan_to_score(tmp_path):
    for order in (("wide", "narrow"), ("narrow", "wide")):
        ipubuild.compile(two_gemms(order), 8, cache=tmp_path / "cache")
    ran = {event["layer"] for event in History(tmp_path / "cache").find("last").of_kind("ran")}
    assert {Layer.PACKAGE} <= ran <= {Layer.PACKAGE, Layer.CHECK}


def test_the_benchmarks_edits_still_fit_the_source(checkout):
    for edit in (*edits.scheduler_edits(16), *edits.dispatch_edits()):
        path = checkout.folder / "ipubuild" / edit.file
        before = path.read_text()
        edit.apply(checkout.folder)
        assert path.read_text() != before
        compile(path.read_text(), path, "exec")


def kinds_of_edit(checkout, chance):
    contents, _ = open_package(checkout.package)
    model = load_settings(checkout.folder / "params.yaml").model("mlp")
    slack, _ = edits.scheduler_edits(chance.randint(1, 64))
    return {
        "scheduler": slack,
        "dispatch": chance.choice(edits.dispatch_edits()),
        "forced plan": next(edits.forced_plans(contents)),
        "layers": edits.layer_counts("mlp", model.model_copy(update={"blocks": chance.randint(3, 5)}))[0],
        "price": chance.choice(edits.price_edits(contents)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", ["scheduler", "dispatch", "forced plan", "layers", "price", 0, 1, 2])
def test_after_an_edit_or_a_random_sequence_of_them_the_package_is_a_cold_builds(checkout, case):
    chance, options = random.Random(case), LOOPED
    assert checkout.build(*options).status == 0
    kinds = list(kinds_of_edit(checkout, chance))
    for number, kind in enumerate([case] if case in kinds else chance.choices(kinds, k=4)):
        edit = kinds_of_edit(checkout, chance)[kind]
        edit.apply(checkout.folder)
        options += edit.options
        edited, cold = checkout.build(*options), checkout.build(*options, "--cache", f"empty{number}", "--out", "cold")
        assert edited.json["finalists"] == cold.json["finalists"]
        assert checkout.package.read_bytes() == (checkout.folder / "cold/mlp.ipupkg").read_bytes()
