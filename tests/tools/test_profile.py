import csv
import shutil
from pathlib import Path

import pytest

import ipubuild
from ipubuild.target.control import CONTROL_CYCLES
from ipubuild.tools.profile.files import profile_stage
from ipubuild.tools.profile.summary import Profile
from tests.random_graphs import random_case

NAME = "=</script><img src=x onerror=alert(1)>\x1b[2J{{7*7}}"


@pytest.fixture
def oddly_named():
    graph = ipubuild.GraphBuilder()
    weight = graph.weight(f"w{NAME}", ipubuild.Random(0.1), shape=(64, 64))
    graph.output(NAME, graph.gelu(graph.gemm(graph.input("x", (16, 64)), weight, NAME)))
    ipubuild.compile(graph.finish(), 8).save("odd.ipupkg")
    return Path("odd.ipupkg")


@pytest.mark.parametrize("seed", range(8))
def test_a_profiles_figures_add_up_to_the_metrics(seed):
    model, tiles, settings = random_case(seed)
    package = ipubuild.compile(model, tiles, settings=settings)
    profile, metrics = Profile.of("it", package.digest, package._contents), package.metrics
    assert sum(it.cycles for it in profile.operators) + profile.loop_cycles == metrics["cycles"]["total"]
    assert profile.loop_cycles == CONTROL_CYCLES["own"].call or model.graph.loops
    assert profile.peak_bytes.max() == metrics["peak_tile_bytes"]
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


@pytest.fixture
def browse():
    """Opens a page. The test fails if any logs to the console, opens a dialog or asks for another file."""
    from playwright.sync_api import sync_playwright

    complaints = []

    def open_page(path, **options):
        page, address = browser.new_page(**options), path.absolute().as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda it: complaints.append(it))
        page.on("request", lambda it: it.url == address or complaints.append(it.url))
        page.goto(address)
        page.wait_for_selector("body[data-ready]")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield open_page
        browser.close()
    assert complaints == []


def drawn(page, canvas):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(canvas).evaluate("(it) => it.toDataURL()")


@pytest.mark.browser
def test_the_vits_page_draws_zooms_and_follows_the_reader(workspace, browse):
    assert workspace.run("build", "vit", "--set", "search.weight_copies=null").status == 0
    assert workspace.run("profile", "vit").status == 0
    path = Path("artifacts/vit/profile.html")
    assert path.stat().st_size < 10**7
    page, dark = browse(path), browse(path, color_scheme="dark")
    for canvas in ("#overview", "#tiles", "#peaks", "#addresses"):
        assert drawn(page, canvas) != drawn(dark, canvas)

    ranges = [page.inner_text("#timeline-range")]
    for control in ("#zoom-in", "#whole-call", "tr[data-node] a", "tr[data-phase] a"):
        page.locator(control).first.click()
        drawn(page, "#tiles")
        ranges.append(page.inner_text("#timeline-range"))
    assert len(set(ranges)) == len(ranges)
    page.hover("#tiles")
    assert page.locator("#tooltip").is_visible()

    fullest = drawn(page, "#addresses")
    page.fill("#tile", "1471")
    assert drawn(page, "#addresses") != fullest
    page.fill("#operators input", "pool_kv")
    assert all("pool_kv" in it for it in page.locator("tr[data-node]:visible").all_inner_texts())


@pytest.mark.browser
def test_a_browser_shows_odd_names_as_text(workspace, oddly_named, browse):
    workspace.build()
    assert workspace.run("profile", oddly_named, "--against", "mlp").status == 0
    page = browse(Path("profile.html"))
    page.hover("#tiles")
    assert "<img src=x onerror=alert(1)>" in page.inner_text("#operators")
    assert page.locator("img").count() == 0
