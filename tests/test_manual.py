"""The manual's examples run, its links lead somewhere, and its tables are those of the kept archive.

A block of commands that needs more than a small project says so after `sh`, and has a test of its own.
"""

import functools
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import typer.main

from benchmarks import pages
from ipubuild.cli.app import app
from ipubuild.frontend.onnx.operators.catalog import OPERATORS
from ipubuild.target.instructions.control import AMP_NAMES, STAND_IN_AMP_SYMBOLS
from ipubuild.tools.archive.contents import open_archive
from ipubuild.tools.device.sdk import BOOTLOADER
from tests.frontend.graphs import Onnx
from tests.harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MOST_WORDS = 20_000
KINDS_RUN = {"sh", "sh card", "sh checkout", "sh install", "sh models", "python"}
COMMAND = r"(?:\$ |\w+=\S+ )*(?:ipubuild|dvc|make|pip|python3?|pytest|git|cargo|dask|export|cd) "


def examples(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", page.read_text(), re.DOTALL)


def script(page, kind):
    return "".join(examples(page, kind))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def pages_with(kind):
    return pytest.mark.parametrize("page", [it for it in PAGES if examples(it, kind)], ids=lambda it: it.name)


@functools.cache
def options_by_command():
    def options(command):
        below = getattr(command, "commands", {}).values()
        return {name for it in command.params for name in it.opts}.union(["--help"], *map(options, below))

    top = typer.main.get_command(app)
    return {name: options(top.get_command(None, name)) for name in top.list_commands(None)}


def without_figures(text):
    return re.sub(r" +", " ", re.sub(r"\d[\d,]*", "N", text))


@pytest.mark.slow
@pages_with("sh")
def test_the_shell_examples_run_in_a_small_project(checkout, page):
    g = Onnx()
    ids = g.input("input_ids", ["batch", "length"], "int64")
    g.save(checkout.folder / "model.onnx", y=g.Gelu(g.MatMul(g.Gather(g.weight(9, 32), ids), g.weight(32, 32))))
    np.savez(checkout.folder / "in.npz", input_ids=np.arange(128)[None] % 9)
    checkout.replace("params.yaml", "search:\n", "search:\n  pairing: true\n")
    checkout.shell("git init -q && dvc repro && git add -A && git commit -qm first")
    printed = checkout.shell("exec 2>&1\n" + script(page, "sh"))
    assert checkout.shell("git status --short ipubuild") == ""
    if page.name == "guide.md":
        quoted = without_figures(script(page, "text")).splitlines()
        assert [line for line in quoted if line not in without_figures(printed)] == []


@pytest.mark.slow
@pages_with("sh card")
def test_the_commands_for_a_card_run_with_our_emulator_as_the_loader(checkout, page):
    files = {
        "sdk/gc_tile_defines.h": "".join(f"#define {name} {STAND_IN_AMP_SYMBOLS[name]}\n" for name in AMP_NAMES),
        f"sdk/{BOOTLOADER}": "",
        "ipu-stack/c600-init.ipucfg": "",
        "bin/ipu-stack": f"#!{sys.executable}\nimport sys\nsys.path.append({str(ROOT)!r})\n"
        "from tests.tools.device.runner import host_run\nhost_run(sys.argv[1:])\n",
    }
    for name, text in files.items():
        (checkout.folder / name).parent.mkdir(exist_ok=True)
        (checkout.folder / name).write_text(text)
    (checkout.folder / "bin/ipu-stack").chmod(0o755)
    checkout.shell('export PATH="$PWD/bin:$PATH" POPLAR_SDK_ENABLED="$PWD/sdk"\n' + script(page, "sh card"))
    assert json.loads((checkout.folder / "artifacts/mlp/validation-device.json").read_text())["passed"]
    assert (checkout.folder / "files/command.txt").is_file()


@pytest.mark.slow
@pages_with("sh install")
def test_the_commands_that_install_run_in_a_new_environment(checkout, tmp_path, page):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout.folder)
    checkout.shell("git init -q && git add -A && git commit -qm first && git clone -q . ../clone")
    constraints = str(tmp_path / "clone/requirements.lock")
    checkout.environment = {"PYTHONPATH": "", "CHECKOUT": str(tmp_path / "clone"), "PIP_CONSTRAINT": constraints}
    checkout.shell("cd .. && python -m venv env && . env/bin/activate\n" + script(page, "sh install"))
    assert json.loads((tmp_path / "my-project/artifacts/mlp/validation.json").read_text())["passed"]


