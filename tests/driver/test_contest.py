"""A finalist that cannot win is dropped early, and dropping it changes no result."""

import pytest

import ipubuild
from ipubuild.driver import checking
from ipubuild.driver.contest import Contest
from ipubuild.engine.history.log import read_events

MODELS = {
    "mlp": ["models.mlp.tokens=45"],
    "a loop whose sends are patched": ["models.mlp.blocks=3"],
    "paired, with copies of the weights": ["models.mlp.tiles=48", "search.weight_copies=null", "models.mlp.tokens=96"],
}


def build(workspace, assignments, *options):
    return workspace.build("--set=search.finalists=6", *(f"--set={text}" for text in assignments), *options).json


def steps_of(workspace, run):
    events = read_events(workspace.folder / "cache", run)
    calls = [event for event in events if event["event"] in ("ran", "reused") and "within" not in event]
    return sorted((event["layer"], event["label"], event["key"]) for event in calls)


@pytest.mark.parametrize("assignments", MODELS.values(), ids=MODELS)
def test_every_bound_is_true_and_the_winner_is_the_best_of_all(workspace, monkeypatch, assignments):
    pruned = build(workspace, assignments)
    monkeypatch.setattr(Contest, "can_win", lambda *_: True)
    whole = build(workspace, assignments, "--check")
    assert pruned["digest"] == whole["digest"]
    assert not any(finalist["lower_bound"] for finalist in whole["finalists"])
    assert any(finalist["lower_bound"] for finalist in pruned["finalists"])
    for short, full in zip(pruned["finalists"], whole["finalists"], strict=True):
        assert pruned["cycles"]["total"] <= short["cycles"] <= full["cycles"]
        assert short["lower_bound"] or short == full
    assert pruned["steps"]["score"]["ran"] == sum(not finalist["lower_bound"] for finalist in pruned["finalists"])


def test_the_steps_that_are_called_do_not_depend_on_the_threads(workspace):
    assignments = MODELS["a loop whose sends are patched"]
    many, one = (build(workspace, assignments, "--jobs", jobs) for jobs in (8, 1))
    assert many["finalists"] == one["finalists"]
    assert steps_of(workspace, many["run"]) == steps_of(workspace, one["run"])


def test_an_exchange_is_encoded_and_checked_before_the_next_is_scheduled(workspace):
    built = workspace.build("--set=search.finalists=1", "--jobs", 1).json
    events = [event for event in read_events(workspace.folder / "cache", built["run"]) if event["event"] == "ran"]
    layers = [event["layer"] for event in events]
    first = layers.index("schedule")
    assert layers[first : first + 4] == ["schedule", "encode", "check", "schedule"]


def test_a_rival_that_wins_is_checked(workspace, monkeypatch):
    checked, check = set(), checking.check_one_exchange

    def noting(run, index, phase, rows, *rest):
        checked.add(rows)
        return check(run, index, phase, rows, *rest)

    monkeypatch.setattr(checking, "check_one_exchange", noting)
    monkeypatch.setattr(Contest, "_beats_best", lambda *_: True)
    assert build(workspace, MODELS["mlp"])["steps"]["score"]["ran"] > 2
    assert checked >= set(checking.Checkable.of(ipubuild.load(workspace.package)._contents).rows)
