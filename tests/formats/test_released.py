"""What each format version's release wrote must still open, whole."""

import lzma
import shutil
import tarfile
from pathlib import Path

import pytest

import ipubuild
from ipubuild.driver import validation_log
from ipubuild.driver.settings import plan_file
from ipubuild.engine.store import objects as store
from ipubuild.ir.package import container
from ipubuild.tools.archive import manifest
from ipubuild.tools.hardware import measurement
from tests.harness import ROOT

VERSIONS = sorted(it.name for it in Path(__file__).parent.glob("[0-9]*"))
UNRELEASED = {("package", 2), ("plan file", 2)}


@pytest.fixture(params=VERSIONS)
def old(request, workspace):
    shutil.copytree(Path(__file__).with_name(request.param), ".", dirs_exist_ok=True)
    for packed in Path().glob("*.ipupkg.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    return workspace


def test_each_version_is_in_the_docs_and_has_fixtures():
    page = (ROOT / "docs/formats.md").read_text()
    formats = {
        "package": container,
        "plan file": plan_file,
        "validation log": validation_log,
        "archive": manifest,
        "hardware measurement": measurement,
        "store and event log": store,
    }
    for name, module in formats.items():
        assert f"| {name} | {module.FORMAT_VERSION} |" in page
        assert str(module.FORMAT_VERSION) in VERSIONS or (name, module.FORMAT_VERSION) in UNRELEASED


def test_packages_validate(old):
    log = ipubuild.load("built.ipupkg").validate(checkpoints=True)
    assert log["passed"]
    assert [it["reference_rms"] for it in log["outputs"]] == pytest.approx([0.98, 0.79], abs=0.011)
    assert ipubuild.load("repeated.ipupkg").validate()["passed"]
    assert ipubuild.load("imported.ipupkg").validate(model="imported.onnx")["passed"]


def test_validation_logs_are_evidence(old):
    evidence = old.run("inspect", "tiny.ipupkg", "--json").json["evidence"]
    found = [(it["status"], it["simulated"], it["measured_cycles"]) for it in evidence]
    assert found == [("PASS", True, None), ("PASS", False, 12345)]


def test_a_plan_file_and_a_measurement_are_built(old):
    assert old.run("build", "tiny", "--plan", "plan.yaml").status == 0
    (row,) = old.run("hardware", "report", "--folder", "hardware", "--json").json["measurements"]
    assert (row["cycles"], row["reason"]) == (12345, None)


def test_a_store_gives_its_history_and_its_artifacts(old):
    with tarfile.open("store.tar.xz") as packed:
        packed.extractall(filter="data")
    runs = old.run("log", "--json").json["runs"]
    assert [it["outcome"] for it in runs] == ["ok"] * 4
    assert old.run("verify").status == 0
    (build,) = (it["run"] for it in runs if it["command"] == "build tiny")
    assert old.run("replay", build, "--out", "replayed").status == 0
    assert next(Path("replayed").rglob("tiny.ipupkg")).read_bytes() == Path("tiny.ipupkg").read_bytes()
    assert old.run("build", "tiny").status == 0


def test_an_archive_verifies_and_compares_with_a_new_one(old):
    assert old.run("archive", "verify", "archive").status == 0
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("tokens: 4", "tokens: 256"))
    assert old.run("archive", "create", "today", "--samples", 1).status == 0
    changes = old.run("archive", "compare", "archive", "today", "--json").json["changes"]
    by_figure = {change["figure"]: change for change in changes}
    assert by_figure["package"]["before"] == ipubuild.load("tiny.ipupkg").digest != by_figure["package"]["after"]
    cycles = by_figure["modelled cycles"]
    assert (cycles["before"], cycles["verdict"]) == (8818, "REGRESSION")


@pytest.mark.slow
def test_an_archive_reproduces(old):
    assert old.run("archive", "reproduce", "archive", "--yes", "--json").json["identical"]