@pytest.mark.slow
@pages_with("sh checkout")
def test_the_commands_of_make_run_in_a_new_checkout(checkout, page):
    """The checkout has one quick test, in place of the suite that this test is a part of."""
    for name in ("pyproject.toml", "README.md", "Makefile"):
        shutil.copy(ROOT / name, checkout.folder)
    for name in ("benchmarks", "examples"):
        shutil.copytree(ROOT / name, checkout.folder / name)
    (checkout.folder / "tests").mkdir()
    for name in ("__init__.py", "tools/test_units.py"):
        shutil.copy(ROOT / "tests" / name, checkout.folder / "tests")
    checkout.environment = {"PYTHONPATH": ""}
    assert " passed" in checkout.shell("git init -q\n" + script(page, "sh checkout"))
    assert (checkout.folder / "artifacts/mlp/profile.html").is_file()


@pytest.mark.models
@pages_with("sh models")
def test_the_commands_that_download_a_model_run(checkout, page):
    (checkout.folder / "build").mkdir()
    (checkout.folder / "build/exporter").symlink_to(Path(os.environ["EXPORT_PYTHON"]).parents[1])
    for name in ("Makefile", "examples", "tests"):
        (checkout.folder / name).symlink_to(ROOT / name)
    (checkout.folder / "params.yaml").unlink()
    printed = checkout.shell(script(page, "sh models"))
    assert "Paris" in printed if page.name == "decoding.md" else (checkout.folder / "models/dino.onnx").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_no_command_is_shown_in_a_block_that_no_test_runs(page):
    for kind, text in re.findall(r"```(.*?)\n(.*?)```", page.read_text(), re.DOTALL):
        assert kind in KINDS_RUN or (kind in ("text", "yaml", "diff") and not re.search(f"(?m)^{COMMAND}", text))
    if page.name != "benchmarks.md":  # Its commands are those that `make bench` runs.
        assert re.findall(rf"(?m)^    +{COMMAND}.*", prose(page)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_the_commands_and_options_that_the_text_names_exist(page):
    options = options_by_command()
    named = re.findall(r"`([^`]+)`", prose(page)) + re.findall(r"(?m)^    (\S.*)", prose(page))
    for first, *rest in map(str.split, named):
        given = {word.partition("=")[0] for word in rest if word.startswith("--")}
        if first == "make" and rest:
            assert f"\n{rest[0]}:" in (ROOT / "Makefile").read_text()
        elif first == "ipubuild" and rest and rest[0].islower() and not rest[0].startswith("-"):
            assert given <= options[rest[0]], rest
        elif first in options:
            assert given <= options[first], rest
        elif first.startswith("--"):
            assert any(first in it for it in options.values()), first


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= MOST_WORDS


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "params.yaml", ROOT / "cache/README.md", *ROOT.glob("ipubuild/**/*.py")]
    named = {name for file in files for name in re.findall(r"docs/\w+\.md", file.read_text())}
    assert "docs/card.md" in named
    assert [name for name in named if not (ROOT / name).is_file()] == []


@pages_with("python")
def test_the_python_examples_run(checkout, page):
    for example in examples(page, "python"):
        (checkout.folder / "example.py").write_text(example)
        outcome = checkout.python("example.py")
        assert (outcome.status, "False" in outcome.out) == (0, False), outcome


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_every_page_command_and_onnx_operator_is_listed():
    def text(name):
        return Path(ROOT, name).read_text()

    assert all(f"(docs/{it.name})" in text("README.md") for it in PAGES[1:])
    assert "build" in options_by_command()
    assert [it for it in options_by_command() if f"`{it}`" not in text("docs/commands.md")] == []
    assert [it for it in OPERATORS if f"`{it.split('.')[-1]}`" not in text("docs/models.md")] == []


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda it: it.name)
def test_the_figures_are_those_of_the_kept_archive(page):
    assert pages.filled(page.read_text(), open_archive(pages.KEPT)) == page.read_text(), "run `make figures`"
