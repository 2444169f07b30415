import json
import sys

import pytest

import ipubuild
from ipubuild.ir.kernels import KERNELS
from ipubuild.tools.device.ladder import NAMES
from tests.harness import ROOT


def test_the_first_rungs_pass_and_keep_their_files(workspace, emulated):
    outcome = workspace.run("ladder", "start-up", "transfers", "repeat", "cached", *emulated)
    assert (outcome.status, outcome.out.count("  PASS  ")) == (0, 4), outcome
    folder = workspace.folder / "ladder/transfers"
    assert {"model.ipupkg", "model.ipuexe", "weights.bin", "command.txt"} < {path.name for path in folder.iterdir()}
    assert json.loads((folder / "validation.json").read_text())["passed"]


@pytest.mark.slow
def test_the_whole_ladder_passes_and_tries_the_kernels(workspace, emulated):
    outcome = workspace.run("ladder", *emulated)
    assert (outcome.status, outcome.out.count("  PASS  ")) == (0, len(NAMES)), outcome
    packages = [ipubuild.load(path)._contents for path in workspace.folder.glob("ladder/*/model.ipupkg")]
    tried = {batch.calls.variant.name for package in packages for step in package.calls for batch in step.batches}
    assert set(KERNELS) - tried == set()


def test_it_stops_at_the_first_failure(workspace):
    outcome = workspace.run("ladder", "--amp-flags=stand-in", f"--runner={sys.executable} -c 'exit(\"no card\")'")
    assert outcome.status == 1
    assert "no card" in outcome.out
    assert [path.name for path in (workspace.folder / "ladder").iterdir()] == ["start-up"]


def test_an_unknown_rung_is_refused(workspace, emulated):
    assert "did you mean transfers?" in workspace.run("ladder", "transfer", *emulated).refusal


def test_the_manual_names_every_rung():
    assert [name for name in NAMES if f"`{name}`" not in (ROOT / "docs/card.md").read_text()] == []
