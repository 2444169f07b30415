"""The manual's examples run, its links lead somewhere, and its tables are those of the kept archive."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import pages
from ipubuild.cli.app import app
from ipubuild.frontend.onnx.operators.catalog import OPERATORS
from ipubuild.tools.archive.contents import open_archive
from tests.frontend.graphs import Onnx
from tests.harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [it for it in PAGES if examples(it, language)], ids=lambda it: it.name)


@pytest.mark.slow
@pages_with("sh")
def test_the_shell_examples_run_in_a_small_project(checkout, page):
    g = Onnx()
    ids = g.input("input_ids", ["batch", "length"], "int64")
    g.save(checkout.folder / "model.onnx", y=g.Gelu(g.MatMul(g.Gather(g.weight(9, 32), ids), g.weight(32, 32))))
    np.savez(checkout.folder / "in.npz", input_ids=np.arange(128)[None] % 9)
    checkout.replace("params.yaml", "search:\n", "search:\n  pairing: true\n")
    checkout.shell("git init -q && dvc repro && git add -A && git commit -qm first")
    checkout.shell("".join(examples(page, "sh")))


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
    names = [it.name or it.callback.__name__ for it in (*app.registered_commands, *app.registered_groups)]
    assert [it for it in names if f"`{it}`" not in text("docs/commands.md")] == []
    assert [it for it in OPERATORS if f"`{it.split('.')[-1]}`" not in text("docs/models.md")] == []


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda it: it.name)
def test_the_figures_are_those_of_the_kept_archive(page):
    assert pages.filled(page.read_text(), open_archive(pages.KEPT)) == page.read_text(), "run `make figures`"
