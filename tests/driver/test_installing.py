"""The product outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from ipubuild.cli.app import app
from ipubuild.driver import installation
from ipubuild.driver.scaffold.files import pipeline_files
from tests.harness import ROOT


def test_the_checkouts_pipeline_is_the_one_that_the_templates_give():
    for name, text in pipeline_files(checkout=True).items():
        assert (ROOT / name).read_text() == text, "run `make pipeline`"


def test_init_makes_a_project_and_overwrites_nothing(workspace):
    assert workspace.run("init", "my project").status == 0
    assert workspace.run("build", "mlp", "--params", "my project/params.yaml", "--until", "graph").status == 0
    before = sorted(Path().rglob("*"))
    for folder in ("my project", ".", "params.yaml"):
        assert "init overwrites nothing" in workspace.run("init", folder).refusal
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("url", ["file:///a/checkout", "file://localhost/a/checkout"])
def test_init_names_the_host_of_a_local_repository_as_old_pips_demand(workspace, monkeypatch, url):
    monkeypatch.setattr(
        installation, "_direct_url", lambda: {"url": url, "vcs_info": {"vcs": "git", "commit_id": "1f"}}
    )
    assert workspace.run("init", "new").status == 0
    assert "ipubuild @ git+file://localhost/a/checkout@1f\n" in Path("new/requirements.txt").read_text()


def commands(command, words=()):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


def test_every_commands_help_has_an_example_of_it(workspace):
    for words in commands(typer.main.get_command(app)):
        examples = " ".join(workspace.run(*words, "--help").out.split()).partition("Example")[2]
        assert " ".join(["ipubuild", *words]) in examples


def test_version_help_and_completion_load_no_compiler():
    def run(*arguments, **environment):
        command = [sys.executable, "-X", "importtime", "-m", "ipubuild", *arguments]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
        assert "numpy" not in done.stderr
        return done.stdout

    assert run("--version").startswith("ipubuild 0.")
    assert "archive" in run("--help")
    words = {"COMP_WORDS": "ipubuild archive re", "COMP_CWORD": "2"}
    assert run(_IPUBUILD_COMPLETE="complete_bash", **words).split() == ["reproduce"]


@pytest.mark.slow
@pytest.mark.parametrize(("source", "options"), [("wheel", ""), ("git", "--no-git")])
def test_an_installed_compiler_builds_a_new_project(checkout, tmp_path, source, options):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout.folder)
    checkout.shell("git init -q && git add -A && git commit -qm first && pip wheel -q --no-deps -w ../wheels .")
    repository = "ipubuild @ git+" + checkout.folder.as_uri().replace("file://", "file://localhost")
    wanted = next(tmp_path.glob("wheels/*.whl")) if source == "wheel" else repository
    checkout.environment = {"PYTHONPATH": ""}
    printed = checkout.shell(f"""
        cd .. && python -m venv env && . env/bin/activate
        pip install -q --constraint '{ROOT}/requirements.lock' '{wanted}'
        test -x env/bin/ipubuild
        ipubuild init 'my project' {options} && cd 'my project'
        pip install -q --dry-run --requirement requirements.txt
        rm -rf '{checkout.folder}'
        dvc repro && dvc status
        ipubuild archive create first --samples 1 && ipubuild archive verify first && dvc status
        echo text > a.onnx && ! ipubuild build a.onnx 2>&1
    """)
    assert printed.count("Data and pipelines are up to date") == 2
    assert "pip install" in printed
    folder = tmp_path / "my project/artifacts/mlp"
    assert json.loads((folder / "validation.json").read_text())["passed"]
    assert ">PASS<" in (folder / "profile.html").read_text()
